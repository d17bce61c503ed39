"""How a task names signals, through the loader's own checks."""

from pathlib import Path
from typing import get_args

import pytest
from pydantic import ValidationError

from orchestrator.signals import FREE
from orchestrator.task.load.introspect import _shape
from orchestrator.task.load.merge import _checked_map, located
from orchestrator.task.load.problems import Problems
from orchestrator.task.sections.base import Section
from orchestrator.task.sections.signals import DEFAULTS, JUDGED, SignalName, Watches
from orchestrator.task.sections.types import ValueOrigin


class Triggers(Section):
    signals: Watches = ()


def load(signals):
    problems, written = Problems(), located({"signals": signals}, ValueOrigin("task.yaml", Path()))
    tree = _checked_map(written, _shape(Triggers), (), problems)
    problems.raise_if_any()
    return Triggers.model_validate(tree)


def test_every_signal_has_a_default_and_is_either_free_or_judged():
    assert (*FREE, *JUDGED) == tuple(DEFAULTS) == get_args(SignalName)


def test_a_signal_is_a_name_or_a_map_and_survives_being_stored():
    given = [
        "Flip-Flop",
        {"name": "context", "threshold": "150k"},
        {"name": "thinking-decay", "threshold": "60%"},
        {"name": "struggle"},
    ]
    loaded = load(given)
    levels = {watch.name: watch.level for watch in loaded.signals}
    assert levels == {"flip_flop": 2, "context": 150_000, "thinking_decay": 0.6, "struggle": 0.5}
    assert Triggers.model_validate(loaded.model_dump(mode="json")) == loaded
    assert load("plateau") == load(["plateau"])


@pytest.mark.parametrize(
    ("signals", "advice"),
    [
        ([{"name": "struggle", "threshold": 50}], "at most 1, such as 0.5 or 50%"),
        ([{"name": "struggle", "threshold": "nan"}], "above 0"),
        ([{"name": "repetition", "threshold": 0.5}], "whole number of repeated steps"),
        ([{"name": "idling", "threshold": 11}], "from 1 to 10"),
        ([{"name": "boredom", "threshold": 1}], "'repetition'"),
        (["plateau", {"name": "plateau", "threshold": 3}], "listed twice"),
    ],
)
def test_a_watch_that_could_not_work_is_refused(signals, advice):
    with pytest.raises(ValidationError, match=advice):
        load(signals)
