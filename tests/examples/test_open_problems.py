"""The five open problems: their grader against plain arithmetic, and the documented command."""

import json
import os
import random
import re
import runpy
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.examples.test_graders import EXAMPLES

OPEN = EXAMPLES / "open"
SCRIPT = OPEN / "grader" / "grade.py"
GRADER = runpy.run_path(str(SCRIPT))
PROBLEMS = GRADER["PROBLEMS"]


def grade(problem, folder):
    command = [sys.executable, "-I", SCRIPT, problem]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("problem", "score"),
    [
        ("min-overlap", 0.5),
        ("first-autocorrelation", 2),
        ("second-autocorrelation", 2 / 3),
        ("flat-polynomial", 70 / 71**0.5),
        ("heilbronn", 2 / 20**3),
    ],
)
def test_each_starts_from_a_score_that_is_known_in_closed_form(problem, score):
    assert float(grade(problem, OPEN / problem / "workspace").stdout) == pytest.approx(score)


@pytest.mark.parametrize("seed", range(3))
def test_step_functions_score_as_numerical_integration_says(seed):
    f = np.random.default_rng(seed).random(30)
    f[::7] = 0
    fine = np.repeat(f, 200)
    width = 0.5 / len(fine)
    g = np.convolve(fine, fine) * width
    first = g.max() / (fine.sum() * width) ** 2
    second = (g**2).sum() / (g.sum() * g.max())
    assert PROBLEMS["first-autocorrelation"](f.tolist()) == pytest.approx(first)
    assert PROBLEMS["second-autocorrelation"](f.tolist()) == pytest.approx(second, rel=1e-4)

    h = np.concatenate([f, 1 - f[::-1]])
    overlap = np.correlate(h, 1 - h, "full").max() * 2 / len(h)
    assert PROBLEMS["min-overlap"](h.tolist()) == pytest.approx(overlap, abs=1e-11)


@pytest.mark.parametrize("height", [0.5 - 9e-7, 0.5 + 9e-7])
def test_the_tolerance_on_the_mean_buys_no_overlap(height):
    assert PROBLEMS["min-overlap"]([height] * 4) == 0.5


def test_a_published_flat_polynomial_gets_its_published_score():
    # The first 70 bits of a published 71-bit radar code, which once led EinsteinArena.
    signs = [float(2 * int(bit) - 1) for bit in f"{0x12493BE76A5EE2A3F1:071b}"[:70]]
    assert PROBLEMS["flat-polynomial"](signs) == pytest.approx(1.28093205, abs=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_no_point_of_the_circle_is_above_the_flat_polynomials_score(seed):
    signs = random.Random(seed).choices([-1.0, 1.0], k=70)
    on_a_grid = np.abs(np.fft.rfft(signs, 1 << 18)).max() / 71**0.5
    assert -1e-10 <= PROBLEMS["flat-polynomial"](signs) - on_a_grid < 1e-6


@pytest.mark.parametrize(
    ("problem", "answer", "complaint"),
    [
        ("min-overlap", "[0.4, 0.4]", "mean of 0.5"),
        ("min-overlap", "[1.5, -0.5]", "from 0 to 1"),
        ("first-autocorrelation", "[1, -1e-9]", "negative"),
        ("first-autocorrelation", "[0, 0]", "positive"),
        ("first-autocorrelation", "[1, NaN]", "finite"),
        ("first-autocorrelation", "[1, true]", "finite"),
        ("first-autocorrelation", "[]", "1 to 100,000"),
        ("second-autocorrelation", json.dumps([1] * 100_001), "1 to 100,000"),
        ("second-autocorrelation", "[1]" + " " * 4_000_000, "4,000,000 bytes"),
        ("second-autocorrelation", "[" * 100_000, "cannot read"),
        ("flat-polynomial", json.dumps([1] * 69), "exactly 70"),
        ("flat-polynomial", json.dumps([1] * 69 + [0]), "1 or -1"),
        ("heilbronn", json.dumps([[0, 0]] * 10), "exactly 11"),
        ("heilbronn", json.dumps([[0, 0]] * 10 + [[1, 1e-300]]), "point 10 is outside"),
        ("heilbronn", json.dumps([[0, 0]] * 10 + [[0]]), "point 10 must be"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_answer_is_refused_with_the_reason(tmp_path, problem, answer, complaint):
    (tmp_path / "answer.json").write_text(answer)
    result = grade(problem, tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_a_pipe_in_the_answers_place_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "answer.json")
    assert "must be a file" in grade("heilbronn", tmp_path).stderr


def documented_command():
    (line,) = re.findall(r"(?m)^orchestrate (.*)", (OPEN / "README.md").read_text())
    command, pattern, *flags = shlex.split(line)
    return [command, *sorted(EXAMPLES.parent.glob(pattern)), *flags]


@pytest.mark.slow
def test_the_documented_command_shows_its_price_and_rehearses_with_a_gain_in_every_run(lab):
    command = [*documented_command(), "--set", "sandbox.kind=bubblewrap"]
    assert "$250" in lab.cli(*command, "--dry-run")
    lab.cli(*command, "--rehearse", "--repeats", 1, "--jobs", 2)
    results = json.loads((lab.runs / "forgetting" / "results.json").read_text())
    assert len(results["runs"]) == 2 * len(PROBLEMS)
    assert [run["run"] for run in results["runs"] if run["best"] == run["baseline"]] == []
