"""`diagnose` on runs that fork, or that have thresholds of their own."""

import pytest

from orchestrator.diagnose.run import diagnose_run
from tests.harness import in_turn
from tests.report.forked import STUCK, race


def found(lab):
    instances = diagnose_run(lab.folder).instances
    return [(i.lane, x.signal, x.due_step) for i in instances for x in i.episodes]


def test_a_threshold_set_at_a_resume_counts_from_there(lab):
    lab.run(in_turn(*[STUCK] * 5), strategy="continue", budget={"steps": 4})
    assert found(lab) == []
    lab.resume("budget.steps=5", "reset.signals=[{name: repetition, threshold: 2}]")
    assert found(lab) == [(1, "repetition", 5)]


@pytest.mark.slow
def test_a_lanes_gains_are_measured_against_its_own_best(lab):
    race(lab, compact={"signals": [{"name": "plateau", "threshold": 1}]})
    assert {lane for lane, _, _ in found(lab)} == {2}  # lane 3 climbs, though below lane 2's 9
    assert "Instance 3 in lane 3: 2 steps" in lab.cli("diagnose", "run")
