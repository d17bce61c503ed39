"""What a kind of sandbox must provide, and the layout and variables that every kind has."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from orchestrator.sandbox.base import InteractiveProcess, RunIdentity, SandboxConfig, StartResult

SCRIPTS = Path(__file__).parents[1] / "scripts"

# Where an isolated sandbox sees its folders.
CONTROL = "/.orchestrate"
GRADER = "/grader"
SHARED = ("bin", "io", "mail")  # under CONTROL; bin is read-only
OPEN_TO_ALL = ("/tmp", "/var/tmp")  # as a workspace, too
AGENT_COMMANDS = ("score", "wait-for")  # the scripts that an agent is told about


def chown_script(owned: str, paths: str) -> str:
    """Gives the files under `paths` to the owner of `owned`. Both are words for a shell.

    Only foreign files are touched, since a change of ctime makes a snapshot read a file again.
    """
    return f'set -- $(ls -nd {owned}); find {paths} ! -user "$3" -exec chown -h "$3:$4" {{}} +'


# Gives the files to the user in $0. An external agent keeps its own files in io/agent.
CHOWN_TO_USER = (
    'find "$WORKSPACE" "$ORCHESTRATE_DIR/io/agent" ! -user "${0%:*}" -exec chown -h "$0" {} +'
)
# Gives the user the files that root made. bin/ shows who the user is, inside.
CHOWN_TO_HOST = chown_script(
    '"$ORCHESTRATE_DIR/bin"', '"$WORKSPACE" "$ORCHESTRATE_DIR/io" "$ORCHESTRATE_DIR/mail"'
)


@dataclass(frozen=True)
class Pipes:
    """The two ends of a running channel script. The receiver closes them."""

    source: int
    sink: int
    decode: Callable[[bytes], bytes] = bytes  # gets the script's output from what was read

    def close(self) -> None:
        for descriptor in {self.source, self.sink}:
            os.close(descriptor)


class Runtime(Protocol):
    """The processes of one sandbox. Its methods block, so call them in a thread."""

    config: SandboxConfig
    workspace: Path  # on the host
    folder: Path  # on the host: bin/ (read-only inside), io/ and mail/
    control: str  # that folder, inside
    foreign_owner: bool  # what it writes may belong to someone other than the user

    @property
    def workdir(self) -> str:
        """The workspace, inside."""

    def start(self) -> StartResult:
        """Make sure that it runs, keeping as much as can be kept. Raises SandboxDown."""

    @property
    def can_start_early(self) -> bool:
        """Whether starting is slow, and neither reads nor changes the workspace."""

    def connect(self) -> Pipes:
        """Start one more channel script inside. Raises SandboxDown."""

    def attach(self, own: Mapping[str, str], size: os.terminal_size | None) -> InteractiveProcess:
        """Start RUN_FOR_PERSON inside, with these variables added. Raises SandboxDown."""

    @property
    def user(self) -> str | None:
        """Who runs commands, if that is neither root nor the host's user. Raises SandboxDown."""

    def chown(self, to: Literal["host", "user"]) -> None:
        """Pass the workspace between the host and `user`, who cannot do that alone."""

    def receive(self, source: "Runtime", paths: Sequence[str]) -> None:
        """Copy those of `paths` that exist from another running sandbox, to the same places."""

    def save(self) -> str:
        """An image with everything outside the workspace, as it is now."""

    def freeze(self) -> None:
        """Suspend every process, until the next start."""

    def kill(self) -> None:
        """End every process, and keep the files."""

    def stop(self) -> None:
        """End every process, and drop whatever holds the settings that it was started with."""

    def remove(self) -> None:
        """End every process, and delete everything but the workspace."""


def workspace_on_host(config: SandboxConfig, owner: RunIdentity) -> Path:
    return config.workspace or owner.store / f"{config.series or config.name}-files"


def scripts_of(config: SandboxConfig) -> tuple[str, ...]:
    return ("channel", "run-command", "list-jobs", *(AGENT_COMMANDS if config.resident else ()))


def install_scripts(runtime: Runtime, *more_scripts: str) -> None:
    """Lay out the folder that a sandbox shares with its supervisor."""
    folder = runtime.folder
    for name in SHARED:
        (folder / name).mkdir(parents=True, exist_ok=True)
    runtime.workspace.mkdir(parents=True, exist_ok=True)
    for name in (*scripts_of(runtime.config), *more_scripts):
        script = folder / "bin" / name
        if not script.exists() or script.read_bytes() != (SCRIPTS / name).read_bytes():
            shutil.copyfile(SCRIPTS / name, script)
            script.chmod(0o755)


def variables(runtime: Runtime, marker: str, own: Mapping[str, str]) -> dict[str, str]:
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
        "WORKSPACE": runtime.workdir,
        "ORCHESTRATE_DIR": runtime.control,
        "ORCHESTRATE_SANDBOX": marker,
    }


def container_variables(runtime: Runtime, marker: str, env: Mapping[str, str]) -> dict[str, str]:
    grader = {"GRADER": GRADER} if runtime.config.grader else {}
    return variables(runtime, marker, {"PIP_BREAK_SYSTEM_PACKAGES": "1", **env, **grader})
