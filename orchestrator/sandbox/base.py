"""What a sandbox can be asked to do. Every path here is a path inside it, unless it is a Path."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol, Self, TypeVar

from orchestrator.errors import OrchestrateError
from orchestrator.journal.events import HostOutcome
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.redaction import Redactor
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.support.aio import StopCondition
from orchestrator.support.text import printable
from orchestrator.support.units import format_duration
from orchestrator.task.sections.sandbox.spec import SandboxSpec

T = TypeVar("T")

WORKSPACE = "/workspace"  # in an isolated sandbox, unless the task says otherwise
DEFAULT_TIMEOUT = 120.0  # for a command that is given no other limit
KILLED = 137  # the exit code of a command whose sandbox ended under it

StartResult = Literal[
    "running",  # as it was left
    "restarted",  # files as they were; jobs lost
    "created",  # from its image
]


class SandboxDown(OrchestrateError):
    """The sandbox cannot be reached or started just now."""


class SandboxDiskFull(SandboxDown):
    """The engine has run out of disk space, so waiting for it will not help."""


@dataclass(frozen=True)
class RunIdentity:
    """The run that sandboxes and images belong to."""

    id: str
    folder: Path  # the run's
    store: Path  # for the sandboxes' own files
    secret_paths: tuple[Path, ...] = ()  # never to be seen from inside

    @classmethod
    def of(cls, folder: RunFolder, state: RunState) -> Self:
        secret = (folder.runs_dir, *state.task.private_folders)
        return cls(state.created.id, folder.path, folder.sandboxes, secret)

    @property
    def key(self) -> str:
        """Differs for a copy of the run's folder, which must not take over the original's jobs."""
        return f"{self.id}-{hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:6]}"

    def marker(self, sandbox: str) -> str:
        """Names a sandbox's container, and is in the environment of its processes."""
        return f"orchestrate-{self.key}-{sandbox}"


@dataclass(frozen=True)
class SandboxConfig:
    """One sandbox of a run."""

    name: str
    image: str
    workspace: Path | None  # where the run's folder shows its files; None if they go with it
    network: bool | tuple[str, ...]  # all of it, none, or an allow-list
    grader: Path | None = None
    resident: bool = False  # an agent works here: it has `score`, and outlives the supervisor
    spec: SandboxSpec | None = None  # where it is not the task's
    bare: bool = False  # no workspace is mounted, so the workdir holds the image's own files
    series: str | None = None  # sandboxes of one series pass their workspace on to each other
    exclude: Sequence[str] = field(default=(), compare=False)  # what snapshots leave out
    # All of the run's, by name. It masks each of them, and is given only those that its spec names.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class SandboxHooks:
    """`on_start` hears that the sandbox had to be started. `retry` may repeat a failed attempt."""

    on_start: Callable[[StartResult], None] = lambda result: None
    retry: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]] = lambda attempt: attempt()
    # With an allow-list: a HOST:PORT was asked for; and the relay did not start, with what it said.
    on_host: Callable[[str, HostOutcome], None] = lambda host, outcome: None
    on_relay_failure: Callable[[str], None] = lambda said: None
    # A command that takes a while has printed more: the end of it, unmasked. Empty when it is over.
    on_output: Callable[[str, bytes], None] = lambda command, latest: None
    # It has to wait for a place in a cluster, and why. This is called in another thread.
    on_wait: Callable[[str], None] = lambda why: None


@dataclass(frozen=True)
class ExecResult:
    """How a command ended, and the two ends of its output."""

    ended: Literal["exited", "stopped", "lost"]  # lost: the channel died under the command
    code: int | None
    head: bytes
    cut: int  # bytes between head and tail
    tail: bytes
    seconds: float
    spill: str | None = None  # where the whole output is, inside
    refusals: tuple[str, ...] = ()  # why the allow-list refused connections while it ran

    @property
    def ok(self) -> bool:
        return self.code == 0

    def failure(self, timeout: float, codes: tuple[int, ...] = (0,)) -> str | None:
        """In words, unless it exited with one of `codes`."""
        if self.ended == "stopped":
            return f"it timed out after {format_duration(timeout)}"
        if self.ended == "lost":
            return "its sandbox died"
        return None if self.code in codes else f"it exited with code {self.code}"

    @property
    def text(self) -> str:
        where = f"; all of it is in {self.spill}" if self.spill else ""
        gap = f"\n[... {self.cut:,} bytes cut{where} ...]\n" if self.cut else ""
        head, tail = (part.decode(errors="replace") for part in (self.head, self.tail))
        return printable(head + gap + tail)


