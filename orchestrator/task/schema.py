"""The keys of task.yaml. Validation here looks at no file, so a stored task always opens."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orchestrator.task.sections.agent import AgentChoice, AgentSpec
from orchestrator.task.sections.base import Section
from orchestrator.task.sections.budget import Budget
from orchestrator.task.sections.checks import Done, Score
from orchestrator.task.sections.compare import Compare
from orchestrator.task.sections.lessons import LessonsSpec
from orchestrator.task.sections.mcp import McpServers
from orchestrator.task.sections.model import ModelSpec
from orchestrator.task.sections.sandbox.cluster import refuse_what_needs_this_machine
from orchestrator.task.sections.sandbox.spec import SandboxSpec, Setup, Workspace, cannot_keep_list
from orchestrator.task.sections.schedule import Schedule
from orchestrator.task.sections.signals import SignalName
from orchestrator.task.sections.snapshots import SnapshotSpec
from orchestrator.task.sections.strategy import Carried, Compact, Fork, NoteSpec, Prompts, Reset
from orchestrator.task.sections.types import (
    Count,
    Flag,
    HostPath,
    Name,
    Pause,
    Words,
    choice,
    listed,
)


class JudgeSpec(Section):
    """Which model judges the agent's work, and how often."""

    model: ModelSpec | None = None
    """The model for judges and the advisor. Default: the task's model."""
    every: Count = 10
    """How many steps pass between two questions about `struggle` or `no_alternative`."""
    outcome: Flag = False
    """Have a judge label how each instance ended, such as `confident` or `gave_up`."""
    votes: Count = 5
    """How many times the judge is asked for that label. The commonest answer counts."""


