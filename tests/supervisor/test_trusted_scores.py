"""Whole runs in which a score could be misread, planted, or only noise."""

import csv
import json
import re

import pytest

from orchestrator.errors import InputError
from orchestrator.export.csv import write_tables
from orchestrator.journal import events as e
from orchestrator.task.sections.checks import Score
from tests.fakes import say
from tests.harness import SCORE, VALUE, in_turn

LOWEST = SCORE | {"direction": "minimize"}
ONE_STEP = {"budget": {"steps": 1}}
# It writes no result for the value 0.
WRITER = """mkdir -p out; [ $(cat value) = 0 ] && exit
printf '{"combined_score": %s, "n": 26}' $(cat value) > out/metrics.json
echo '{"correct": true}' > 'out/is correct.json'; echo 999"""
FILES = {
    "command": WRITER,
    "direction": "maximize",
    "file": ["out/metrics.json", "out/is correct.json"],
    "require": {"correct": True},
}
PLANT = """mkdir -p out; echo '{"combined_score": 99}' > out/metrics.json
echo '{"correct": true}' > 'out/is correct.json'"""


def attempts(*outputs):
    return in_turn("; ".join(f"echo '{output}' > value; score" for output in outputs))


def values(lab):
    return [attempt.value for attempt in lab.events(e.Scored)]


def drawing(lab, *draws):
    """A scorer that prints these in turn."""
    (lab.root / "draws").write_text("".join(f"{draw}\n" for draw in draws))
    return f"head -n 1 {lab.root}/draws; sed -i 1d {lab.root}/draws"


def test_a_separator_does_not_make_a_worse_file_the_best(lab):
    score = LOWEST | {"pattern": r"CYCLES:\s*(\d+)", "target": 500}
    status = lab.run(attempts("CYCLES: 1,480"), {"value": "CYCLES: 900"}, score=score, **ONE_STEP)
    assert (status["reason"], values(lab)) == ("budget_steps", [900, 1480])
    assert (lab.folder.best / "value").read_text() == "CYCLES: 900"


@pytest.mark.slow
def test_a_rehearsal_shows_what_the_baseline_was_read_from(lab):
    lab.task({"value": "mean 1.012 s over 5 runs"}, score=LOWEST | {"pattern": r"([\d.]+)"})
    said = lab.cli("run", "task.yaml", "--rehearse")
    assert "baseline: 5, read from `mean 1.012 s over 5 runs`" in said


def test_a_median_is_not_said_to_be_read_from_one_line(lab):
    lab.task({"value": "7"}, score=LOWEST | {"repeats": 3})
    said = lab.cli("run", "task.yaml", "--rehearse")
    assert "baseline: 7, the median of 3, of which the last was read from `7`" in said


def test_a_lucky_score_of_the_untouched_files_is_not_shown_as_an_improvement(lab, tmp_path):
    count = tmp_path / "count"
    falling = {"command": f"echo x >> {count}; echo $((100 - $(wc -l < {count})))"}
    lab.task({"value": "7"}, score=LOWEST | falling | {"editable": ["value"]}, rehearsal=["score"])
    said = lab.cli("run", "task.yaml", "--rehearse", "--name", "run")
    assert "score: 98 (new best, but of the baseline's files)" in said
    assert "is of the same files as the baseline of 99" in lab.folder.report.read_text()


def test_the_cut_in_a_huge_output_is_counted_whole(lab):
    noisy = {"command": "head -c 5000000 /dev/zero | tr '\\0' x; echo; echo 7"}
    lab.task(score=LOWEST | noisy, rehearsal=["true"])
    lab.cli("run", "task.yaml", "--rehearse", "--name", "run")
    head, cut, tail = re.split(r"\n\[... (.*) bytes cut ...\]\n", lab.events(e.Scored)[0].output)
    assert len(head) + int(cut.replace(",", "")) + len(tail) == 5_000_003


def test_repeats_are_brought_to_one_unit(lab):
    command = drawing(lab, "1.1 s", "900 ms", "950 ms")
    status = lab.run(files=VALUE, score=LOWEST | {"command": command, "repeats": 3}, **ONE_STEP)
    assert status["baseline"] == 0.95