@dataclass(frozen=True)
class ImageEntrypoint:
    """An image's ENTRYPOINT, and the folder in which it is meant to start."""

    words: tuple[str, ...] = ()
    workdir: str = "/"


@dataclass(frozen=True)
class MovedSandbox:
    """A sandbox that last ran while the run's folder had another path.

    Its jobs cannot come along: a container's mounts, and a local job's variables, name that path.
    """

    name: str
    save: Callable[[], str] | None  # makes an image of its files, unless they moved with the run
    remove: Callable[[], None]  # ends its jobs
    is_replaced: bool = False  # the run already has a newer sandbox of this name


@dataclass(frozen=True)
class Orphan:
    """One container, volume, saved image or local sandbox."""

    run: Path  # the folder of the run that made it: where that is now, or else where it was
    what: str
    remove: Callable[[], None]
    is_stranded: bool = False  # its run is no longer in the folder that made it


class Mailbox(Protocol):
    """The supervisor's end of the agent's `score` and `wait-for` commands."""

    async def waiting(self) -> list[str]:
        """The names of the unanswered `score` requests, oldest first, once there is one."""

    async def read(self, name: str) -> str:
        """Raises SandboxDown."""

    def answer(self, name: str, ok: bool, text: str) -> None: ...

    async def is_collected(self) -> bool:
        """Whether `score` has printed the latest answer."""

    async def seconds_since_wait(self) -> float:
        """How long ago a `wait-for` was last seen waiting."""

    def set_wake_reason(self, why: str | None) -> None:
        """Have the `wait-for` under way, or the next one, print this and return. None undoes it."""


class ByteStream(Protocol):
    """The standard input and output of a process inside a sandbox."""

    async def read(self) -> bytes:
        """Some of its output, with no secret masked. Empty once the process has ended."""

    async def write(self, data: bytes) -> None:
        """Raises OSError if the process is gone."""

    @property
    def errors(self) -> str:
        """The two ends of its standard error. Until it has ended, they may be a moment old."""


class InteractiveProcess(Protocol):
    """A person's shell or command inside a sandbox. Its methods block, so call them in a thread."""

    def feed(self, chunks: Iterator[bytes]) -> None:
        """Give it this input, and then the end of input. Raises OSError if it is gone."""

    def output(self) -> Iterator[tuple[int, bytes]]:
        """What it prints until it exits, each piece with 1 or 2 for its stream. None is masked."""

    def exit_code(self) -> int:
        """Ask once its output has ended."""

    def resize(self, size: os.terminal_size) -> None: ...

    def close(self) -> None:
        """Hang up on it, if it is still running."""