class Task(Section):
    """A validated task: what to do, with which model, where, for how long, and how it is scored."""

    name: Name
    """The name of the run. Default: the name of the task's folder."""
    goal: Words
    """What the agent is to achieve. It is plain text, so `{{ }}` and `$VAR` are not expanded."""
    rules: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    """Rules that the agent gets word for word in every conversation."""
    workspace: Workspace = Field(default_factory=Workspace)
    """The folder or git URL whose files the agent starts with. It works on a copy."""
    setup: Setup | None = None
    """A command that prepares the sandbox before the first instance. Make it safe to repeat."""
    briefing: Words | None = None
    """A command whose output, up to 4 kB, is shown to each new instance. It gets two minutes."""
    model: ModelSpec
    """The model that the agent uses, such as `claude-sonnet-5-6`."""
    agent: AgentChoice = Field(default_factory=lambda: AgentSpec(name="builtin"))
    """The program that does the work: `builtin` (the default), `claude-code`, `codex`, `pi`, or a
    command of yours."""
    sandbox: SandboxSpec = Field(default_factory=SandboxSpec)
    """Where the agent's commands run. Default: a Docker container with no network."""
    budget: Budget
    """What the whole run may spend. The first limit that is reached ends the run. At least one of
    `time`, `tokens`, `cost`, `steps` and `attempts` is needed."""
    patience: Pause = 6 * 3600
    """How long to wait for a provider that is down. After that the run stops, and can be
    resumed."""
    strategy: Words = "memento"
    """When to reset and what to keep: the name of a preset, or the path of a file of yours."""
    reset: Reset = Field(default_factory=Reset)
    """When an instance ends and its context is wiped. The first limit that is reached counts. With
    none, that is at a quarter of each budget limit, or at 200k tokens of context."""
    carry: Annotated[tuple[Carried, ...], BeforeValidator(listed)] = ("note",)
    """What the next instance gets besides the sandbox: the note, a table of the attempts, or the
    memory tool's files. Write `[]` for nothing."""
    restore: Annotated[Literal["none", "best"], choice(false="none")] = "none"
    """With `best`, each instance starts in a new sandbox, with the best files (only the editable
    ones, if you name them) and the git history as it was at the start."""
    note: NoteSpec = Field(default_factory=NoteSpec)
    """The note that each instance leaves for the next."""
    compact: Compact = Field(default_factory=Compact)
    """When and how to shorten the conversation without ending the instance."""
    fork: Fork | None = None
    """Splits the run into several lanes that work apart, and goes on with the best."""
    tools: Annotated[tuple[Literal["delegate", "memory"], ...], BeforeValidator(listed)] = ()
    """More tools for the built-in agent. `delegate` hands a sub-task to a sub-agent, and `memory`
    keeps files outside the workspace."""
    mcp: McpServers = {}
    """MCP servers to start in the sandbox, by name. The agent gets their tools."""
    skills: Annotated[tuple[HostPath, ...], BeforeValidator(listed)] = ()
    """Folders that have a SKILL.md, or that hold such folders. The agent can read them."""
    lessons: LessonsSpec | None = None
    """A store of findings that runs propose, you approve, and later runs are told."""
    checklist: Words | None = None
    """A Markdown file of `- [ ]` lines in the workspace. The task is not done while a line has been
    removed or is unchecked."""
    judge: JudgeSpec = Field(default_factory=JudgeSpec)
    """How a model is asked to assess the agent's work. The budget pays for this."""
    prompts: Prompts = Field(default_factory=Prompts)
    """Jinja templates of yours, in place of the built-in prompts."""
    score: Score | None = None
    """How to measure the agent's work with a number."""
    done: Done | None = None
    """A command that exits with 0 once the task is finished, which ends the run."""
    snapshots: SnapshotSpec = Field(default_factory=SnapshotSpec)
    """How much disk the stored copies of the workspace may take."""
    schedule: Schedule | None = None
    """When `orchestrate schedule` starts and stops this task."""
    compare: Compare = Field(default_factory=Compare)
    """What `orchestrate compare` compares on this task."""
    rehearsal: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    """The commands that `--rehearse` runs in place of a model, spread over three instances.
    Default: it looks around, and scores the workspace if it can."""

    @model_validator(mode="after")
    def _has_what_its_strategy_needs(self) -> Self:
        if self.restore == "best" and self.visible_score is None:
            raise ValueError(
                "restore: best needs a score that is visible. Add one, or choose another strategy"
            )
        if self.budget.attempts and self.visible_score is None:
            raise ValueError(
                "budget.attempts counts the agent's scorings, so it needs a score that is visible. "
                "Add one, or limit steps instead"
            )
        if "attempts" in self.carry and self.visible_score is None:
            raise ValueError(
                "carrying attempts needs a score that is visible. "
                "Add one, or choose another strategy"
            )
        if "memory" in self.carry and "memory" not in self.tools:
            raise ValueError("carry: memory needs the memory tool. Add tools: [memory]")
        fork = self.fork
        if fork and not self.visible_score and (fork.advisor or fork.at != (0,)):
            raise ValueError(
                "this fork needs a score to compare lanes by, and a visible one. "
                "Add one, or use best-of-n"
            )
        if fork and not (fork.share or self.reset.enabled):
            raise ValueError(
                "with resets off, a lane never reaches fork.instances. Give fork.share"
            )
        if fork and not fork.flush and self.reset.enabled:
            raise ValueError(
                "fork.flush: false keeps the conversation, which a reset would wipe. Use strategy: "
                "fork-and-flush or continue, or set reset.enabled: false"
            )
        return self

    @model_validator(mode="after")
    def _suits_its_agent(self) -> Self:
        agent = self.agent
        if agent.required_api not in (None, self.model.api_family):
            raise ValueError(
                f"{agent.name} speaks only the {agent.required_api} API, and {self.model.name} is "
                f"on the {self.model.effective_api} one. Change the model, model.api or the agent"
            )
        unmet = [
            f"compact.{key}" for key, value in self.compact if value != getattr(Compact(), key)
        ]
        unmet += ["tools"] * bool(self.tools)
        unmet += ["fork.flush: false"] * bool(self.fork and not self.fork.flush)
        if agent.is_external and unmet:
            raise ValueError(
                f"{agent.label} keeps its own context and tools, so it cannot honour {unmet[0]} "
                f"(strategy: {self.strategy}). Choose another strategy, or agent: builtin"
            )
        if self.mcp and not agent.takes_mcp:
            raise ValueError(
                f"{agent.label} cannot be given MCP servers. Remove mcp, or use agent: builtin, "
                "claude-code or codex"
            )
        if agent.login and not self.sandbox.network:
            raise ValueError(
                "with agent.login the agent calls its provider itself, so set sandbox.network: true"
            )
        if agent.login and any(watch.name == "no_alternative" for watch in self.reset.signals):
            raise ValueError(
                "the no_alternative signal puts a question to the agent's conversation, which "
                "agent.login does not allow. Remove that signal"
            )
        return self

    @model_validator(mode="after")
    def _has_docker_if_needed(self) -> Self:
        own = self.score and self.score.sandbox
        # Every kind of sandbox can give a scorer its own secrets, and an isolated one a network.
        anywhere = {"secrets", "network"} if self.sandbox.capabilities.isolated else {"secrets"}
        differs = own and own.model_dump(exclude=anywhere, exclude_defaults=True)
        apart = differs or (self.score and self.score.where == "separate")
        if (apart or self.workspace.from_image) and not self.sandbox.capabilities.images:
            key = "a scorer's own sandbox" if apart else "workspace.from_image"
            raise ValueError(f"{key} needs sandbox.kind: docker or kubernetes")
        if own and self.sandbox.capabilities.in_cluster:
            refuse_what_needs_this_machine(dict(own), "score.sandbox.")
        return self

    @model_validator(mode="after")
    def _can_keep_sandboxes_apart(self) -> Self:
        sandbox = self.sandbox
        has_list = self.setup and isinstance(self.setup.network, tuple)
        if has_list and not sandbox.capabilities.isolated:
            raise ValueError(cannot_keep_list(sandbox.kind, "setup.network"))
        if self.score and self.score.where == "live":
            scorer = sandbox.under(self.score.sandbox)
            if set(scorer.secrets) != set(sandbox.secrets):
                raise ValueError(
                    "with score.in: live, score.sandbox.secrets would reach the agent's sandbox. "
                    "Use in: clean or in: copy"
                )
            networks = {scorer.network, sandbox.network}
            if len(networks) > 1 and any(isinstance(each, tuple) for each in networks):
                raise ValueError(
                    "with score.in: live, the scorer has the agent's network. "
                    "Remove score.sandbox.network, or use in: clean or in: copy"
                )
        return self

    @property
    def secret_names(self) -> dict[str, tuple[str, ...]]:
        """By the key that lists them."""
        own = self.score and self.score.sandbox
        sections = {"sandbox": self.sandbox, "setup": self.setup, "score.sandbox": own}
        return {f"{key}.secrets": each.secrets for key, each in sections.items() if each}

    @property
    def setup_sandbox(self) -> SandboxSpec:
        """The agent's, as root and with setup's own secrets too."""
        own = self.setup.secrets if self.setup else ()
        return self.sandbox.but(user=None, secrets=(*self.sandbox.secrets, *own))

    @property
    def visible_score(self) -> Score | None:
        """The score, if agents and strategies may act on it."""
        return self.score if self.score and self.score.visible else None

    @property
    def scorers_own(self) -> SandboxSpec | None:
        """The scorer's sandbox, if that names or builds an image of its own."""
        own = self.score and self.score.sandbox
        return self.sandbox.under(own) if own and (own.image or own.build) else None

    @property
    def models(self) -> list[ModelSpec]:
        return [self.model, *filter(None, [self.judge.model])]

    @property
    def thresholds(self) -> dict[SignalName, float]:
        """The threshold of each signal that the task acts on."""
        return {watch.name: watch.level for watch in (*self.compact.signals, *self.reset.signals)}

    @property
    def judge_model(self) -> ModelSpec:
        return self.judge.model or self.model

    @property
    def wants_answers(self) -> bool:
        """With nothing to measure, a lane's last reply is its answer, and one is picked."""
        return bool(self.fork and not (self.visible_score or self.done))

    @property
    def takes_agents_word(self) -> bool:
        """Whether the run ends when the agent says so. To refuse would give the score away."""
        return bool(self.score and not (self.score.visible or self.done))

    @property
    def hidden_folders(self) -> dict[str, Path]:
        checks = {"score": self.score, "done": self.done}
        return {name: check.hidden for name, check in checks.items() if check and check.hidden}

    @property
    def private_folders(self) -> list[Path]:
        """Those that are kept from the agent, even if they lie in the workspace's source."""
        return [*self.hidden_folders.values(), *([self.lessons.store] if self.lessons else [])]

    @property
    def is_reviewed(self) -> bool:
        """Whether a fresh reviewer must agree that it is done."""
        return self.done.review if self.done else self.score is None

    def dump(self) -> dict[str, Any]:
        """Plain data that Task.model_validate reads back."""
        return self.model_dump(mode="json")
