"""Finds the lessons that may repeat or contradict one. It compares words, and asks no model."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from orchestrator.lessons.lesson import Lesson

Relation = Literal["repeat", "contradict"]

_LEAST_OVERLAP = 0.3
_MOST_SHOWN = 5
_FILLER = re.compile(
    r"an?|the|and|or|but|of|to|in|on|at|by|for|from|with|as|is|are|was|were|be|it|its|this|that|"
    r"than|then|so|if|when|do|does|did|has|have|had|can|use[sd]?|using|attempts?|scored?|baseline"
)
_AGAINST = re.compile(
    r"\b(?:not?|never|cannot|avoid\w*|worse\w*|slow\w*|hurts?|fail\w*|breaks?|broke\w*)\b|n['\u2019]t\b"
)
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e-?\d+)?")


def similar_lessons(lesson: Lesson, others: Iterable[Lesson]) -> list[tuple[Relation, Lesson]]:
    """Of those that are not retired and share a task with it, the most alike first."""
    overlaps = [
        (_overlap(lesson.text, other.text), other)
        for other in others
        if other.id != lesson.id and other.state != "retired" and _share_a_task(lesson, other)
    ]
    overlaps.sort(key=lambda pair: -pair[0])
    alike = [other for overlap, other in overlaps[:_MOST_SHOWN] if overlap >= _LEAST_OVERLAP]
    return [("contradict" if _disagree(lesson, other) else "repeat", other) for other in alike]


def _share_a_task(one: Lesson, other: Lesson) -> bool:
    return any(map(one.applies_to, other.scope)) or any(map(other.applies_to, one.scope))


def _overlap(one: str, other: str) -> float:
    """The cosine of the two sets of words."""
    ours = _stems(one)
    theirs = _stems(other)
    return len(ours & theirs) / (math.sqrt(len(ours) * len(theirs)) or 1)


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W\d_][^\W_]+", _AGAINST.sub(" ", text.casefold()))
    return {re.sub(r"(?<=...)(ing|e?d|e?s|e)$", "", w) for w in words if not _FILLER.fullmatch(w)}


def _disagree(one: Lesson, other: Lesson) -> bool:
    ours = set(_NUMBER.findall(one.text))
    theirs = set(_NUMBER.findall(other.text))
    return _is_against(one) != _is_against(other) or bool(ours - theirs and theirs - ours)


def _is_against(lesson: Lesson) -> bool:
    return lesson.kind == "dead end" or bool(_AGAINST.search(lesson.text.casefold()))
