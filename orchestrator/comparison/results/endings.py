"""How an arm's instances ended, by the labels of `judge.outcome`. They are model-labelled."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState

_CONTEXTS = (0, 32_000, 64_000, 128_000, 256_000, None)


@dataclass(frozen=True)
class LabelledEnding:
    """A judge's label for how one instance ended, and the size of its context then."""

    label: str
    context: int
    wrong: bool  # known to be so: there was a check or a target, and it was not met

    @property
    def gave_up_or_guessed_wrong(self) -> bool:
        return self.label == "gave_up" or (self.label == "uncertain" and self.wrong)


@dataclass(frozen=True)
class EndingLabels:
    """Of the instances that ended with a context in this range of tokens."""

    context_from: int
    context_below: int | None
    instances: int
    rot_rate: float
    unfinished: float


def labelled(judged: e.Judged, state: RunState) -> LabelledEnding | None:
    """`state` is the run's at that event."""
    if judged.question != "outcome" or judged.label is None:
        return None
    score = state.task.score
    best = state.lanes[judged.lane].best
    on_target = score and best and best.value is not None and score.on_target(best.value)
    can_tell = score is None or score.target is not None or state.task.done is not None
    wrong = can_tell and not (state.task.wants_answers or on_target or state.done)
    return LabelledEnding(judged.label, judged.context, wrong)


def summarise_endings(endings: Sequence[LabelledEnding]) -> list[EndingLabels]:
    """Over all contexts, and then for each range that has any instance."""
    found = []
    for low, high in [(0, None), *itertools.pairwise(_CONTEXTS)]:
        assert low is not None
        if group := [x for x in endings if low <= x.context and (high is None or x.context < high)]:
            rate = sum(x.gave_up_or_guessed_wrong for x in group) / len(group)
            unfinished = sum(x.label == "no_answer" for x in group) / len(group)
            found.append(EndingLabels(low, high, len(group), rate, unfinished))
    return found
