"""What an agent did, in terms that are the same for every agent. Texts are kept only as hashes."""

from typing import Literal

from msgspec import Struct

Kind = Literal[
    "run",  # executes something, and so may check the work
    "wait",  # sleeps, or asks after a job
    "read_log",  # which is waiting, if there is a job to wait for
    "read",  # looks at files
    "other",
    "unknown",  # a tool that we cannot read
]


class Edit(Struct, frozen=True):
    """A change to one file. Hashes compare only within one process."""

    path: str  # empty where a script chose it
    before: int | None = None  # of the text that was replaced
    after: int | None = None  # of the text put there, or of the script that makes it
    lines: int | None = None  # how many changed


class Action(Struct, frozen=True):
    """A call that has been answered."""

    kind: Kind
    label: str  # short
    outcome: int  # a hash of the call together with its result
    edits: tuple[Edit, ...] = ()


class Step(Struct, frozen=True):
    """One reply and its calls."""

    number: int  # from 1, in its instance
    context: int | None
    thinking: int | None  # tokens
    idle: bool  # it called no tool, and answered no person
    waiting: bool  # it only polled
    actions: tuple[Action, ...] = ()
    repeats: int | None = None  # the latest recent step that makes this one nothing new
    found_edits: tuple[Edit, ...] = ()  # those that only a snapshot at this step shows

    @property
    def edits(self) -> tuple[Edit, ...]:
        return (*(edit for action in self.actions for edit in action.edits), *self.found_edits)
