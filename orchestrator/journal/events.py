"""The events of a journal, one JSON object a line.

Stored journals must open for ever. Add events, and fields with defaults; to change the meaning of
anything here, raise FORMAT and migrate in `reader`.
"""

import operator
from datetime import UTC, datetime
from functools import reduce
from typing import Any, ClassVar, Literal, get_args

from msgspec import Struct

from orchestrator.errors import PauseReason
from orchestrator.messages import Conversation, Message, Reply, Result, Tool, Usage

FORMAT = 1

Loop = Literal["stalled", "no_progress", "cut_off", "refused", "invalid_replies", "agent_crashed"]
"""The ways in which an agent can spend money and get nowhere."""

LOOPS: tuple[Loop, ...] = get_args(Loop)

Ending = Literal[
    "target",
    "done",
    "picked",
    "budget_time",
    "budget_tokens",
    "budget_cost",
    "budget_steps",
    "budget_instances",
    "budget_attempts",
    "stop",
    "until",
    "night_budget",
    Loop,
]
"""What ends the run together with its instance."""

RESUMABLE: tuple[Ending, ...] = ("stop", "until", "night_budget", *LOOPS)  # not finished

Trigger = Literal[
    "time",
    "context",
    "tokens",
    "cost",
    "steps",
    "attempts",
    "overflow",
    "idle",
    "bad_replies",
    "reset",
    "inherited",
    "stuck",
    "fork",
    "share",
    "answered",
]
"""What ends an instance and lets the run go on."""

EndedBy = Trigger | Ending
Reason = Ending | PauseReason | Literal["signal", "crash", "bad_input", "rejected", "error"]
State = Literal["running", "finished", "stopped", "failed", "interrupted"]
Purpose = Literal["work", "note", "review", "summary", "delegate", "aside", "judge", "lessons"]
STEPS: tuple[Purpose, ...] = ("work", "delegate")  # the replies that count as steps
PromptKind = Literal["notice", "nudge", "note", "verdict", "summary", "aside", "rules", "agent"]
Question = Literal["struggle", "no_alternative", "outcome"]
EndingLabel = Literal["confident", "uncertain", "gave_up", "no_answer"]
Scorer = Literal[
    "baseline", "agent", "supervisor", "confirm", "confirm_baseline", "final", "rescore"
]
Effect = Literal["recheck", "rescore", "restart"]
"""What a change to the task entails.

With `recheck`, no earlier check is reused for the same files. With `rescore`, the baseline and the
best are scored again. With `restart`, every sandbox is restarted, which ends its jobs.
"""
Occasion = Literal["checkpoint", "strategy"]
"""On equal terms, why a check was made that the agent did not ask for.

A checkpoint comes at the same point of the budget in every arm. A check that is made only because
the strategy resets or forks does not count toward the run's result.
"""
NoteOrigin = Literal["agent", "digest", "code", "person"]
HostOutcome = Literal["reached", "not_listed", "private", "unknown", "unreachable"]
REFUSED_HOSTS: tuple[HostOutcome, ...] = ("not_listed", "private")  # by the allow-list
MOST_HOSTS = 200  # that are journalled for one sandbox and outcome


class Event(Struct, kw_only=True, tag_field="type"):
    """An event is stored under its `tag`, which must never change.

    The journal fills in every field here but `lane` and `thread`.
    """

    seq: int = 0
    time: datetime = datetime.fromtimestamp(0, UTC)
    clock: float = 0  # the lane's working seconds so far
    lane: int = 1
    instance: int | None = None
    thread: int | None = None

    # False where nothing outside depends on the event until a later one is synced.
    durable: ClassVar[bool] = True


# The run


class RunCreated(Event, tag="run_created"):
    """The first event of every journal: the run's identity and its resolved task."""

    format: int
    version: str
    id: str  # labels the run's containers and images
    name: str
    rehearsal: bool
    task: dict[str, Any]
    chat_models: tuple[str, ...] | None = None  # those that began on chat completions; None: all
    equal_terms: bool = False  # in a comparison: it has checkpoints, and its jobs are frozen
    initial_note: str = ""  # the text of the task's note.initial


class SupervisorStarted(Event, tag="supervisor_started"):
    """A process has started or resumed the run."""

    version: str
    host: str
    pid: int


