"""Reading a model's answer, and checking what it cites."""

import json

import pytest

from orchestrator.journal.reader import replay
from orchestrator.supervisor.lessons.answer import Proposal, proposals_in
from orchestrator.supervisor.lessons.citations import CitationCheck
from tests.fakes import bash
from tests.harness import SCORE, VALUE, in_turn, note, wants_note

ONE = '{"kind": "dead end", "scope": "all", "attempts": [1, 2], "text": "Use [a, ] {b}."}'
DRAFT = '[{"kind": "fact", "text": "A draft."}]'


@pytest.mark.parametrize(
    "answer",
    [
        f"[{ONE}]",
        f"Attempts [1, 2] matter {{a lot}}, unlike [].\n\n```json\n[\n  {ONE}\n]\n```\nDone.",
        f"First I thought:\n{DRAFT}\nBut my answer is:\n[{ONE}]",
        f'{{"lessons": [{ONE}]}}',
        f"1. {ONE}\n2. {ONE}",
        f"[{ONE[:-1]},\n}},\n]",
        f'[{ONE}, {{"kind": "fact", "text": "Cut o',
        '[{"Kind": "Dead_End", "Scope": "All tasks", "Attempts": ["#1", "attempt 2"], '
        '"Text": "Use\n[a, ] {b}."}]',
    ],
)
def test_an_answer_is_read_however_it_is_laid_out(answer):
    assert proposals_in(answer) == [Proposal("Use [a, ] {b}.", "dead end", True, (1, 2))]


def test_no_lessons_is_not_the_same_as_no_answer():
    assert proposals_in("Nothing holds beyond this run.\n```\n[ ]\n```") == []
    assert proposals_in('{"lessons": []}') == []
    assert proposals_in("I would rather not.") is None


def test_every_attempt_and_number_must_be_in_the_journal(lab):
    def scored(ms, memory, words):
        return bash(f"echo '{json.dumps({'ms': ms, 'mb': memory})}' > value; score '{words}'")

    steps = [
        scored(1480.27, 300, "tiles of 64"),
        scored(990, 450, "lr=3e-4"),
        bash("echo $((8*9))"),
    ]
    lab.run(
        lambda seen: note("It has 72 cores and 555 GB.") if wants_note(seen) else steps.pop(0),
        {"value": '{"ms": 2960, "mb": 300}'},
        goal="Get below 800 ms.",
        score=SCORE | {"direction": "minimize", "metric": "ms"},
        budget={"steps": 3},
        reset={"steps": 3},
    )
    check = CitationCheck(replay(lab.folder.journal), lab.folder.journal)
    expected = {
        ("Tiles of 64 took it from 2,960 to 1480.27ms.", 1): None,
        ("64x64 tiles: 1480.3, or 1.5k. That is 2x faster, 50% less, a gain of 1480.", 1): None,
        ("A rate of 0.0003 gave 990 in fp16 3D top-1 O(n^2), with 150 MB or 50% more.", 2): None,
        ("Attempts 1 and 2 gave 1480.27 and 990, short of 800.", None): None,
        ("The machine has 72 cores.", None): None,
        ("The machine has 555 GB.", None): "number 555",
        ("Tiles gave 1480.9.", 1): "number 1480.9",
        ("Tiles gave 1480.9ms.", 1): "number 1480.9",
        ("Tiles gave .75.", 1): "number .75",
        ("Tiles of 128 help.", 1): "number 128",
        ("Tiles are 5x faster.", 1): "number 5x",
        ("Tiles save 80%.", 1): "number 80%",
        ("Tiles gave 990.", 1): "990 is the score of attempt 2, which it does not cite",
        ("Tiles help.", 9): "it cites attempt 9",
        ("See attempts 1 and 7.", None): "it cites attempt 7",
    }
    for (text, cited), words in expected.items():
        problem = check.problem(Proposal(text, "fact", False, (cited,) if cited else ()))
        assert words in (problem or "") if words else problem is None, (text, problem)


def test_no_gain_is_worked_out_across_a_change_that_alters_scores(lab):
    score = SCORE | {"command": "echo $(($(cat value) * SCALE))"}
    keys = {"sandbox": {"kind": "host", "env": {"SCALE": "10"}}, "budget": {"steps": 1}}
    lab.run(in_turn("echo 5 > value; score"), VALUE, score=score, carry=[], **keys)
    assert lab.resume("sandbox.env.SCALE=2")["baseline"] == 2
    check = CitationCheck(replay(lab.folder.journal), lab.folder.journal)
    assert "number 25x" in check.problem(Proposal("It is 25x better.", "fact", False, (1,)))
    assert check.problem(Proposal("It is 5x better.", "fact", False, (0, 1))) is None
