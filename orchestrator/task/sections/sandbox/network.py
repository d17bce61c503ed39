"""The `network` key: true, false, or an allow-list of hosts."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BeforeValidator, ValidationError

from orchestrator.task.sections.base import adapter_for
from orchestrator.task.sections.types import Flag

HOST_SETS = {
    "pypi": ("pypi.org", "files.pythonhosted.org"),
    "huggingface": ("huggingface.co", "*.huggingface.co", "hf.co", "*.hf.co"),
    "github": ("github.com", "*.github.com", "*.githubusercontent.com"),
    "debian": ("deb.debian.org", "security.debian.org"),
    "conda": ("conda.anaconda.org", "repo.anaconda.com", "api.anaconda.org"),
}
_EXAMPLES = 'write a host such as pypi.org, "*.pythonhosted.org" or "10.0.0.5:8080"'
_NAME = re.compile(r"(\*\.)?([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}")
_WIDEST_RANGE = 7  # bits of prefix, as in the largest private range

Addresses = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class AllowedHost:
    """One item of an allow-list."""

    host: str | Addresses  # a name, which may start with `*.`; or an address, or a range of them
    port: int | None  # None allows every port

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError, with the remedy."""
        if "@" in text:  # it may hold a password, so it is not repeated
            raise ValueError(f"this holds a user's name; {_EXAMPLES}")
        bare = re.sub(r"^[a-z+]+://|/$", "", text.strip().lower())
        found = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", bare)
        host = (found[1] or found[2]) if found else bare.strip("[]")
        port = int(found[3]) if found else None
        if port is not None and not 0 < port < 1 << 16:
            raise ValueError(f"{port} is not a port; write one from 1 to 65535")
        with suppress(ValueError):
            return cls(ipaddress.ip_network(host), port)
        with suppress(UnicodeError):
            if _NAME.fullmatch(name := host.removesuffix(".").encode("idna").decode()):
                return cls(name, port)
        raise ValueError(_why_not_a_host(text, bare))

    def __str__(self) -> str:
        host = self.host
        if not isinstance(host, str):
            host = str(host.network_address if host.num_addresses == 1 else host)
        return with_port(host, self.port) if self.port else host


def with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def allowed_hosts(network: bool | tuple[str, ...]) -> list[AllowedHost]:
    """Those of an allow-list, with each short name replaced by its hosts. Otherwise none."""
    items = () if isinstance(network, bool) else network
    hosts = (host for item in items for host in HOST_SETS.get(item, [item]))
    return [AllowedHost.parse(host) for host in dict.fromkeys(hosts)]


def _why_not_a_host(text: str, bare: str) -> str:
    if bare == "*":
        return "to allow every host, write network: true"
    if re.search(r"\S[,\s]", bare):
        return f"{text!r} is several hosts; write them as a list, such as [pypi, github]"
    if re.search(r"/\D", bare):
        return f"{text!r} has a path, but only a whole host can be allowed; remove the path"
    if bare.startswith("."):
        return f'{text!r} is not a host; for the hosts below it, write "*{bare}"'
    return f"{text!r} is not a host; {_EXAMPLES}"


def _item(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"an item is empty or is not text; {_EXAMPLES}")
    allowed = AllowedHost.parse(value)
    item = str(allowed)
    if not isinstance(allowed.host, str) and allowed.host.prefixlen < _WIDEST_RANGE:
        raise ValueError(f"{item} would open this machine too; list less, or write network: true")
    # One word is far more often a mistyped short name than a machine's name.
    if re.fullmatch(r"[\w-]+", item) and item not in (*HOST_SETS, "localhost"):
        raise ValueError(
            f"{value!r} is not one of the short names {', '.join(HOST_SETS)}; "
            f'if it is a machine, give its port too, as in "{item}:443"'
        )
    return item


def _network(value: object) -> object:
    if isinstance(value, list | tuple):
        return tuple(dict.fromkeys(map(_item, value))) or False
    with suppress(ValidationError):
        return adapter_for(Flag).validate_python(value)
    word = str(value).strip().lower()
    if re.fullmatch(r"[\w-]*", word) and word not in (*HOST_SETS, "localhost"):
        raise ValueError(
            f"{str(value)!r} is neither true nor false; write one of those, "
            "or a list of hosts such as [pypi, github.com]"
        )
    return (_item(value),)


Network = Annotated[bool | tuple[str, ...], BeforeValidator(_network)]
