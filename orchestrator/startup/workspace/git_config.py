"""Keeps git credentials out of a copy: its configuration is built from a list of safe keys."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.startup.workspace.git import git

Setting = tuple[str, str]  # a key as git prints it, and its value

# A password, or a token in the place of a user's name. git's -G reads this pattern too.
SECRET_IN_URL = r"://([^/[:space:]]*:[^/[:space:]]*|[^/[:space:]]{20,})@"

_SAFE_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|ignorecase|symlinks|precomposeunicode|autocrlf|eol"
    r"|whitespace|sparsecheckout|sparsecheckoutcone)|index\.sparse"
    r"|extensions\.(objectformat|compatobjectformat|refstorage|partialclone)"
    r"|remote\.[^:@]+\.(url|fetch|promisor|partialclonefilter)|branch\.[^:]+\.(remote|merge)"
    r"|submodule\.active|submodule\.[^:]+\.(url|active|branch|ignore)|filter\.lfs\.required"
)
_LFS_KEYS = ("filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process")
_LFS_COMMAND = re.compile(r"git-lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")
_PLAIN_ADDRESS = re.compile(r"(\w+://)?(git@)?[^@]*")
_NAMED_FILE = re.compile(r"""(?:--file[= ]|-i ?|IdentityFile[= ])\s*("[^"]+"|'[^']+'|\S+)""")


def read_settings(file: Path, includes: bool = True) -> list[Setting]:
    """git only parses the file here, and obeys nothing in it."""
    if not file.is_file():
        return []
    follow = "--includes" if includes else "--no-includes"
    listed = git(Path("/"), "config", "--file", str(file), follow, "--list", "-z")
    rows = (row.partition("\n") for row in listed.split("\0") if row)
    return [(key, value if has_value else "true") for key, has_value, value in rows]


def write_safe_config(file: Path, settings: Iterable[Setting], bare: bool) -> None:
    sections: dict[str, list[str]] = {"[core]": [f"\tbare = {str(bare).lower()}"]}
    for key, value in _safe(settings):
        section, *middle, name = key.split(".")
        header = f"[{section} {_quoted('.'.join(middle))}]" if middle else f"[{section}]"
        sections.setdefault(header, []).append(f"\t{name} = {_quoted(value)}")
    lines = (line for header, rows in sections.items() for line in (header, *rows))
    file.write_bytes(os.fsencode("\n".join(lines) + "\n"))


def _safe(settings: Iterable[Setting]) -> Iterator[Setting]:
    for key, value in settings:
        if key in _LFS_KEYS and _LFS_COMMAND.fullmatch(value):
            yield key, value
        elif not _SAFE_KEY.fullmatch(key):
            continue
        elif not key.endswith((".url", ".remote")):
            yield key, value
        elif address := _public_address(value):
            yield key, address


def _public_address(url: str) -> str | None:
    """Without user, password and query. None where a secret could still be in it."""
    address = re.sub(r"^(\w+://)(?!git@[^@]*$)[^/]*@", r"\1", url).partition("?")[0]
    is_helper = re.match(r"[\w+.-]+::", address)  # its address can be any command
    return address if _PLAIN_ADDRESS.fullmatch(address) and not is_helper else None


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", "\\n") + '"'


def named_files(configs: Iterable[Path], folder: Path) -> set[Path]:
    """The files that these include, or take credentials from. git runs in `folder`."""
    found = set[Path]()
    pending = list(configs)
    while pending:
        config = pending.pop()
        for key, value in read_settings(config, includes=False):
            if re.fullmatch(r"include\.path|includeif\..*\.path", key):
                included = _located(config.parent, value)
                pending += [] if included in found else [included]
                found.add(included)
            elif re.fullmatch(r"http\.(.*\.)?(cookiefile|sslkey|sslcert)|core\.askpass", key):
                found.add(_located(folder, value))
            elif re.fullmatch(r"credential\.(.*\.)?helper|core\.sshcommand", key):
                found.update(_located(folder, x.strip("\"'")) for x in _NAMED_FILE.findall(value))
    return found


def _located(folder: Path, written: str) -> Path:
    return Path(os.path.realpath(folder / os.path.expanduser(written)))


def remove_secrets_from_urls(file: Path) -> None:
    """For settings that are part of the project, such as .gitmodules. The rest stays as it is."""
    if file.is_symlink() or not file.is_file():
        return
    text = file.read_bytes()
    cleaned = re.sub(SECRET_IN_URL.replace("[:space:]", r"\s").encode(), b"://", text)
    if cleaned != text:
        file.unlink()  # it may be read-only
        file.write_bytes(cleaned)