class Sandbox(Protocol):
    """One sandbox. It starts when it is first needed. Any method may raise SandboxDown."""

    config: SandboxConfig
    control: str  # the folder for our own files, which is $ORCHESTRATE_DIR
    mailbox: Mailbox
    redactor: Redactor  # masks the run's secrets
    starts: int  # how often a command has had to start it; each start may have lost files or jobs

    @property
    def workdir(self) -> str:
        """The workspace."""

    # Commands

    async def ready(self) -> None:
        """Return once a command could run. This is free while the sandbox is up."""

    async def run(
        self,
        command: str,
        stop: StopCondition | None = None,
        *,
        limit: int = 16_000,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        spill: bool = False,
        masked: bool = True,
    ) -> ExecResult:
        """Run a command in a fresh shell, until it exits or `stop` returns.

        Output well over `limit` bytes is cut to that. With `spill`, all of it is left in a file.
        Secrets are masked in both, unless `masked` is false, which is for reading a file as it is.
        """

    def stream(
        self, command: str, env: Mapping[str, str] | None = None
    ) -> AbstractAsyncContextManager[ByteStream]:
        """Run a command for as long as the block runs, and talk to it. It is not a job."""

    async def attach(self, command: str, size: os.terminal_size | None) -> InteractiveProcess:
        """Run a person's command, or a shell if it is empty, as the agent's user. It is not a job.

        With a `size` it has a terminal. This never starts the sandbox, so any process may call it.
        """

    def acting_as(self, spec: SandboxSpec) -> AbstractContextManager["Sandbox"]:
        """The same sandbox, with the user and the variables of `spec`."""

    # Files that are in neither the workspace nor a saved image

    async def put_file(self, name: str, data: bytes | BinaryIO, protected: bool = False) -> str:
        """Returns its path. A wipe erases it, unless it is protected, and so read-only inside."""

    async def put_folder(self, name: str, folder: Path) -> str:
        """Put a read-only copy at control/bin/NAME, replacing any earlier one. Returns its path."""

    async def delete_file(self, path: str) -> None:
        """Delete what `put_file` wrote."""

    async def open_log(self, name: str) -> Callable[[int], Awaitable[bytes]]:
        """Create control/io/NAME. The result reads up to so many bytes of what has been added."""

    def lend_folder(self, folder: Path) -> AbstractAsyncContextManager[str]:
        """Put a read-only copy of a folder inside for a while. Yields its path."""

    async def receive(self, source: "Sandbox", paths: Sequence[str]) -> None:
        """Copy those of `paths` that exist from another sandbox, to the same places."""

    async def wipe(self) -> None:
        """Destroy every trace of past commands that the supervisor itself left inside."""

    # The workspace

    async def fill_workspace(self, write: Callable[[Path], T]) -> T:
        """Give it its first files. `write` creates them, in a folder that does not exist yet."""

    async def restore(self, snapshots: Snapshots, tree: str) -> None:
        """Give it its first files from a snapshot.

        In a series this writes only what differs, with the same result as writing everything.
        """

    async def snapshot(self, snapshots: Snapshots) -> tuple[str, list[str]]:
        """The workspace's tree, and the paths that could not be read."""

    # Its life

    async def start(self) -> StartResult:
        """Start it now, without calling `on_start`."""

    async def start_early(self) -> None:
        """Start it before `restore`, if that saves time and the old files cannot affect it."""

    async def save(self) -> str:
        """An image with everything outside the workspace, as it is now."""

    async def pause(self) -> None:
        """Suspend every process, until the next command. The workspace is left readable."""

    async def stop(self) -> None:
        """End every process, so that its next start has the settings that the task then has.

        The workspace and `control` stay. In a kind with `images`, other files need `save` first.
        """

    async def remove(self) -> None:
        """End every process, and delete all but a workspace that is the run's or a series'."""

    async def destroy(self) -> None:
        """Remove it, and its workspace too."""

    def close(self) -> None:
        """Drop our connections to it. Its jobs go on."""


class Backend(Protocol):
    """Makes a run's sandboxes and images. All but `sandbox` block, so call them in a thread."""

    def image(self, tell: Callable[[str], None], spec: SandboxSpec | None = None) -> str:
        """Find, pull or build the image of `spec`, by default the task's. Raises InputError."""

    def describe(self) -> str:
        """The engine's name, version and address, for `doctor`. Empty if there is no engine."""

    def has(self, image: str) -> bool: ...

    def entrypoint_of(self, image: str) -> ImageEntrypoint: ...

    def copy_image(self, image: str, source: RunIdentity) -> str:
        """An image of its own, like one that `source` saved. Either can then be deleted."""

    def forget(self, image: str) -> None:
        """Delete an image that `save` made."""

    def sandbox(self, config: SandboxConfig, hooks: SandboxHooks | None = None) -> Sandbox: ...

    def take_over(self) -> list[MovedSandbox]:
        """Claim what the run made before its folder was moved, and never what is a copy's.

        Raises InputError, SandboxDown.
        """