class Parent(Struct, frozen=True):
    """The run that this one was branched from. It may have been moved or deleted since."""

    id: str
    name: str
    point: str
    goal: str
    workspace: str | None  # where its first files came from
    score: float | None  # of the point, by the parent's scorer
    note: str = ""
    warnings: tuple[str, ...] = ()
    live_lane: int | None = None  # whose workspace was read, since it was ahead of its snapshots
    exposed: tuple[str, ...] = ()  # folders that its agent could read, and this run's must not

    @property
    def label(self) -> str:
        return f"{self.name}@{self.point}"


class Inherited(Event, tag="inherited"):
    """The run starts where another stood. The trees are in this run's own store too."""

    run: str
    snapshot: int
    start: str
    best: str | None
    tree: str
    conversation: Conversation | None
    parent: Parent | None = None  # None for the arms of a comparison
    is_merged: bool = False  # `tree` is laid over the task's own workspace, and is the baseline

    @property
    def trees(self) -> set[str]:
        return {self.start, self.best or self.start, self.tree}


class WindowOpened(Event, tag="window_opened"):
    """Limits on this supervisor alone. Those that share `due` share the budget."""

    due: str
    until: datetime | None
    budget: dict[str, float]  # keys as in the task's budget; time in seconds
    not_before: datetime | None = None


class ModelChecked(Event, tag="model_checked"):
    """What was found out about the model before its first request."""

    name: str
    context_window: int | None
    max_output: int | None
    priced: bool


class TaskChanged(Event, tag="task_changed"):
    """The task was changed on resume. `changes` has each key's old and new value."""

    task: dict[str, Any]
    changes: dict[str, tuple[Any, Any]]
    effects: tuple[Effect, ...] = ()
    notice: str = ""  # for a conversation that goes on
    fresh_notice: str = ""  # for a new instance, whose opening already has the goal and the rules


class Rescored(Event, tag="rescored"):
    """The scorings that followed a change are complete, and replace all earlier scores."""


class RunEnding(Event, tag="run_ending"):
    """The run's end is decided; its instance still has to hand off."""

    reason: Ending


class RunEnded(Event, tag="run_ended"):
    """The supervisor has stopped, and why. The run may still be resumable."""

    state: State
    reason: Reason
    message: str = ""


class Busy(Event, tag="busy"):
    """What the supervisor is doing, where that may take a while."""

    what: str
    durable = False


class Warned(Event, tag="warned"):
    """A warning for the user."""

    text: str
    durable = False


class Waiting(Event, tag="waiting"):
    """The supervisor is waiting, as it does before trying again after an outage."""

    why: str
    seconds: float
    durable = False


class Tick(Event, tag="tick"):
    """Saves the clock while nothing else is written, so that a crash forgets little of it."""

    durable = False


# Lanes


class HostRequested(Event, tag="host_requested"):
    """A sandbox with an allow-list has asked for a host, for the first time with this outcome."""

    by: str  # agent, setup, score, done or review
    host: str  # with its port
    outcome: HostOutcome
    durable = False


class WorkspaceCopied(Event, tag="workspace_copied"):
    """The user's files have been copied into the run."""

    commit: str | None  # the source's HEAD, if it was a repository


class SetupFinished(Event, tag="setup_finished"):
    """The sandbox is set up, and these are its images."""

    image: str  # what the task named, pinned
    base: str  # the same after setup
    scorer: str | None = None  # the scorer's own image, pinned


class SandboxSaved(Event, tag="sandbox_saved"):
    """From here on, a sandbox that has to be made again is made from this image."""

    image: str


class SandboxRestarted(Event, tag="sandbox_restarted"):
    """The lane's sandbox now has the settings of the changed task."""


class Restored(Event, tag="restored"):
    """The lane has a new sandbox, and a workspace written from a snapshot."""

    tree: str
    image: str


class SnapshotTaken(Event, tag="snapshot_taken"):
    """The workspace was saved in the snapshot store as `tree`."""

    number: int
    tree: str


class ScoreSource(Struct, frozen=True):
    """Where in a scorer's output a value was found. Later attempts must match the baseline's."""

    text: str  # the line or the JSON key with its value, for a person to check
    key: str | None = None  # the JSON key, or the words before the number
    unit: str = ""


