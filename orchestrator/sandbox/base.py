"""The seam between the supervisor and a kind of sandbox. Its methods block, so use threads."""

import hashlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from orchestrator.errors import OrchestrateError
from orchestrator.task.sections.sandbox import SandboxSpec

SCRIPTS = Path(__file__).parent / "scripts"

# Where an isolated sandbox sees its folders.
WORKSPACE = "/workspace"
CONTROL = "/.orchestrate"
GRADER = "/grader"
SHARED = ("bin", "io", "mail")  # under CONTROL; bin is read-only
AGENT_COMMANDS = ("score", "wait-for")  # the scripts that an agent is told about


def hand_over_script(owned: str, paths: str) -> str:
    """Gives the files under `paths` to the owner of `owned`. Both are words for a shell.

    Only foreign files are touched, since a change of ctime makes a snapshot read a file again.
    """
    return f'set -- $(ls -nd {owned}); find {paths} ! -user "$3" -exec chown -h "$3:$4" {{}} +'


# Gives the user the files that root made. bin/ shows who the user is, inside.
HAND_OVER = hand_over_script(
    '"$ORCHESTRATE_DIR/bin"', '"$WORKSPACE" "$ORCHESTRATE_DIR/io" "$ORCHESTRATE_DIR/mail"'
)

StartResult = Literal[
    "running",  # as it was left
    "restarted",  # files as they were; jobs lost
    "created",  # from its image
]


class SandboxDown(OrchestrateError):
    """The sandbox cannot be reached or started just now."""


@dataclass(frozen=True)
class RunIdentity:
    """The run that sandboxes and images belong to."""

    id: str
    folder: Path  # the run's
    store: Path  # for the sandboxes' own files
    secret_paths: tuple[Path, ...] = ()  # never to be seen from inside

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
    workspace: Path
    network: bool
    grader: Path | None = None
    resident: bool = False  # an agent works here: it has `score`, and outlives the supervisor
    spec: SandboxSpec | None = None  # where it is not the task's
    bare: bool = False  # no workspace is mounted, so the workdir holds the image's own files


@dataclass(frozen=True)
class Pipes:
    """The two ends of a running channel script. The receiver closes them."""

    source: int
    sink: int
    framed: bool = False  # in Docker's frames


@dataclass(frozen=True)
class MovedSandbox:
    """A sandbox that last ran while the run's folder had another path.

    Its jobs cannot come along: a container's mounts, and a local job's variables, name that path.
    """

    name: str
    save: Callable[[], str] | None  # makes an image of its files, unless they moved with the run
    remove: Callable[[], None]  # ends its jobs
    is_replaced: bool = False  # the run already has a newer sandbox of this name


class Sandbox(Protocol):
    plan: SandboxConfig
    folder: Path  # on the host: bin/ (read-only inside), io/ and mail/
    control: str  # that folder, inside
    foreign_owner: bool  # what it writes may belong to someone other than the user

    @property
    def workdir(self) -> str:
        """The workspace, inside."""

    def start(self) -> StartResult:
        """Make sure that it runs, keeping as much as can be kept. Raises SandboxDown."""

    def connect(self) -> Pipes:
        """Start one more channel script inside. Raises SandboxDown."""

    @property
    def user(self) -> str | None:
        """Who runs commands, if that is neither root nor the host's user. Raises SandboxDown."""

    def chown(self, to: Literal["host", "user"]) -> None:
        """Pass the workspace between the host and `user`, who cannot do that alone."""

    def receive(self, source: "Sandbox", paths: Sequence[str]) -> None:
        """Copy those of `paths` that exist from another running sandbox, to the same places."""

    def save(self) -> str:
        """An image with everything outside the workspace, as it is now."""

    def freeze(self) -> None:
        """Suspend every process, until the next start."""

    def kill(self) -> None:
        """End every process, and keep the files."""

    def remove(self) -> None:
        """End every process, and delete everything but the workspace."""


class Backend(Protocol):
    def image(self, tell: Callable[[str], None], spec: SandboxSpec | None = None) -> str:
        """Find, pull or build the image of `spec`, by default the task's. Raises InputError."""

    def has(self, image: str) -> bool: ...

    def forget(self, image: str) -> None:
        """Delete an image that `save` made."""

    def sandbox(self, plan: SandboxConfig) -> Sandbox: ...

    def take_over(self) -> list[MovedSandbox]:
        """Claim what the run made before its folder was moved, and never what is a copy's.

        Raises InputError, SandboxDown.
        """


def install_scripts(folder: Path, plan: SandboxConfig, *more_scripts: str) -> None:
    """Lay out the folder that a sandbox shares with its supervisor."""
    for name in SHARED:
        (folder / name).mkdir(parents=True, exist_ok=True)
    plan.workspace.mkdir(parents=True, exist_ok=True)
    commands = AGENT_COMMANDS if plan.resident else ()
    for name in ("channel", "fresh", "list-jobs", *commands, *more_scripts):
        script = folder / "bin" / name
        if not script.exists() or script.read_bytes() != (SCRIPTS / name).read_bytes():
            shutil.copyfile(SCRIPTS / name, script)
            script.chmod(0o755)


def variables(sandbox: Sandbox, marker: str, own: Mapping[str, str]) -> dict[str, str]:
    """The environment of every command: nothing prompts or pages, and git can commit."""
    git = {
        "safe.directory": "*",
        "user.name": "orchestrate agent",
        "user.email": "agent@orchestrate.invalid",
    }
    return {
        "TERM": "dumb",
        "NO_COLOR": "1",
        "PAGER": "cat",
        "GIT_EDITOR": "true",
        "GIT_TERMINAL_PROMPT": "0",
        "DEBIAN_FRONTEND": "noninteractive",
        "GIT_CONFIG_COUNT": str(len(git)),
        **{f"GIT_CONFIG_KEY_{n}": key for n, key in enumerate(git)},
        **{f"GIT_CONFIG_VALUE_{n}": value for n, value in enumerate(git.values())},
        **own,
        "WORKSPACE": sandbox.workdir,
        "ORCHESTRATE_DIR": sandbox.control,
        "ORCHESTRATE_SANDBOX": marker,
    }