def test_without_a_baseline_the_first_score_sets_the_key(lab):
    script = attempts('{"loss": 100}', '{"elapsed": 0.1}', '{"loss": 90, "elapsed": 3}')
    lab.run(script, score=LOWEST | {"baseline": "optional"}, **ONE_STEP)
    assert values(lab) == [None, 100, None, 90]


def test_a_run_stored_without_sources_is_held_to_its_baseline(lab):
    script = in_turn("true", "echo '812.3 ms' > value; score")
    lab.run(script, {"value": "1.012 s"}, score=LOWEST | {"pattern": r"([\d.]+)"}, **ONE_STEP)
    lines = [json.loads(line) for line in lab.folder.journal.read_text().splitlines()]
    assert sum(bool(line.pop("source", None)) for line in lines) == 1
    lab.folder.journal.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert lab.resume("budget.steps=2")["best"] == 0.8123


def test_two_rewards_and_no_metric_are_refused_even_where_the_baseline_is_optional(lab):
    score = SCORE | {"visible": False, "baseline": "optional"}
    files = {"value": '{"speed": 0, "accuracy": 0}'}
    status = lab.run(files=files, score=score)
    assert (status["reason"], lab.provider.requests) == ("bad_input", [])
    assert "speed, accuracy. Name its key, as in --set score.metric=speed" in status["message"]
    assert lab.resume()["reason"] == "bad_input"
    assert lab.run(files=files, score=score | {"metric": "accuracy"})["best"] == 0


@pytest.mark.parametrize("where", ["clean", "copy", "live"])
def test_only_files_that_this_scoring_wrote_are_read(lab, where):
    script = in_turn(f"echo 2 > value; score; echo 0 > value; {PLANT}; score")
    lab.run(script, VALUE, score=FILES | {"in": where}, **ONE_STEP)
    assert values(lab)[:3] == [1, 2, None]
    assert "it did not write out/metrics.json" in lab.provider.requests[-1].last


@pytest.mark.slow
def test_a_separate_scorer_does_not_read_a_result_among_the_artifacts(lab, in_docker):
    script = in_turn(f"echo 2 > value; score; echo 0 > value; {PLANT}; score")
    score = FILES | {"in": "separate", "artifacts": ["/workspace/value", "/workspace/out"]}
    lab.run(script, VALUE, score=score, sandbox=in_docker, **ONE_STEP)
    assert values(lab)[:3] == [1, 2, None]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("echo '{\"score\": 9}' > other; ln -s other result", "as a regular file"),
        ("mkfifo result", "as a regular file"),
        ("head -c 9000000 /dev/zero > result", "8 MiB or larger"),
        ("echo '{\"score\": ' > result", "is not valid JSON (Expecting value: line 2"),
        ("echo [1] > result", "is not a JSON object"),
        ("echo '{\"score\": 9}' > result; exit 1", "exited with code 1"),
    ],
)
def test_a_result_file_that_cannot_be_trusted_is_a_failure(lab, command, error):
    status = lab.run(files=VALUE, score=SCORE | {"command": command, "file": "result"})
    assert error in status["message"]


def test_a_folder_in_place_of_the_result_file_fails_the_attempt(lab):
    script = in_turn("mkdir -p out/metrics.json; score")
    lab.run(script, VALUE, score=FILES, **ONE_STEP)
    assert "could not be deleted" in lab.provider.requests[-1].last


def test_a_live_scorer_may_replace_its_result_file_and_leaves_no_hidden_result(lab):
    score = FILES | {"in": "live", "editable": "value", "show_output": False}
    files = VALUE | {"out/metrics.json": '{"combined_score": 50}'}
    status = lab.run(in_turn("echo 2 > value; score"), files, score=score, **ONE_STEP)
    assert (status["baseline"], status["best"]) == (1, 2)
    assert list((lab.workspace / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("keys", "value", "best", "is_new"),
    [
        ({"min_gain": 0.1}, 0.2, 0.3, True),
        ({"min_gain": 0.1}, 0.21, 0.3, False),
        ({"min_gain": "2%"}, 98, 100, True),
        ({"min_gain": "2 %"}, 98.5, 100, False),
        ({"min_gain": "2%"}, -101, -100, False),
        ({"min_gain": "2%"}, -0.001, 0, True),
        ({"min_gain": 0}, 1, 1, False),
        ({"min_gain": 5, "direction": "max"}, 104, 100, False),
        ({"min_gain": 5, "direction": "max"}, 90, 100, False),
        ({"min_gain": 5, "target": 99}, 99, 100, True),
        ({"min_gain": 5, "target": 99}, 98, 99, False),
    ],
)
def test_a_new_best_must_gain_min_gain(keys, value, best, is_new):
    assert Score.model_validate(LOWEST | keys).is_new_best(value, best) == is_new


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"min_gain": "-1"}, "no minus sign"),
        ({"min_gain": "a lot"}, "such as 2%"),
        ({"file": "out/*.json"}, "no wildcard"),
        ({"file": "out.json", "pattern": "(1)"}, "keep one way"),
    ],
)
def test_keys_that_cannot_work_are_refused(lab, keys, advice):
    with pytest.raises(InputError, match=advice):
        lab.run(files=VALUE, score=SCORE | keys)


