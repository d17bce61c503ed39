"""A run that is refused before it has a folder changes nothing."""

import pytest

from orchestrator import InputError
from orchestrator.journal.folder import find_run
from orchestrator.startup.create import create_run
from orchestrator.task.load.loader import load_task
from tests.harness import SCORE, VALUE

KEY = "sk-a-key-that-must-stay-out"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"goal": f"Use {KEY}."}, "contains one of your API keys"),
        ({"score": SCORE | {"hidden": "./source"}}, "is the workspace itself"),
        ({"score": SCORE | {"hidden": "./source/value"}}, "must be a folder"),
        ({"note": {"initial": "./source"}}, "must be a text file"),
    ],
)
def test_a_task_that_cannot_be_run_safely_is_refused(lab, monkeypatch, keys, words):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    with pytest.raises(InputError, match=words):
        create_run(load_task(lab.task(VALUE, **keys)), lab.runs, rehearse=True)
    assert not lab.runs.exists()


def test_a_name_that_is_taken_is_refused_and_its_run_is_kept(lab):
    task = load_task(lab.task(VALUE))
    first = create_run(task, lab.runs, "mine", rehearse=True)
    journal = first.journal.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        create_run(task, lab.runs, "mine", rehearse=True)
    assert first.journal.read_bytes() == journal
    assert [path for path in lab.runs.iterdir() if path.is_dir()] == [lab.runs / "mine"]


def test_a_name_that_begins_with_a_tilde_is_looked_for_like_any_other(lab):
    with pytest.raises(InputError, match="There is no run"):
        find_run("~no-such-user", lab.runs)
