"""`carry: [attempts]`: dead ends reach every later instance, whatever the notes say."""

import re

import pytest

from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.startup.prompt_values import left_out
from orchestrator.supervisor.handoff.attempts import MOST_BYTES, attempts_table
from orchestrator.task.load.loader import load_task
from tests.harness import SCORE, VALUE, in_turn


def sections(text):
    """The rows under each of the table's headings."""
    parts = re.split(r"^These (were the best|were measured|did not run)", text, flags=re.MULTILINE)
    rows = [re.findall(r"^\| \d.*", part, re.MULTILINE) for part in parts[2::2]]
    return dict(zip(parts[1::2], rows, strict=True))


def test_the_fourth_instance_hears_of_the_firsts_dead_end(lab, monkeypatch):
    monkeypatch.setenv("DATA_PASS", "open-sesame-123")
    (lab.root / "grader").mkdir()
    (lab.root / "grader" / "grade").write_text("echo ANSWER-KEY; cat value")
    script = in_turn(
        'echo 0 > value; score "zero | $DATA_PASS"; rm value; score "no file"',
        "echo 5 > value; score 'five\nagain'; score 'FIVE again'; score 'five again'",
        "echo 4 > value",
    )
    lab.run(
        script,
        VALUE,
        strategy="ledger",
        score=SCORE | {"command": "sh $GRADER/grade", "hidden": "grader"},
        sandbox={"kind": "host", "secrets": ["DATA_PASS"]},
        reset={"steps": 1},
    )
    first, *_, last = (seen for seen in lab.provider.requests if seen.turn == 0)
    assert "Earlier attempts" not in first.first
    assert "Later sessions are shown each description" in first.first
    assert "<note>" in last.first
    assert sections(last.first) == {
        "were the best": ["| 2 | five again | 5 |"],
        "were measured": [
            "| 1 | zero \\| [redacted] | 0 |",
            "| 2 | FIVE again | 5, the best of 2 tries |",
            "| 3 | (the workspace as the agent left it) | 4 |",
        ],
        "did not run": ["| 1 | no file | it exited with code 1 |"],
    }
    assert "ANSWER-KEY" not in last.raw
    assert "noisy" not in last.first


def test_a_lane_sees_earlier_rounds_but_not_its_rivals(lab):
    script = in_turn(*(f"echo {n} > value; score try-{n}" for n in (2, 3, 4, 5)))
    fork = {"lanes": 2, "at": "always", "instances": 1}
    lab.run(
        script,
        VALUE,
        strategy="blank",
        carry="attempts",
        fork=fork,
        score=SCORE,
        reset={"steps": 1},
    )
    openings = [seen.first for seen in lab.provider.requests]
    tried = [re.findall(r"try-\d", text) for text in openings]
    assert tried == [[], [], ["try-2", "try-3"], ["try-2", "try-3"]]
    assert sections(openings[3])["were the best"] == [
        "| 1 | try-2 | 2, in another copy of the workspace |",
        "| 2 | try-3 | 3 |",
    ]


class Record:
    """A run's state, made from events alone."""

    def __init__(self, lab):
        task = load_task(lab.task(strategy="ledger", score=SCORE))
        self.state = RunState(e.RunCreated(e.FORMAT, "0", "id", "run", False, task.dump()))
        self.add(e.SnapshotTaken(0, "tree"))
        self.score("", 1, by="baseline")

    def add(self, event):
        event.seq = self.state.latest.seq + 1
        self.state.apply(event)

    def score(self, description, value, by="agent", **fields):
        error = None if value else "it broke"
        self.add(e.Scored(by, 0, "tree", description, value, error, (), {}, "", 0, **fields))


@pytest.mark.parametrize(("instances", "each"), [(4, 250), (1000, 1)])
def test_a_thousand_attempts_are_cut_evenly_and_not_from_the_start(lab, instances, each):
    record = Record(lab)
    for n in range(1000):
        value = {333: 9, 777: None}.get(n, 0.5)
        record.score(f"idea-{n} {'é' * 20}", value, instance=1 + n // each)
    table = attempts_table(record.state, 1)
    shown = [int(n) for n in re.findall(r"idea-(\d+)", table)]
    assert MOST_BYTES * 0.9 < len(table.encode()) < MOST_BYTES + 1000
    assert {0, 333, 999} <= set(shown)
    assert {n // 100 for n in shown} == set(range(10))
    assert len(set(shown)) == len(shown)
    assert f"leaves out {1000 - len(shown)} of" in table


def test_the_table_says_when_the_same_files_scored_differently(lab):
    record = Record(lab)
    for value in (3, 9, 5):
        record.score("again", value, instance=1)
    assert "The same files have scored both 3 and 9" in attempts_table(record.state, 1)


def test_checkpoints_are_left_out_and_scores_from_before_a_change_are_marked(lab):
    record = Record(lab)
    record.score("", 7, by="supervisor", occasion="checkpoint", instance=1)
    assert attempts_table(record.state, 1) == ""
    record.score("same files", 7, instance=1)
    record.score("slow", None, instance=1)
    record.add(e.TaskChanged(record.state.task.dump(), {}, ("recheck", "rescore")))
    record.add(e.Rescored())
    record.score("slow", None, instance=2)
    assert sections(attempts_table(record.state, 1)) == {
        "were the best": ["| 1 | same files | 7, before the settings changed |"],
        "did not run": [
            "| 1 | slow | it broke, before the settings changed |",
            "| 2 | slow | it broke |",
        ],
    }


@pytest.mark.parametrize("score", [None, SCORE | {"visible": False}])
def test_it_needs_a_visible_score(lab, score):
    with pytest.raises(InputError, match="carrying attempts needs a score that is visible"):
        load_task(lab.task(strategy="ledger", score=score))


def test_only_a_prompt_of_ones_own_can_leave_it_out(lab):
    keys = {"score": SCORE, "carry": ["attempts"]}
    for preset in ("handoff", "progress"):
        assert not [*left_out(load_task(lab.task(strategy=preset, **keys)))]
    (lab.root / "mine.j2").write_text("{{ goal }}")
    (warning,) = left_out(load_task(lab.task(prompts={"instance": "mine.j2"}, **keys)))
    assert "Add {{ attempts }}" in warning
