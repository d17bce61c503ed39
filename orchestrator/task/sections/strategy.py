"""The keys from which strategies are made. A preset is only an overlay of these."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.signals import Watches
from orchestrator.task.sections.types import (
    Count,
    Duration,
    Flag,
    HostPath,
    Money,
    Pause,
    Tally,
    Words,
    choice,
    listed,
)


def _share(value: object) -> object:
    text = str(value).strip()
    if text != "0" and not re.fullmatch(r"(\d{1,2}(\.\d+)?|100) ?%", text):
        raise ValueError(f"{text!r} is not a share of the budget; write one from 0% to 100%")
    return float(text.removesuffix("%")) / 100


def _heading(text: str) -> str:
    if not re.fullmatch(r"\w[\w ,'-]{0,39}", text):
        raise ValueError(f"{text!r} cannot be a heading; write a few plain words")
    if text.lower() == "measured":
        raise ValueError("orchestrate adds a Measured section itself; choose another heading")
    return text


def _moments(value: object) -> object:
    return "always" if str(value).strip().lower() == "always" else listed(value)


Carried = Literal["note", "attempts", "memory"]
Share = Annotated[float, BeforeValidator(_share), PlainSerializer(lambda x: f"{x * 100:.10g}%")]


class Reset(Section):
    """The `reset` section: when an instance ends and its context is wiped."""

    enabled: Flag = True
    """If false, the context is never wiped. The conversation is summarised when it fills up."""
    every: Duration | None = None
    """Reset after this much working time, such as `1.5h`."""
    context: Count | None = None
    """Reset once a single request has this many tokens, such as `200k`."""
    tokens: Count | None = None
    """Reset once the instance has sent and received this many tokens in all."""
    cost: Money | None = None
    """Reset once the instance has spent this many US dollars."""
    steps: Count | None = None
    """Reset after this many replies of the model."""
    attempts: Count | None = None
    """Reset once the agent has run `score` this many times."""
    signals: Watches = ()
    """Reset when one of these signs of being stuck appears."""
    min_steps: Count = 20
    """How many steps an instance gets before a signal may cause a reset or a compaction."""
    grace: Pause = 300
    """How long the step under way may go on once a reset is due."""

    @property
    def limits(self) -> dict[str, float | None]:
        """What an instance may use, by the names that a budget has."""
        amounts = self.model_dump(include={"context", "tokens", "cost", "steps", "attempts"})
        return {"time": self.every, **amounts}


class NoteSpec(Section):
    """The `note` section: the form of the note, and how it is checked."""

    max_tokens: Annotated[Count, Field(ge=50)] = 1000
    """The longest note, counted at four bytes a token."""
    sections: Annotated[
        tuple[Annotated[Words, AfterValidator(_heading)], ...],
        BeforeValidator(listed),
        Field(min_length=1, max_length=10),
    ] = ("Strategies", "Failures", "Performance")
    """The note's headings."""
    check: Flag = False
    """Before the wipe, have a judge add omitted dead ends and correct unsupported claims."""
    review: Duration | None = None
    """Before each new instance, wait this long for you to edit or approve the note."""
    timeout: Duration = 600
    """How long one request for a note may take."""
    initial: HostPath | None = None
    """A text file that the first instance gets as its note."""


class Compact(Section):
    """The `compact` section: when and how a conversation is shortened without a reset."""

    context: Count | None = None
    """Compact once a request has this many tokens."""
    steps: Count | None = None
    """Compact after this many steps."""
    signals: Watches = ()
    """Compact when one of these signs of being stuck appears."""
    drop: Annotated[Literal["turns", "results"], choice()] = "turns"
    """What to remove from the conversation: whole turns, or only their tool results."""
    keep: Tally = 0
    """How many of the latest turns to keep whole."""
    summary: Flag = True
    """Whether the agent writes a summary of what is removed."""
    background: Flag = False
    """Write the summary while the agent goes on working."""
    server: Flag = False
    """Have Anthropic's API remove the tool results."""

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.background and not self.summary:
            raise ValueError("background writes a summary, so it needs summary: true")
        if self.server and (self.summary or self.drop != "results" or not self.context):
            raise ValueError(
                "server: true only removes tool results, so it needs a context limit, "
                "drop: results and summary: false"
            )
        return self


class Fork(Section):
    """The `fork` section: when a run splits into lanes, and how the winner is picked."""

    lanes: Annotated[Count, Field(ge=2, le=64)]
    """How many lanes each round has."""
    at: Annotated[tuple[Share, ...] | Literal["always"], BeforeValidator(_moments)] = (0.0,)
    """When rounds begin: at shares of the budget such as `[0%, 50%]`, or `always`."""
    share: Annotated[Share, Field(gt=0)] | None = None
    """Each lane's share of every budget limit, such as `25%`."""
    instances: Count | None = None
    """How many instances each lane may have."""
    flush: Flag = True
    """If false, each lane goes on with a copy of the leader's conversation, not a fresh one. That
    needs the built-in agent, and resets turned off."""
    advisor: Flag = False
    """Have a fresh model read the best solution and the attempts, and give each lane a
    direction."""
    pick: Annotated[Literal["majority", "fewest_turns", "shortest"], choice()] = "majority"
    """How to choose among the lanes' answers if the task has no score."""
    jobs: Count = 1
    """How many lanes work at once. More than one distorts a score that is a timing."""

    @model_validator(mode="after")
    def _bounds_its_lanes(self) -> Self:
        if not (self.share or self.instances):
            raise ValueError("a lane needs a limit: give share, such as 25%, or instances")
        if self.share and self.share * self.lanes > 1.0001:
            raise ValueError(f"{self.lanes} lanes cannot each have {self.share:.0%}; lower share")
        if self.at != "always" and (not self.at or list(self.at) != sorted(set(self.at))):
            raise ValueError("at must be always, or rising shares of the budget such as [0%, 50%]")
        return self


class Prompts(Section):
    """The `prompts` section: the user's own templates, in place of the shipped ones."""

    system: HostPath | None = None
    """The system prompt. The rules are always added."""
    first: HostPath | None = None
    """The first message of the first instance."""
    instance: HostPath | None = None
    """The first message of every later instance."""
    note: HostPath | None = None
    """The message that asks for the note."""