class Scored(Event, tag="scored"):
    """One attempt. It has either a value or an error."""

    by: Scorer
    snapshot: int
    tree: str  # what was graded: the snapshot, with guarded files as after setup
    description: str
    value: float | None
    error: str | None
    values: tuple[float, ...]
    metrics: dict[str, Any]
    output: str
    seconds: float
    source: ScoreSource | None = None
    occasion: Occasion | None = None
    rescores: int | None = None  # the seq of the attempt that it repeats, whose `instance` it has


class DoneChecked(Event, tag="done_checked"):
    """The result of one check of whether the task is done."""

    by: Literal["command", "reviewer", "agent"]
    tree: str
    passed: bool
    output: str
    error: str | None = None
    exit_code: int | None = None
    occasion: Occasion | None = None


class CheckpointPassed(Event, tag="checkpoint_passed"):
    """The workspace has been checked for this share of the budget, and for all before it."""

    share: float


class FeaturesListed(Event, tag="features_listed"):
    """New lines of the task's checklist, or more of them checked than ever before."""

    items: tuple[str, ...]
    checked: int = 0  # in all


class Remembered(Event, tag="remembered"):
    """A file of the memory tool was written; or, with no text, deleted."""

    path: str
    text: str | None


# Lessons


class LessonsRead(Event, tag="lessons_read"):
    """The lessons that every instance of the run is told, as they stood when it began."""

    lessons: tuple[dict[str, Any], ...]


class DroppedLesson(Struct, frozen=True):
    """A proposed lesson that failed a check."""

    text: str
    why: str


class LessonsProposed(Event, tag="lessons_proposed"):
    """The run has asked for lessons, and these passed the checks."""

    lessons: tuple[dict[str, Any], ...]
    dropped: tuple[DroppedLesson, ...] = ()


class LessonsSaved(Event, tag="lessons_saved"):
    """Every lesson proposed so far is in the store."""


# Forks


class Branch(Struct, frozen=True):
    """Where one lane of a round starts from."""

    lane: int
    parent: int
    tree: str
    image: str
    score: int | None  # the seq of the attempt that measured `tree`
    direction: str | None = None


class Forked(Event, tag="forked"):
    """A round begins. The lane of this event, the leader, waits for its winner."""

    round: int
    branches: tuple[Branch, ...]
    limits: dict[str, float]  # of each lane; keys as in the task's budget


class LaneFinished(Event, tag="lane_finished"):
    """The lane has done its part of the round."""

    why: EndedBy


class Picked(Event, tag="picked"):
    """The lane of this event has won the round and leads. Every other lane is closed."""

    how: str
    judged: bool = False  # by a model, at least in part


# Instances


class MachineFacts(Struct, frozen=True):
    """What a sandbox was seen to have, before the task's limits are applied."""

    cores: int | None = None
    memory: int | None = None  # bytes
    gpus: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()  # compilers, interpreters and build tools


class InstanceStarted(Event, tag="instance_started"):
    """A new instance begins in this lane."""

    commit: str | None
    briefing: str
    machine: MachineFacts = MachineFacts()


class ResetAnnounced(Event, tag="reset_announced"):
    """The agent has been told that a reset is near."""

    durable = False


class Idled(Event, tag="idled"):
    """The agent stopped talking with the task unfinished. Every second time ends an idle spell."""

    tree: str


class AgentCrashed(Event, tag="agent_crashed"):
    """An external agent's program failed, or exited in the middle of its work."""

    how: str
    durable = False


class Signalled(Event, tag="signalled"):
    """A sign of inertia has appeared. Steps count from the instance's start."""

    name: str
    value: float
    first_step: int
    last_step: int
    evidence: str
    judged: bool = False  # by a model
    durable = False


class Judged(Event, tag="judged"):
    """A model's label. Value and label are None where it gave none that could be read."""

    question: Question
    value: float | None  # for an outcome, the share of votes
    label: str | None
    step: int
    context: int


class Triggered(Event, tag="triggered"):
    """The instance must end, for the reason in `by`."""

    by: EndedBy
    detail: str = ""  # the provider's words, or the sums of a budget


class NoteWritten(Event, tag="note_written"):
    """The note that this instance leaves for the next."""

    origin: NoteOrigin
    text: str


class InstanceEnded(Event, tag="instance_ended"):
    """The wipe: no thread of this instance is ever sent again."""


