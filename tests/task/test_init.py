"""`init` in an OpenEvolve example, a ShinkaEvolve example and a pytest project of our own."""

import os
import sys

import pytest

import orchestrator
from orchestrator.journal import events as e
from orchestrator.task.init import write_starter
from orchestrator.task.load.loader import load_task
from tests.harbor.test_autoresearch import repository

OPENEVOLVE = {
    "initial_program.py": "GUESS = 1\n",
    "evaluator.py": """\
import runpy
def evaluate(path):
    try:
        return {"combined_score": -abs(runpy.run_path(path)["GUESS"] - 7), "speed": 3}
    except Exception as error:
        return {"combined_score": 0.0, "error": repr(error)}
""",
    "config.yaml": 'prompt: {system_message: "Guess {it}: #1.\\n```\\n\\tcode\\n```\\e"}\n'
    "evaluator: {timeout: 60}\ndatabase: {feature_dimensions: [size]}",
}
WITHOUT_COMBINED_SCORE = """\
from types import SimpleNamespace
async def evaluate(path):
    return SimpleNamespace(metrics={"a": 1, "b": 2.0, "ok": True, "size": 99, "note": "fine"})
"""
SHINKA = {
    "initial.py": "GUESS = 1\n",
    "evaluate.py": """\
import json, pathlib, runpy, sys
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
guess = runpy.run_path(options["--program_path"])["GUESS"]
results = pathlib.Path(options["--results_dir"])
results.mkdir(exist_ok=True)
(results / "metrics.json").write_text(json.dumps({"combined_score": guess, "public": {"n": 1}}))
(results / "correct.json").write_text(json.dumps({"correct": guess < 10, "error": None}))
""",
    "run_evo.py": 'search_task_sys_msg = """Stay below\nten."""\n',
}
PYTEST = {
    "src/sums.py": "def double(x):\n    return x + 2\n",
    "tests/test_sums.py": """\
import pytest
from sums import double
@pytest.mark.parametrize("x", [1, 2, 3])
def test_double(x):
    assert double(x) == 2 * x
@pytest.mark.skip
def test_later(): pass
""",
}


@pytest.fixture
def rehearse(lab, monkeypatch):
    """The scores of the untouched folder, and of the folder after each edit."""
    monkeypatch.setenv("ORCHESTRATE_SANDBOX", "host")
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")

    def rehearse(files, *edits, sets=()):
        file = write_starter(repository(lab.root, files))
        script = [f"rehearsal={[f'{edit}; score' for edit in edits]}"] if edits else []
        orchestrator.run(file, name="run", rehearse=True, settings=[*script, *sets])
        assert not [w.text for w in lab.events(e.Warned) if "matches nothing" in w.text]
        return [attempt.value for attempt in lab.events(e.Scored)]

    return rehearse


def written(tmp_path, files):
    return load_task(write_starter(repository(tmp_path, files)))


def test_an_openevolve_example_is_scored_by_its_evaluator_and_an_error_is_no_score(rehearse):
    edits = ["echo GUESS=5 > initial_program.py; rm evaluator.py", "echo oops > initial_program.py"]
    assert rehearse(OPENEVOLVE, *edits) == [-6, -2, None]


@pytest.mark.slow
def test_with_no_combined_score_it_is_the_mean_as_in_openevolve(rehearse):
    assert rehearse(OPENEVOLVE | {"evaluator.py": WITHOUT_COMBINED_SCORE}) == [1.5, 1.5]


def test_a_written_task_rehearses_two_resets_with_no_scoring_at_them(rehearse, lab):
    assert rehearse(SHINKA) == [1, 1]
    assert len(lab.events(e.InstanceStarted)) == 3


def test_a_shinka_example_is_scored_only_where_it_is_correct(rehearse):
    edits = ["echo GUESS=9 > initial.py", "echo GUESS=11 > initial.py"]
    assert rehearse(SHINKA, *edits) == [1, 9, None]


@pytest.mark.slow
def test_a_pytest_project_is_scored_by_how_many_of_its_own_tests_pass(rehearse):
    edits = ["rm tests/*.py; echo test_a=test_b=lambda:None > a_test.py", "echo oops > src/sums.py"]
    edits += ["echo double=lambda x:x+x > src/sums.py"]
    assert rehearse(PYTEST, *edits, sets=["setup=null"]) == [1, 1, 0, 3]  # pytest is here already


def test_init_says_what_it_took_the_folder_for(lab):
    for name, files, words in [
        ("a", PYTEST, "task.yaml for a pytest project. Check"),
        ("b", SHINKA, "task.yaml for a ShinkaEvolve example. Check"),
        ("c", {"main.c": ""}, "task.yaml. Fill in its goal"),
    ]:
        assert words in lab.cli("init", repository(lab.root / name, files))


def test_the_goal_and_time_out_come_from_the_example(tmp_path):
    task = written(tmp_path / "a", OPENEVOLVE | {"broken.yaml": "["})
    assert "\n\nGuess {it}: #1.\n```\n    code\n```" in task.goal
    assert (task.score.timeout, task.setup) == (90, None)
    assert written(tmp_path / "b", SHINKA).goal.endswith("Stay below\nten.")
    configured = SHINKA | {"shinka_small.yaml": "evo_config: {task_sys_msg: Aim high.}"}
    assert written(tmp_path / "c", configured).goal.endswith("Aim high.")


def test_known_imports_are_installed_and_others_are_only_named(tmp_path):
    files = {"initial.py": "import os, helper", "helper.py": "import sklearn.svm, rare, initial"}
    task = written(tmp_path, SHINKA | files)
    assert (task.setup.command, task.setup.cache) == ("python3 -m pip install scikit-learn", ())
    assert "also imports rare." in (tmp_path / "repo" / "task.yaml").read_text()


@pytest.mark.parametrize(
    ("files", "installed", "cache"),
    [
        ({}, "pytest", ()),
        ({"requirements-dev.txt": ""}, "pytest -r requirements-dev.txt", ("requirements-dev.txt",)),
        (
            {"pyproject.toml": "[build-system]\n[project.optional-dependencies]\ntest = []"},
            "-e '.[test]' pytest",
            ("pyproject.toml",),
        ),
        (
            {"pyproject.toml": 'project.dependencies=["a>=1"]\ndependency-groups.dev=["b", {}]'},
            "pytest b 'a>=1'",
            ("pyproject.toml",),
        ),
    ],
)
def test_a_pytest_project_installs_what_it_declares(tmp_path, files, installed, cache):
    setup = written(tmp_path, PYTEST | files).setup
    assert (setup.command, setup.cache) == (f"python3 -m pip install {installed}", cache)


def test_other_folders_get_the_starter_with_a_cached_setup(tmp_path):
    files = {"requirements.txt": "", "other/tests/test_a.py": "", "evaluate.py": ""}
    task = written(tmp_path, files)
    assert (task.score, task.setup.cache) == (None, ("requirements.txt",))
