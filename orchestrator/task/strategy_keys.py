"""The keys from which strategies are made. A preset is only an overlay of these."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from orchestrator.task.section import Section
from orchestrator.task.signals import Watches
from orchestrator.task.values import (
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
    if not re.fullmatch(r"\w[\w ,'-]{0,39}", text) or text.lower() == "measured":
        raise ValueError(f"{text!r} cannot head a section; write a few plain words")
    return text


def _moments(value: object) -> object:
    return "always" if str(value).strip().lower() == "always" else listed(value)


Share = Annotated[float, BeforeValidator(_share), PlainSerializer(lambda x: f"{x * 100:.10g}%")]


class Reset(Section):
    enabled: Flag = True
    every: Duration | None = None
    context: Count | None = None
    tokens: Count | None = None
    cost: Money | None = None
    steps: Count | None = None
    attempts: Count | None = None
    signals: Watches = ()
    min_steps: Count = 20  # before a signal may reset an instance, or compact a thread
    grace: Pause = 300


class NoteSpec(Section):
    max_tokens: Annotated[Count, Field(ge=50)] = 1000
    sections: Annotated[
        tuple[Annotated[Words, AfterValidator(_heading)], ...],
        BeforeValidator(listed),
        Field(min_length=1, max_length=10),
    ] = ("Strategies", "Failures", "Performance")
    check: Flag = False
    review: Duration | None = None
    timeout: Duration = 600


class Compact(Section):
    context: Count | None = None
    steps: Count | None = None
    signals: Watches = ()
    drop: Annotated[Literal["turns", "results"], choice()] = "turns"
    keep: Tally = 0
    summary: Flag = True
    background: Flag = False
    server: Flag = False

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.background and not self.summary:
            raise ValueError("background writes a summary, so it needs summary: true")
        if self.server and (self.summary or self.drop != "results" or not self.context):
            raise ValueError("server clears results: it needs context, drop: results, summary: no")
        return self


class Fork(Section):
    lanes: Annotated[Count, Field(ge=2, le=64)]
    at: Annotated[tuple[Share, ...] | Literal["always"], BeforeValidator(_moments)] = (0.0,)
    share: Annotated[Share, Field(gt=0)] | None = None
    instances: Count | None = None
    advisor: Flag = False
    pick: Annotated[Literal["majority", "fewest_turns", "shortest"], choice()] = "majority"
    jobs: Count = 1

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
    system: HostPath | None = None
    first: HostPath | None = None
    instance: HostPath | None = None
    note: HostPath | None = None
