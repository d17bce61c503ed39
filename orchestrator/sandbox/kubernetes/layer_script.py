"""Runs in a pod, on the image's python3, and packs or unpacks what differs from the image.

    list_image FILE  in the sidecar, whose files are still the image's: describe them in FILE
    pack FILE        in the sandbox: write a layer of all that differs from that description
    unpack           in a new sandbox: read a layer, and apply it
    send PATH        write a gzipped tar of that path, which is empty if there is none
    receive          read a tar, and unpack it at /

A layer is gzipped. It holds one line of JSON, with the paths that were deleted, and then a tar.
"""

from __future__ import annotations

import gzip
import json
import os
import re
import shutil
import stat
import sys
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

_OUR_FOLDER = "/.orchestrate"


def mount_points() -> set[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        fields = [row.split()[4] for row in table]
    plain = (re.sub(rb"\\([0-7]{3})", lambda x: bytes([int(x[1], 8)]), field) for field in fields)
    return {_OUR_FOLDER, *map(os.fsdecode, plain)} - {"/"}


def describe(path: str) -> list[Any] | None:
    """What tells that a file has changed. None if it is gone, or is one of our own commands."""
    try:
        info = os.lstat(path)
        link = os.readlink(path) if stat.S_ISLNK(info.st_mode) else ""
    except OSError:
        return None
    if link.startswith(_OUR_FOLDER + "/"):
        return None
    content = [] if stat.S_ISDIR(info.st_mode) else [info.st_size, info.st_mtime_ns, link]
    return [info.st_mode, info.st_uid, info.st_gid, *content]


def walk(mounted: set[str]) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    """Each folder outside the mounts, with a description of each path in it. Parents come first."""
    for folder, folders, files in os.walk("/"):
        paths = {os.path.join(folder, name) for name in folders + files} - mounted
        folders[:] = [name for name in folders if os.path.join(folder, name) in paths]
        described = {path: describe(path) for path in sorted(paths)}
        yield folder, {path: found for path, found in described.items() if found}


def list_image(listing: str) -> None:
    if not os.path.exists(listing):
        draft = f"{listing}.{os.getpid()}"
        with open(draft, "w") as file:
            file.write(json.dumps(dict(walk(mount_points()))))
        os.rename(draft, listing)


def pack(listing: str) -> None:
    with open(listing) as file:
        image = json.load(file)
    mounted = mount_points()
    changed: list[str] = []
    deleted: list[str] = []
    for folder, now in walk(mounted):
        before = image.get(folder, {})
        changed += [path for path in now if now[path] != before.get(path)]
        deleted += before.keys() - now.keys() - mounted
    with gzip.GzipFile(fileobj=sys.stdout.buffer, mode="wb", compresslevel=1) as layer:
        layer.write(json.dumps(deleted).encode() + b"\n")
        with tarfile.open(fileobj=layer, mode="w|", format=tarfile.PAX_FORMAT) as tar:
            for path in changed:
                with suppress(FileNotFoundError):  # a job has just deleted it
                    add(tar, path)


def send(path: str) -> None:
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|gz") as tar:
        if os.path.lexists(path):
            tar.add(path, os.path.basename(path))


class _Padded:
    """A file that gives as many bytes as were asked for, even if a job has shortened it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def add(tar: tarfile.TarFile, path: str) -> None:
    if stat.S_ISREG(os.lstat(path).st_mode):
        with open(path, "rb") as file:
            member = tar.gettarinfo(path)
            tar.addfile(member, _Padded(file) if member.isreg() else None)
    else:
        tar.add(path, recursive=False)


def unpack() -> None:
    mounted = tuple(point + "/" for point in mount_points())
    with gzip.GzipFile(fileobj=sys.stdin.buffer, mode="rb") as layer:
        for path in json.loads(layer.readline()):
            if not (path + "/").startswith(mounted):
                delete(path)
        extract(layer, mounted)
        layer.read()  # at its end, gzip checks the length and the checksum


def receive() -> None:
    extract(sys.stdin.buffer, ())


def extract(source: Any, left_alone: tuple[str, ...]) -> None:
    # Owners, modes and links must come back as they were. Nothing can get out of this container.
    options: dict[str, Any] = {"filter": "fully_trusted"} if hasattr(tarfile, "data_filter") else {}
    with tarfile.open(fileobj=source, mode="r|") as tar:
        for member in tar:
            path = "/" + member.name
            if (path + "/").startswith(left_alone):
                continue
            if not (member.isdir() and is_folder(path)):
                delete(path)  # to write over a program that is running would fail, or crash it
            tar.extract(member, "/", numeric_owner=True, **options)


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def delete(path: str) -> None:
    if is_folder(path):
        shutil.rmtree(path, ignore_errors=True)  # it may hold a mount
    elif os.path.lexists(path):
        os.unlink(path)


if __name__ == "__main__":
    verbs: list[Any] = [list_image, pack, unpack, send, receive]
    {verb.__name__: verb for verb in verbs}[sys.argv[2]](*sys.argv[3:])
    sys.stdout.buffer.flush()
    sys.stdin.buffer.read()  # Kubernetes may drop the end of the output once this exits
