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
    """For judges and the advisor. Default: the task's model."""
    every: Count = 10
    """Steps between two looks at a judged signal."""
    outcome: Flag = False
    """Have a model label how each instance ended."""
    votes: Count = 5
    """How often that label is asked for."""


class Task(Section):
    """A validated task: what to do, with which model, where, for how long, and how it is scored."""

    name: Name
    """Names the run. Default: the folder's name."""
    goal: Words
    """What the agent is to achieve."""
    rules: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    """Sent word for word in every conversation."""
    workspace: Workspace = Field(default_factory=Workspace)
    """A folder or git URL. It is copied, never changed."""
    setup: Setup | None = None
    """A command that runs before the first instance. Make it safe to repeat."""
    briefing: Words | None = None
    """A command whose output opens every instance."""
    model: ModelSpec
    """The model's name, or a map."""
    agent: AgentChoice = Field(default_factory=lambda: AgentSpec(name="builtin"))
    """Who does the work: builtin, pi, claude-code, codex, or a command of yours."""
    sandbox: SandboxSpec = Field(default_factory=SandboxSpec)
    """Where the agent's commands run."""
    budget: Budget
    """The first limit reached ends the run."""
    patience: Pause = 6 * 3600
    """How long to wait out an outage before the run stops, resumably."""
    strategy: Words = "memento"
    """A preset, or the path of a file of your own."""
    reset: Reset = Field(default_factory=Reset)
    """The first trigger reached ends the instance. Default: a quarter of the budget."""
    carry: Annotated[tuple[Carried, ...], BeforeValidator(listed)] = ("note",)
    """What crosses a reset: the note, a table of the attempts, and the memory tool's files."""
    restore: Annotated[Literal["none", "best"], choice(false="none")] = "none"
    """With best, each instance starts from the best files in a new sandbox."""
    note: NoteSpec = Field(default_factory=NoteSpec)
    """What an instance leaves for the next."""
    compact: Compact = Field(default_factory=Compact)
    """Shortens the conversation within an instance."""
    fork: Fork | None = None
    """Splits the run into lanes, of which the best goes on."""
    tools: Annotated[tuple[Literal["delegate", "memory"], ...], BeforeValidator(listed)] = ()
    """More tools for the built-in agent."""
    mcp: McpServers = {}
    """MCP servers to start in the sandbox, by name. The agent gets their tools."""
    skills: Annotated[tuple[HostPath, ...], BeforeValidator(listed)] = ()
    """Folders that have a SKILL.md, or that hold such folders. The agent can read them."""
    lessons: LessonsSpec | None = None
    """Findings of earlier runs that a person has approved. Off unless it names a store."""
    checklist: Words | None = None
    """A Markdown file of `- [ ]` lines in the workspace, which may not shrink."""
    judge: JudgeSpec = Field(default_factory=JudgeSpec)
    """Questions put to a model about the agent's work."""
    prompts: Prompts = Field(default_factory=Prompts)
    """Jinja files of yours, in place of the shipped prompts."""
    score: Score | None = None
    """Measures the workspace."""
    done: Done | None = None
    """A command whose exit code 0 ends the run."""
    snapshots: SnapshotSpec = Field(default_factory=SnapshotSpec)
    """How much disk the stored copies of the workspace may take."""
    schedule: Schedule | None = None
    """For `orchestrate schedule`."""
    compare: Compare = Field(default_factory=Compare)
    """For `orchestrate compare`."""
    rehearsal: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    """The commands that --rehearse runs in place of a model."""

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
            raise ValueError("carry names memory, which the agent lacks. Add tools: [memory]")
        fork = self.fork
        if fork and not self.visible_score and (fork.advisor or fork.at != (0,)):
            raise ValueError(
                "this fork needs a score to compare lanes by, and a visible one. "
                "Add one, or use best-of-n"
            )
        if fork and not (fork.share or self.reset.enabled):
            raise ValueError("fork.instances cannot end a lane with resets off. Give fork.share")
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
            raise ValueError("with agent.login there is no gateway, so set sandbox.network: true")
        if agent.login and any(watch.name == "no_alternative" for watch in self.reset.signals):
            raise ValueError("with agent.login nothing can be asked aside. Drop no_alternative")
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
            raise ValueError(f"{key} needs sandbox.kind: docker")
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
        """Of the signals that the task acts on."""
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
