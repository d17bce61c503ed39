"""Decides which addresses an allow-list lets a sandbox reach."""

import ipaddress
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address

from orchestrator.journal.events import HostOutcome
from orchestrator.support.aio import in_thread
from orchestrator.task.sections.sandbox.network import AllowedHost, allowed_hosts

Address = IPv4Address | IPv6Address

LOCALHOST = "localhost"
_LOCAL_ADDRESSES = (IPv4Address("127.0.0.1"), IPv6Address("::1"))
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


class NotReached(Exception):
    """A host was refused, or could not be reached."""

    def __init__(self, outcome: HostOutcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome


class AllowList:
    """The hosts of one sandbox's `network`."""

    def __init__(self, items: tuple[str, ...]) -> None:
        self._hosts = allowed_hosts(items)

    @property
    def local_ports(self) -> set[int | None]:
        """The ports of this machine's own localhost that are listed. None stands for all."""
        return {
            allowed.port
            for allowed in self._hosts
            if any(_covers_address(allowed, address) for address in _LOCAL_ADDRESSES)
        }

    async def addresses(self, host: str, port: int) -> list[Address]:
        """Where a connection may go. Connect to one of these, since a name can change its address.

        A name that is not listed is never looked up, since a look-up sends it out.
        Raises NotReached.
        """
        name = host.lower().removesuffix(".")
        on_port = [allowed for allowed in self._hosts if allowed.port in (None, port)]

        def is_listed(address: Address) -> bool:
            return any(_covers_address(allowed, address) for allowed in on_port)

        if literal := _literal_addresses(name):
            if found := [*filter(is_listed, literal)]:
                return found
        elif any(_covers_name(allowed, name) for allowed in on_port):
            resolved = await _resolve(name)
            if found := [each for each in resolved if _is_public(each) or is_listed(each)]:
                return found
            raise NotReached("private")
        raise NotReached("not_listed")


def _covers_name(allowed: AllowedHost, name: str) -> bool:
    if not isinstance(allowed.host, str):
        return False
    return name.endswith(allowed.host[1:]) if allowed.host[0] == "*" else name == allowed.host


def _covers_address(allowed: AllowedHost, address: Address) -> bool:
    if isinstance(allowed.host, str):
        return allowed.host == LOCALHOST and address in _LOCAL_ADDRESSES
    return address in allowed.host


def _literal_addresses(name: str) -> Sequence[Address]:
    try:
        return _LOCAL_ADDRESSES if name == LOCALHOST else [ipaddress.ip_address(name)]
    except ValueError:
        return ()


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


async def _resolve(name: str) -> list[Address]:
    try:
        found = await in_thread(socket.getaddrinfo, name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise NotReached("unknown") from None
    addresses = dict.fromkeys(ipaddress.ip_address(address[0]) for *_, address in found)
    return sorted(addresses, key=lambda address: address.version)  # IPv6 is more often broken
