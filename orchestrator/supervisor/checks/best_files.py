"""`score --best` and `score --restore`: compares the workspace with the best, or brings it back."""

import io
import os
import shlex
import stat
import tarfile
import time
import uuid
from dataclasses import dataclass
from typing import BinaryIO

from orchestrator.snapshots.store import Entry, Store
from orchestrator.snapshots.trees import changes, graft
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.aio import never
from orchestrator.support.files import create_anew, remove
from orchestrator.support.text import one_line


@dataclass(frozen=True)
class BestDifference:
    """A file that is not as it was in the best attempt."""

    path: str
    now: Entry | None
    best: Entry | None

    def __str__(self) -> str:
        how = "changed" if self.now and self.best else "added" if self.now else "removed"
        return f"{how}: {one_line(self.path, 200)}"


async def differences_from_best(lane: Lane, best_tree: str) -> list[BestDifference]:
    """Among the editable files, if the task names any. Git's history is never compared."""
    run = lane.run
    assert run.task.score
    editable = run.task.score.editable
    now = (await lane.snapshot()).tree

    def compare() -> list[BestDifference]:
        wanted = graft(run.store, now, best_tree, editable) if editable else best_tree
        wanted = graft(run.store, wanted, now, ["**/.git"])
        return [BestDifference(*change) for change in changes(run.store, now, wanted)]

    return await run.with_store(compare)


async def restore(lane: Lane, differences: list[BestDifference]) -> str | None:
    """Undo the differences. Returns what went wrong, if anything did.

    The files are written from inside the sandbox, since the agent may have left links anywhere.
    """
    sandbox = lane.shell.sandbox
    name = f"io/{uuid.uuid4().hex[:12]}.tar"
    # What is in the way goes first: the file itself, or a folder that now has its name.
    commands = ["set -e", *(f"rm -rf -- {shlex.quote(each.path)}" for each in differences)]
    if any(each.best for each in differences):
        commands.append(f"tar -xof {shlex.quote(f'{sandbox.control}/{name}')}")
    try:
        with open(create_anew(sandbox.folder / name), "wb") as file:
            await lane.run.with_store(lambda: _pack(lane.run.store, differences, file))
        outcome = await lane.shell.run("\n".join(commands), never, limit=1000)
    finally:
        remove(sandbox.folder / name)
    return None if outcome.ok else outcome.text.strip()


def _pack(store: Store, differences: list[BestDifference], file: BinaryIO) -> None:
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for difference in differences:
            if (entry := difference.best) is None:
                continue
            member = tarfile.TarInfo(difference.path)
            member.mode = stat.S_IMODE(entry.mode)
            member.mtime = int(time.time())  # so that make and its like see a change
            if entry.is_file:
                with store.file(entry.ref).open("rb") as content:
                    member.size = os.fstat(content.fileno()).st_size
                    archive.addfile(member, content)
            elif stat.S_ISLNK(entry.mode):
                member.type = tarfile.SYMTYPE
                member.linkname = os.fsdecode(entry.ref)
                archive.addfile(member, io.BytesIO())
