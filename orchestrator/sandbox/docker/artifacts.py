"""Copies a path from the agent's container to a scorer's. Nothing is unpacked on the host."""

import posixpath
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from typing import IO

from docker import APIClient
from docker.errors import NotFound

from orchestrator.sandbox.base import SandboxDown


def copy(api: APIClient, source: str, target: str, path: str, scratch: Path) -> None:
    """A path that the agent did not make is simply not there for the scorer either."""
    try:
        chunks, _ = api.get_archive(source, path)
    except NotFound:
        api.inspect_container(source)  # which raises, if it is the container that is missing
        return
    with tempfile.TemporaryFile(dir=scratch) as raw, tempfile.TemporaryFile(dir=scratch) as clean:
        raw.writelines(chunks)
        try:
            keep_harmless(raw, clean, path)
        except tarfile.TarError as error:  # a job was still writing it, most likely
            raise SandboxDown(f"The engine sent a damaged copy of {path}: {error}.") from None
        api.put_archive(target, "/", clean)


def keep_harmless(raw: IO[bytes], clean: IO[bytes], path: str) -> None:
    """From a tar of `path`, write one to unpack at /, and rewind that."""
    raw.seek(0)
    with tarfile.open(fileobj=raw) as given, tarfile.open(fileobj=clean, mode="w") as kept:
        parent = posixpath.dirname(path).lstrip("/")
        files = {member.name for member in given if member.isreg()}
        for member in (member for member in given if _is_harmless(member, files)):
            data = given.extractfile(member) if member.isreg() else None
            member.name = posixpath.join(parent, member.name)
            if member.islnk():
                member.linkname = posixpath.join(parent, member.linkname)
            member.mode = member.mode & 0o755 | (0o555 if member.isdir() else 0o444)
            member.uid = member.gid = 0
            member.pax_headers = {}
            kept.addfile(member, data)
    clean.seek(0)


def _is_harmless(member: tarfile.TarInfo, files: set[str]) -> bool:
    """A link out of the artifact could pass the scorer's expected answer off as the agent's."""
    if member.issym():
        link = PurePosixPath(member.linkname)
        depth = member.name.count("/")
        climbs = link.parts.count("..")
        # After a name, which may be a link itself, `..` could lead anywhere.
        return not link.is_absolute() and climbs < depth and ".." not in link.parts[climbs:]
    return member.isreg() or member.isdir() or (member.islnk() and member.linkname in files)
