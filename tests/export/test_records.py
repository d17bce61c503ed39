"""A run's record as CSV and as ATIF."""

import csv
import io
import json
from pathlib import Path

import pytest

import orchestrator
from orchestrator.startup.create import create_run
from orchestrator.startup.inherit import inheritance_from
from orchestrator.support.csv import write_csv
from orchestrator.task.load.loader import load_task
from tests import harbor_env
from tests.export.rig import export
from tests.fakes import bash, calls, http_error
from tests.harness import SCORE, VALUE, in_turn

OUT = Path("out")
OVERFLOW = http_error(400, "prompt is too long: 9 tokens > 8 maximum")
VALIDATE = """
import pathlib, sys
from harbor.models.trajectories import Trajectory
for name in sys.argv[1:]:
    print(Trajectory.model_validate_json(pathlib.Path(name).read_text()).trajectory_id)
"""


def rows(name):
    with (OUT / name).open(newline="") as file:
        return list(csv.DictReader(file))


def chain(folder=OUT):
    name, found = "trajectory.json", []
    while name:
        found.append(json.loads((folder / name).read_text()))
        name = found[-1].get("continued_trajectory_ref")
    return found


def tokens(trajectories):
    totals = [trajectory["final_metrics"] for trajectory in trajectories]
    return sum(t["total_prompt_tokens"] + t["total_completion_tokens"] for t in totals)


@pytest.mark.parametrize(
    ("cell", "read"),
    [
        ("=1+1", "'=1+1"),
        ("-2", "'-2"),
        ("  @SUM(A1)", "'  @SUM(A1)"),
        ("\t+1", "\t'+1"),
        ("\r=1", "\n'=1"),
        ('a;"=1"', 'a;\'"=1"'),
        ("\x1b[0m=1", "'=1"),
        ("\uff1d1", "'\uff1d1"),
        ("a-b, c=d", "a-b, c=d"),
        (-2.5, "-2.5"),
        (None, ""),
    ],
)
def test_text_cannot_become_a_formula_and_numbers_stay_numbers(cell, read):
    stream = io.StringIO()
    write_csv(stream, ["=a", "b"], [[cell, 0]])
    assert list(csv.reader(io.StringIO(stream.getvalue()))) == [["'=a", "b"], [read, "0"]]


def test_the_tables_add_up_to_what_the_provider_billed(lab):
    script = in_turn("echo -3 > value; score =1+1", "echo x > value; score broken", "true")
    status = lab.run(script, VALUE, score=SCORE | {"direction": "minimize"})
    export(lab, csv=OUT)
    attempts, steps = rows("attempts.csv"), rows("steps.csv")
    assert [(a["by"], a["score"], a["best"], a["description"]) for a in attempts] == [
        ("baseline", "1.0", "1.0", ""),
        ("agent", "-3.0", "-3.0", "'=1+1"),
        ("agent", "", "-3.0", "broken"),
    ]
    assert attempts[-1]["error"]
    assert [s["step"] or s["purpose"] for s in steps] == ["1", "2", "note", "3", "4", "note"]
    assert sum(int(s["tokens"]) for s in steps) == lab.provider.billed.tokens
    assert sum(float(s["cost"]) for s in steps) == pytest.approx(status["spent"]["cost"])


def test_each_instance_is_one_link_with_its_calls_answered_in_their_step(lab):
    both = calls(bash("echo ONE", thinking="Hmm."), bash("echo TWO; exit 3"))
    lab.run(in_turn(both))
    export(lab, atif=OUT)
    first, second = chain()
    assert [step["source"] for step in first["steps"][:3]] == ["system", "user", "agent"]
    step = first["steps"][2]
    results = step["observation"]["results"]
    assert [r["source_call_id"] for r in results] == [c["tool_call_id"] for c in step["tool_calls"]]
    assert [(r["content"][:3], r["extra"]["exit_code"]) for r in results] == [
        ("ONE", 0),
        ("TWO", 3),
    ]
    assert step["reasoning_content"] == "Hmm."
    assert "Tried things." in first["extra"]["note"]
    assert "TWO" not in json.dumps(second)
    assert tokens([first, second]) == lab.provider.billed.tokens


def test_a_compaction_stays_in_its_instance_and_other_threads_are_aside(lab):
    status = lab.run(in_turn("echo EARLIER", OVERFLOW), strategy="continue")
    export(lab, atif=OUT)
    (only,) = chain()
    boundaries = [s for s in only["steps"] if "context_management" in s.get("extra", {})]
    assert [step["extra"]["why"] for step in boundaries] == ["overflow"]
    assert [t["extra"]["purpose"] for t in only["subagent_trajectories"]] == ["summary", "note"]
    assert sum(step["source"] == "agent" for step in only["steps"]) == status["spent"]["steps"]
    assert tokens([only]) == status["spent"]["tokens"]


@pytest.mark.slow
def test_a_rehearsal_is_labelled_in_every_form(lab):
    lab.cli("run", lab.task(VALUE, score=SCORE), "--rehearse", "--name", "run")
    export(lab, csv=OUT, atif=Path("atif"), patch=Path("patch"))
    assert {row["rehearsal"] for row in rows("steps.csv") + rows("attempts.csv")} == {"1"}
    assert all("rehearsal" in link["notes"] for link in chain(Path("atif")))
    assert "of rehearsal run" in Path("patch").read_text()


@pytest.mark.slow
def test_harbors_own_models_accept_every_trajectory(lab):
    lab.run(in_turn(calls(bash("echo é"), bash("score x"))), VALUE, score=SCORE)
    task = load_task(lab.file, ["strategy=continue"])
    lab.serve(in_turn("true", OVERFLOW))
    heir = create_run(task, lab.runs, "heir", inherited=inheritance_from(lab.folder))
    orchestrator.resume(heir.path)
    for name in ("run", "heir"):
        lab.cli("export", name, "--atif", OUT / name)
    (inherited,) = chain(OUT / "heir")
    assert any(step.get("is_copied_context") for step in inherited["steps"])

    checked = harbor_env.run(VALIDATE, *OUT.glob("*/*.json"))
    assert checked.returncode == 0, checked.stderr
    assert len(set(checked.stdout.split())) == 3

    del inherited["steps"][1]
    Path("gap.json").write_text(json.dumps(inherited))
    assert "sequential" in harbor_env.run(VALIDATE, "gap.json").stderr