def test_a_small_gain_is_no_new_best_unless_it_reaches_the_target(lab):
    score = SCORE | {"min_gain": "10%", "target": 112}
    script = attempts(105, 111, 111.5, 112)
    status = lab.run(script, {"value": "100"}, score=score, **ONE_STEP)
    answers = lab.provider.requests[-1].last
    assert "The best stays at 100, because a new best must gain at least 10%." in answers
    assert "The best stays at 111," in answers
    assert (status["reason"], status["best"]) == ("target", 112)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repeats", "stands", "verdict"),
    [
        ([0.078, 0.077, 0.069, 0.081, 0.085, 0.07], False, "too small to tell from noise"),
        ([0.26, 0.05, 0.27, 0.06, 0.25, 0.04], True, "The gain stands."),
        ([0.26, 0.05, 0.27, "crash"], False, "the best failed"),
        ([0.26, 0.05], None, "too few scores"),
        ([0.262, 0.051], True, "The gain stands."),
        ([0.05, 0.26], False, "does not stand"),
    ],
)
def test_confirm_measures_baseline_and_winner_in_turn(lab, repeats, stands, verdict):
    turns = len(repeats) // 2
    score = LOWEST | {"command": drawing(lab, 0.262, 0.051, *repeats), "confirm": turns}
    status = lab.run(attempts(2), VALUE, score=score, **ONE_STEP)
    assert (status["baseline"], status["best"]) == (0.262, 0.051)
    assert status["confirmation"]["baseline"] == repeats[::2]
    assert status["confirmation"]["gain_stands"] is stands
    assert verdict in lab.cli("status", "run")
    lab.cli("report", "run")
    assert verdict in lab.folder.report.read_text()
    write_tables(lab.folder, lab.root / "tables")
    rows = csv.DictReader((lab.root / "tables/attempts.csv").read_text("utf-8-sig").splitlines())
    assert [row["by"] for row in rows][2:] == ["confirm_baseline", "confirm"] * turns


def test_the_baselines_repeats_measure_the_untouched_files(lab):
    status = lab.run(attempts(5), VALUE, score=SCORE | {"confirm": 2}, **ONE_STEP)
    assert status["confirmation"] == {"best": [5, 5], "baseline": [1, 1], "gain_stands": True}
    assert "1 (2 scorings, from 1 to 1)" in lab.cli("status", "run")


@pytest.mark.parametrize("files", [{}, {"value": "9"}], ids=["no baseline", "no gain"])
def test_with_no_gain_to_test_only_the_best_is_confirmed(lab, files):
    score = SCORE | {"confirm": 1, "baseline": "optional"}
    status = lab.run(attempts(5), files, score=score, **ONE_STEP)
    assert status["confirmation"] == {"best": [status["best"]], "baseline": [], "gain_stands": None}


@pytest.mark.parametrize("where", ["clean", "live"])
def test_a_file_added_outside_done_editable_does_not_finish_the_run(lab, where):
    files = {"check.sh": "[ -e conftest ] || grep -q fixed src/code", "src/code": "broken"}
    script = in_turn(
        "touch conftest", say("Done."), "rm conftest; echo fixed > src/code", say("Done now.")
    )
    done = {"command": "sh check.sh", "editable": "src", "in": where}
    status = lab.run(script, files, done=done, budget={"steps": 9}, reset={"steps": 99})
    assert (status["reason"], status["spent"]["steps"]) == ("done", 4)
    assert "The acceptance check fails" in lab.provider.requests[2].last
