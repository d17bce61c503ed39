"""What the programs share. Each is started as a command, its variables and a few files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from orchestrator.agents.external.process import Invocation
from orchestrator.agents.gateway.gateway import PurposeHint
from orchestrator.messages import Result, Stop, Usage
from orchestrator.meter.sizes import Sizes
from orchestrator.models.base import Refusal
from orchestrator.models.reply import RawBlock
from orchestrator.models.wire import Json
from orchestrator.task.schema import Task

# A program that believes this neither compacts nor gives up. The supervisor knows the real window.
HUGE_WINDOW = 100_000_000
WEEK_MS = 7 * 86_400_000  # a request is held for as long as an outage lasts
MCP_START = 120  # seconds
PROMPT_FILE = '"$ORCHESTRATE_STATE/prompt"'
SYSTEM_FILE = '"$ORCHESTRATE_STATE/system"'
LOG = "log"
TO_LOG = '>>"$ORCHESTRATE_STATE/log"'


@dataclass(frozen=True)
class LaunchRequest:
    """One start of a program."""

    task: Task
    sizes: Sizes
    state: str  # its folder
    system: str
    prompt: str
    resumes: bool
    key: str  # the gateway's token; or, in direct mode, the login
    address: str  # the gateway's, inside the sandbox; empty in direct mode

    @property
    def direct(self) -> bool:
        return bool(self.task.agent.login)

    @property
    def compacts(self) -> bool:
        return not self.task.reset.enabled

    def invocation(
        self, command: str, env: dict[str, str], files: dict[str, str], log: str = ""
    ) -> Invocation:
        # Given no session to resume, some programs would quietly begin one without the task.
        mark = '"$ORCHESTRATE_STATE/begun"'
        guard = f"[ -e {mark} ] || {{ echo Its files are gone.; exit 1; }}"
        return Invocation(
            f"{guard if self.resumes else f': >{mark}'}\n{command}",
            {"ORCHESTRATE_STATE": self.state} | env,
            {"prompt": self.prompt, "system": self.system} | files,
            log if self.direct else "",
        )


@dataclass(frozen=True)
class LoggedReply:
    """One reply of the model."""

    blocks: list[RawBlock]
    stop: Stop
    usage: Usage | None
    is_main: bool = True
    refusal: Refusal | None = None


@dataclass(frozen=True)
class LoggedError:
    """A request failed. The program may yet try again."""

    text: str


LogEntry = LoggedReply | Result | LoggedError


class LogParser(Protocol):
    """Reads what a program says of its own work. In direct mode, that is all that we know."""

    def take(self, file: str, line: Json) -> Iterator[LogEntry]: ...


@dataclass(frozen=True)
class Program:
    """How to start an external agent, and how to tell what it is doing."""

    invoke: Callable[[LaunchRequest], Invocation]
    binary: str | None = None
    hint: PurposeHint = lambda headers: None
    log_parser: Callable[[], LogParser] | None = None
