"""File operations that must hold up against crashes, and against what an agent leaves behind."""

import fcntl
import os
import shutil
import stat
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file so that a reader, or a crash, finds the old content or the new."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, mode: int) -> bool:
    """Take a flock without waiting. It lasts until the file is closed, or its process dies."""
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def open_regular(path: Path | bytes, flags: int, *, dir_fd: int | None = None) -> int:
    """Open a file where the agent can write: never a link's target, a FIFO or a device."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path!r} is not a regular file")
    return descriptor


def read_regular(path: Path) -> bytes:
    with open(open_regular(path, os.O_RDONLY), "rb") as file:
        return file.read()


@contextmanager
def permitted(folder: int | None, name: bytes, needed: int) -> Iterator[None]:
    """Lend a file's owner these permissions, and take them back."""
    mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
    if mode & needed == needed or os.geteuid() == 0:
        yield
        return

    def set_mode(bits: int) -> None:
        with suppress(NotImplementedError, ValueError):  # it has just become a symlink
            os.chmod(name, stat.S_IMODE(bits), dir_fd=folder, follow_symlinks=False)

    set_mode(mode | needed)
    try:
        yield
    finally:
        set_mode(mode)


@contextmanager
def open_folder(parent: int | None, name: bytes, needed: int) -> Iterator[int]:
    """Open a folder, and never a link to one, with the permissions that are `needed` in it."""
    with permitted(parent, name, needed):
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            yield folder
        finally:
            os.close(folder)


def size_on_disk(info: os.stat_result) -> int:
    return info.st_blocks * 512


def size_of_files(folder: Path) -> int:
    """The bytes on disk of the files directly in a folder, which may be changing or missing."""
    total = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                total += size_on_disk(entry.stat(follow_symlinks=False))
    return total


def create_anew(path: Path, data: bytes = b"") -> int:
    """Make a file in a folder that the agent can write, whatever stands in its place."""
    flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
    try:
        descriptor = os.open(path, flags, 0o644)
    except (FileExistsError, FileNotFoundError, PermissionError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o755)
        remove(path)
        descriptor = os.open(path, flags, 0o644)
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def remove(path: Path) -> None:
    """Delete a file or a tree, read-only folders included. Follows no link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        open_up(path)
        shutil.rmtree(path)
    except RecursionError:  # folders can be nested deeper than Python's calls
        if subprocess.run(["rm", "-rf", "--", path], capture_output=True).returncode:
            raise PermissionError(f"{path} cannot be deleted") from None


def open_up(root: Path) -> None:
    """Let the owner enter and change every folder of a tree."""
    pending = [root]
    while pending:
        folder = pending.pop()
        with suppress(OSError, NotImplementedError):
            mode = folder.lstat().st_mode
            if mode & stat.S_IRWXU != stat.S_IRWXU:
                folder.chmod(mode | stat.S_IRWXU)
            with os.scandir(folder) as entries:
                pending += [Path(x.path) for x in entries if x.is_dir(follow_symlinks=False)]
