"""The same command again, after its task or its folder has been changed by hand."""

import shutil

import pytest

from orchestrator.errors import InputError
from tests.comparison.rig import Compared, write_task
from tests.harness import SCORE


@pytest.mark.slow
@pytest.mark.parametrize("deleted", ["ours-1", ""])
def test_results_outlast_the_deletion_of_their_runs(lab, deleted):
    lab.serve()
    write_task(lab)
    folder = Compared(lab, jobs=2).folder
    results = (folder.path / "results.csv").read_text()
    shutil.rmtree(folder.runs / deleted)
    with pytest.raises(InputError, match=r"gone \(.*ours-1\).*another --name"):
        Compared(lab)
    assert (folder.path / "results.csv").read_text() == results

    (folder.path / "results.json").unlink()
    assert Compared(lab, jobs=2).exit_code == 0


@pytest.mark.slow
def test_a_damaged_journal_holds_up_no_other_run(lab):
    lab.serve()
    write_task(lab)
    journal = Compared(lab, jobs=2).folder.runs / "ours-1" / "journal.jsonl"
    first, _, *rest = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join([first, "not an event\n", *rest]))
    again = Compared(lab, repeats=2)
    assert [name for name, run in again.runs.items() if not run["counted"]] == ["ours-1"]
    assert again.exit_code == 1


def test_a_rehearsal_tries_the_task_as_it_now_is(lab):
    write_task(lab, rehearsal=["true"])
    Compared(lab, rehearse=True, jobs=2)
    write_task(lab, rehearsal=["echo 7 > value"])
    again = Compared(lab, rehearse=True, jobs=2)
    assert [run["best"] for run in again.runs.values()] == [7, 7]
    with pytest.raises(InputError, match="begun with --rehearse"):
        Compared(lab)


@pytest.mark.slow
def test_a_frozen_folder_may_move_but_not_be_exchanged(lab):
    lab.serve()
    for name in ("grader", "other"):
        (lab.root / name).mkdir()
    write_task(lab, score=SCORE | {"hidden": "grader"})
    Compared(lab, jobs=2)
    with pytest.raises(InputError, match=r"another score\.hidden"):
        Compared(lab, sets=["score.hidden=other"])
    (lab.root / "grader").rename(lab.root / "moved")
    write_task(lab, score=SCORE | {"hidden": "moved"})
    assert Compared(lab, repeats=2, jobs=2).exit_code == 0