class InstanceParked(Event, tag="instance_parked"):
    """With resets off, the run's end wipes nothing: the instance waits to be continued."""


class InstanceContinued(Event, tag="instance_continued"):
    """A parked instance goes on, with its context intact."""


class Noticed(Event, tag="noticed"):
    """Something to tell the agent before its next request."""

    text: str


# What a person does


class NoteEdited(Event, tag="note_edited"):
    """A person's version of a note, and all the lines of theirs that later notes must keep."""

    number: int
    text: str
    kept: tuple[str, ...]
    request: str | None = None


class NoteApproved(Event, tag="note_approved"):
    """The wait for a person's review is over, with the note unchanged."""

    number: int


class Steered(Event, tag="steered"):
    """A person has sent the agent a message."""

    text: str
    pinned: bool
    request: str


class ShellOpened(Event, tag="shell_opened"):
    """A person has entered this lane's live sandbox. An empty `command` is a shell."""

    command: str
    request: str


class Unpinned(Event, tag="unpinned"):
    """A person has removed a pinned rule. `notice` is for the conversations that have heard it."""

    text: str
    notice: str
    request: str


# Threads


class ThreadOpened(Event, tag="thread_opened"):
    """A conversation begins. Its system prompt and tools never change."""

    purpose: Purpose
    model: str
    system: str
    tools: tuple[Tool, ...]
    messages: tuple[Message, ...]
    parent: int | None = None  # a thread whose messages, as they are now, come first
    most_tokens: int | None = None  # a bound on the size, where a provider has counted it
    why: str | None = None  # what caused it, unless it is the plain start of an instance
    side: bool = False  # one of any number that an external agent keeps beside its main thread

    @property
    def is_compaction(self) -> bool:
        return self.purpose == "work" and self.why not in (None, "model", "restarted")


class Prompted(Event, tag="prompted"):
    """A user message was added to the thread."""

    why: PromptKind
    text: str
    durable = False


class Relayed(Event, tag="relayed"):
    """An external agent's request in its provider's format, as a change to the thread's last."""

    path: str
    headers: dict[str, str] | None  # None: as before
    settings: dict[str, Any]  # the keys of the body that changed, the history aside
    unset: tuple[str, ...]
    kept: int  # items of the history
    items: list[Any]  # and those that follow them
    added: int = 0  # a bound on the tokens that are new
    dropped: int = 0  # the same, of those that are gone
    durable = False


class Spliced(Event, tag="spliced"):
    """Words that the gateway puts into every history that has the item `after` before `at`."""

    at: int
    after: str  # a hash
    text: str
    durable = False


class Requested(Event, tag="requested"):
    """A request was admitted. These are its ceilings, which a crash is charged."""

    purpose: Purpose
    input: int
    max_tokens: int
    cost: float | None


class Charged(Event):
    """The base of the events that end a request and count against the budget."""

    purpose: Purpose
    usage: Usage
    cost: float | None
    estimated: bool

    @property
    def is_step(self) -> bool:
        return isinstance(self, Replied) and self.purpose in STEPS


class Replied(Charged, tag="replied"):
    """The model's reply to a request, and what it cost."""

    reply: Reply
    durable = False


class RequestFailed(Charged, tag="request_failed"):
    """A request got no usable reply, and is charged this much."""

    error: str


class RefusalExplained(Event, tag="refusal_explained"):
    """What the provider said of a reply that was a refusal. Either part may be missing."""

    category: str | None
    explanation: str | None
    durable = False


class ImagesRefused(Event, tag="images_refused"):
    """The provider did not take a thread's newest pictures, so `text` stands in their place."""

    text: str


class CallStarted(Event, tag="call_started"):
    """A tool call is about to run. After a crash, it may or may not have run."""

    call: str


class CallAnswered(Event, tag="call_answered"):
    """The result of a tool call."""

    result: Result
    exit_code: int | None = None
    seconds: float = 0
    durable = False


def _stored_kinds(kind: type[Event]) -> list[type[Event]]:
    """A class that has subclasses is only their base, and is never stored."""
    return [leaf for child in kind.__subclasses__() for leaf in _stored_kinds(child)] or [kind]


AnyEvent: Any = reduce(operator.or_, _stored_kinds(Event))
