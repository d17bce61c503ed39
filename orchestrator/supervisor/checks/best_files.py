"""`score --best` and `score --restore`: compares the workspace with the best, or brings it back."""

import io
import os
import shlex
import stat
import tarfile
import tempfile
import time
import uuid
from dataclasses import dataclass
from typing import BinaryIO

from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.snapshots.store import Entry, Store
from orchestrator.snapshots.trees import changes, graft
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.support.aio import never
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


class BestFiles:
    """Works on the editable files, if the task names any, and never on git's history."""

    def __init__(self, log: LaneLog, sandbox: LaneSandbox, snapshots: Snapshots) -> None:
        self._log = log
        self._sandbox = sandbox
        self._snapshots = snapshots

    async def differences(self, best_tree: str) -> list[BestDifference]:
        score = self._log.task.score
        assert score
        now = (await self._sandbox.snapshot()).tree

        def compare(store: Store) -> list[BestDifference]:
            wanted = graft(store, now, best_tree, score.editable) if score.editable else best_tree
            wanted = graft(store, wanted, now, ["**/.git"])
            return [BestDifference(*change) for change in changes(store, now, wanted)]

        return await self._snapshots.use(compare)

    async def restore(self, differences: list[BestDifference]) -> str | None:
        """Undo the differences. Returns what went wrong, if anything did.

        The files are written from inside the sandbox, since the agent may have left links anywhere.
        """
        sandbox = self._sandbox.current
        with tempfile.TemporaryFile(dir=self._snapshots.root) as file:
            await self._snapshots.use(lambda store: _pack(store, differences, file))
            file.seek(0)
            archive = await sandbox.put_file(f"{uuid.uuid4().hex[:12]}.tar", file)
        # What is in the way goes first: the file itself, or a folder that now has its name.
        commands = ["set -e", *(f"rm -rf -- {shlex.quote(each.path)}" for each in differences)]
        if any(each.best for each in differences):
            commands.append(f"tar -xof {shlex.quote(archive)}")
        try:
            result = await sandbox.run("\n".join(commands), never, limit=1000)
        finally:
            await sandbox.delete_file(archive)
        return None if result.ok else result.text.strip()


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
