"""`snapshots.max_size`, `snapshots.exclude` and `clean --snapshots`."""

import os

import pytest

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.reader import replay
from orchestrator.schedule.edits import edits
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import without_missing
from orchestrator.support.files import size_of_files
from orchestrator.task.load.loader import load_task
from tests.comparison.rig import Compared, write_task
from tests.harness import SCORE, VALUE, in_turn
from tests.released.archives import unpack

MB = 1 << 20
TRAIN = "head -c 2M /dev/urandom > model.pt"


def train(lab, values, **keys):
    """Each value is one instance, which also rewrites a checkpoint of 2 MB."""
    script = in_turn(*(f"{TRAIN}; echo {value} > value" for value in values))
    keys = {"score": SCORE, "budget": {"steps": len(values)}, "reset": {"steps": 1}} | keys
    return lab.run(script, VALUE, **keys)


def missing(lab):
    store = Store(lab.folder.snapshots)
    return [without_missing(store, taken.tree)[1] for taken in lab.events(e.SnapshotTaken)]


def warnings(lab, about):
    return [warned.text for warned in lab.events(e.Warned) if about in warned.text]


@pytest.mark.slow
def test_past_the_cap_the_oldest_lose_their_checkpoints_and_clean_frees_the_rest(lab):
    status = train(lab, [2, 9, 3, 4, 5], snapshots={"max_size": "7m"})
    stored = size_of_files(lab.folder.snapshots / "objects")
    assert status["disk"] == {"snapshots": stored, "max_size": 7 * MB}
    assert 6 * MB < stored <= 7 * MB
    assert missing(lab) == [[], ["model.pt"], [], ["model.pt"], [], []]
    assert len(warnings(lab, "max_size")) == 1
    assert "MiB of snapshots (max_size 7m)" in lab.cli("status", "run")

    lock = lab.folder.lock()
    assert "kept, because it is running" in lab.cli("clean", "--snapshots")
    os.close(lock)
    assert "run: freed 2" in lab.cli("clean", "--snapshots", "run")
    assert [bool(paths) for paths in missing(lab)] == [False, True, False, True, True, False]
    assert lab.status()["disk"]["snapshots"] < 5 * MB

    assert lab.resume("budget.steps=6", "snapshots.max_size=1m")["best"] == 9
    assert [missing(lab)[n] for n in (0, 2, -1)] == [[], [], []]
    assert len(warnings(lab, "together they take more")) == 1


def test_the_cap_holds_within_one_long_command(lab):
    look = f"du -sk {lab.folder.snapshots}/objects | cut -f 1 >> {lab.root}/sizes"
    script = in_turn(f"for n in 2 3 4 5; do {TRAIN}; echo $n > value; score; {look}; done")
    lab.run(script, VALUE, score=SCORE, budget={"steps": 1}, snapshots={"max_size": "5m"})
    sizes = [int(size) for size in (lab.root / "sizes").read_text().split()]
    assert len(sizes) == 4
    assert max(sizes) <= 5 * 1024


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [{"restore": "best"}, {"fork": {"lanes": 2, "jobs": 2, "instances": 1}}]
)
def test_a_strategy_that_goes_back_to_snapshots_finds_them_whole(lab, keys):
    score = {"command": "cat value", "direction": "max", "confirm": 1}
    status = train(lab, [2, 9, 3, 4, 5, 6], snapshots={"max_size": "1m"}, score=score, **keys)
    assert (status["state"], status["best"], status["confirmed"]) == ("finished", 9, 9)
    assert (lab.folder.best / "model.pt").stat().st_size == 2 * MB
    assert lab.status()["disk"]["snapshots"] < 9 * MB


@pytest.mark.slow
def test_a_comparison_from_a_thinned_snapshot_says_what_is_missing(lab):
    train(lab, [2, 9], snapshots={"max_size": "3m"})
    write_task(lab)
    provider = lab.serve(in_turn())
    compared = Compared(lab, starts=["run@1"])
    assert "Snapshot run@1 was thinned to save disk, so it is used without: model.pt." in (
        compared.told
    )
    assert [run["baseline"] for run in compared.runs.values()] == [2, 2]
    assert "deleted from the workspace to save disk space: model.pt" in provider.requests[-1].raw


def test_what_is_excluded_stays_in_the_workspace_and_is_nowhere_else(lab):
    score = {"command": "[ ! -e model.pt ] && cat value", "direction": "max"}
    status = train(lab, [2], snapshots={"exclude": "*.pt"}, score=score)
    assert status["best"] == 2
    assert status["disk"]["snapshots"] < MB
    assert status["disk"]["max_size"] == 20 << 30
    assert [(top / "model.pt").exists() for top in (lab.workspace, lab.folder.best)] == [
        True,
        False,
    ]
    assert "leave out *.pt" in lab.provider.requests[0].raw


def test_excluding_what_the_scorer_needs_is_explained(lab):
    with pytest.raises(InputError, match=r"snapshots\.exclude covers src/a\.py"):
        lab.run(score=SCORE | {"editable": "src/a.py"}, snapshots={"exclude": ["src/"]})
    status = train(lab, [2], snapshots={"exclude": "value"}, score=SCORE | {"editable": []})
    assert status["reason"] == "bad_input"
    assert "does not get what is in snapshots.exclude: value" in status["message"]


@pytest.mark.parametrize(
    ("written", "size"), [({"max_size": "1.5 GB"}, 1536 * MB), ({"max_size": None}, None)]
)
def test_the_cap_can_be_set_or_lifted(lab, written, size):
    assert load_task(lab.task(snapshots=written)).snapshots.max_size == size


def test_a_run_of_an_earlier_release_gets_no_cap_unless_it_is_asked_for(lab):
    unpack(lab, "finished")
    lab.serve()
    assert lab.resume("budget.steps=5")["disk"]["max_size"] is None
    begun = replay(lab.folder.journal).task
    for written, is_edit in [({}, False), ({"max_size": "5g"}, True)]:
        nightly = begun.but(snapshots=load_task(lab.task(snapshots=written)).snapshots)
        assert bool(edits(begun, nightly).sets) == is_edit
