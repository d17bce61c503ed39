"""What is read from a scorer's output, alone and after a baseline."""

import json

import pytest

from orchestrator.sandbox.base import ExecResult
from orchestrator.supervisor.checks.parse_score.read import read_files, read_score, read_text
from orchestrator.task.sections.checks import Score

ANY_NUMBER = r"([\d.]+)"
CYCLES = r"CYCLES:\s*(\d+)"
LOSS = r"loss: ([\d.]+)"
PYTHON_WARNING = "/lib/x.py:12: DeprecationWarning: use y, which takes 3 arguments\n  x = 5\n"


def score(**keys):
    return Score(command="x", direction="min", **keys)


def value_of(output, after=None, **keys):
    source = None if after is None else read_text(after, score(**keys)).source
    assert after is None or source
    reading = read_text(output, score(**keys), source)
    assert (reading.value is None) == bool(reading.error)
    return reading.value


@pytest.mark.parametrize(
    ("pattern", "output", "value"),
    [
        (CYCLES, "CYCLES: 1,480", 1480),
        (CYCLES, "CYCLES: 1,480,000, all correct", 1_480_000),
        (CYCLES, "CYCLES: 1_480", 1480),
        (CYCLES, "CYCLES: 1\N{NARROW NO-BREAK SPACE}480", 1480),
        (CYCLES, "CYCLES: 14.8", 14.8),
        (CYCLES, "CYCLES: 1e+06", 1e6),
        (CYCLES, "CYCLES: 900.", 900),
        (CYCLES, "CYCLES: 900, 12 stalls", 900),
        (r"CYCLES: (\d+),", "CYCLES: 1,480, correct", 1480),
        (r"CYCLES: (\d+).*correct", "CYCLES: 1,480 and correct", 1480),
        (r"(\d+) cycles", "1,480 cycles", 1480),
        (r".*(\d+) cycles", "took 1480 cycles", 1480),
        (LOSS, "loss: 9.5e-05", 9.5e-05),
        (r"loss: ([\d.e]+)", "loss: 9.5e-05", 9.5e-05),
        (ANY_NUMBER, "loss: 9.5e-05", 9.5e-05),
        (ANY_NUMBER, "reward: -0.5", -0.5),
        (ANY_NUMBER, "reward: \N{MINUS SIGN}0.5", -0.5),
        (r"took (\S+)", "took 12ms", 12),
        (r"acc (\S+)", "acc 92.3%, done", 92.3),
        (r"([\d.]+)s$", "real\t0m2.500s", 2.5),
        (r"([\d.]+)s$", "real\t1m2.500s", 62.5),
        (r"took ([\d.]+)", "took 1m2.5s", 62.5),
        # The pattern takes a part on purpose.
        (r"(\d+)\.\d+", "12.75", 12),
        (r"loss: -([\d.]+)", "loss: -0.5", 0.5),
        (r"(\d+)/\d+ passed", "7/10 passed", 7),
        (r"passed (\d+)", "passed 7/10", 7),
        (r"^(\d+),", "900,123,ok", 900),
        (r"^(\d+),\d+", "900,123", 900),
        (r"RESULT,(\d+)", "RESULT,900,123", 900),
        (r",(\d+)$", "run,12,345", 345),
        (r"(\d+)$", "run,12,345", 345),
        (r"^([\d.]+)", "0.25,0.75", 0.25),
        (r"(\d+)", "level-5", 5),
        (r"time\.+(\d+)", "time....35", 35),
        (r"(\d+) ms", "time....35 ms", 35),
        (r"([\d.]+)elapsed", "0:02.50elapsed", 2.5),
        (r"\d+", "it is 42", 42),
        # It is not clear where the number ends.
        (LOSS, "loss: 0,53", None),
        (ANY_NUMBER, "loss: 0,53", None),
        (CYCLES, "CYCLES: 1.480.000", None),
        (CYCLES, "CYCLES: 1,48,000", None),
        (CYCLES, "CYCLES: 1,480,ok", None),
        (r"([\d.]+)elapsed", "1:02.50elapsed", None),
        (r"elapsed ([\d.]+)", "elapsed 1:02.50", None),
        (r"\((\d+)", "(5,100)", None),
        (r"x(\d+)?", "x", None),
        (CYCLES, "CYCLES: 1e999", None),
        (CYCLES, "CYCLES: " + "9" * 500, None),
        # A later value replaces the one that matches.
        (LOSS, "loss: 0.5\nloss: nan", None),
        (LOSS, "step 1 loss: 0.5\nstep 2 loss: -inf\nbye", None),
        (LOSS, "loss: 0.5\nloss: -0.1", None),
        (LOSS, "loss: 0.5\nloss: None", None),
        (r"loss: (\d+\.\d+)", "loss: 0.5\nloss: 1e-05", None),
        (r"([\d.]+) ms", "5 ms\nNaN ms", None),
        (ANY_NUMBER, "loss: 0.5\nloss: nan", None),
        (ANY_NUMBER, "step 100 loss nan", None),
        (LOSS, "loss: nan\nloss: 0.5", 0.5),
        (LOSS, "loss: 0.5\ngrad: nan, error: none, lr: 1e-05", 0.5),
        (r"^\w+: (\d+)", "score: 5\nstatus: failed", 5),
        (r"score (\d+)", "score 5\nscore error bars are wide", 5),
        (r"Result: (\d+)", "Result: 5\nResult: PASS", 5),
    ],
)
def test_a_pattern_reads_the_whole_of_the_last_number(pattern, output, value):
    assert value_of(output, pattern=pattern) == value


@pytest.mark.parametrize(
    ("pattern", "baseline", "output", "value"),
    [
        (CYCLES, "CYCLES: 900", "CYCLES: 1,480", 1480),
        (ANY_NUMBER, "1.012 s", "812.3 ms", 0.8123),
        (ANY_NUMBER, "812.3ms", "1.5 seconds", 1500),
        (ANY_NUMBER, "2 ms/op", "900 \N{MICRO SIGN}s/op", 0.9),
        (ANY_NUMBER, "900 GFLOPS", "1.2 TFLOPS", 1200),
        (ANY_NUMBER, "512 MiB", "1 GiB", 1024),
        (ANY_NUMBER, "900", "1.2k", 1200),
        (ANY_NUMBER, "900 MB", "1.2 GB", None),
        (ANY_NUMBER, "2.5it/s", "1.5s/it", None),
        (ANY_NUMBER, "0.93", "95%", None),
        (ANY_NUMBER, "1.012 s", "3 warnings", None),
        (ANY_NUMBER, "loss: 0.5", "loss: 0.4\nelapsed: 0.1", 0.4),
        (ANY_NUMBER, "loss: 0.5", "loss: 9.5e-05", 9.5e-05),
        (ANY_NUMBER, "loss: 0.5", "diverged at step 3", None),
        (LOSS, "train_loss: 0.3\nval_loss: 0.5", "train_loss: 0.1", None),
        (LOSS, "loss: 0.5", "loss: 0.4\naux_loss: 0.1", 0.4),
        # The text around the number may change.
        (CYCLES, "[10:01] a1f3 CYCLES: 900 slow", "[10:07] beef CYCLES: 700 better", 700),
        (r"(\d+) cycles", "naive: 900 cycles", "unrolled: 700 cycles", 700),
        (r"(?:PASS|FAIL): (\d+)", "FAIL: 3", "PASS: 57", 57),
        (r"\w+: (\d+)", "naive: 3", "tiled: 57", 57),
        (r"(\d+)", "Sorry, only 1 test", "Well done, 12 tests", 12),
        (r"(\d+)", "run 1, score: 3", "try 2, new score: 5", 5),
        (r"(\d+)", "fold1: 3", "fold2: 5", 5),
        (r"mark (\d+)", "mark 80 B", "mark 95 A", 95),
    ],
)
def test_a_pattern_reads_from_the_place_and_in_the_unit_of_the_baseline(
    pattern, baseline, output, value
):
    assert value_of(output, after=baseline, pattern=pattern) == value


@pytest.mark.parametrize(
    ("output", "metric", "value"),
    [
        ("92.3%", None, 92.3),
        ("12ms", None, 12),
        ("Training...\naccuracy: 0.93", None, 0.93),
        ("Epoch 1 accuracy = 0.5\nEpoch 2 accuracy = 93%\nSaved the model", None, 93),
        ("seed: 7\nScore: 0.5\ntime: 3s", None, 0.5),
        ("accuracy: 0.93\ntime: 3s", None, None),
        ("0.93\ntime: 3s", None, None),
        ('{"loss": 1}\ntime: 3s', None, None),
        ("Train accuracy: 0.99\nTest accuracy: 0.93\ntime: 3s", "test accuracy", 0.93),
        ("log\n" + json.dumps({"score": 3, "why": "a } b", "n": [1]}, indent=2), None, 3),
        ("{'loss': 0.25, 'ok': True, 'shape': (1, 2)}", None, 0.25),
        ("{'a': np.float64(0.25),\n 'b': nan, 'c': np.True_}", "a", 0.25),
        ("{'a': tensor(0.25, device='cuda:0')}", "a", 0.25),
        ("Results: {'loss': 0.25}", None, 0.25),
        ('{"combined_score": 0.7, "runs_successfully": 1.0}', None, 0.7),
        ('{"combined_score": 0.7, "score": 2}', None, 2),
        ('{"eval": {"rmse": 0.3, "mae": 0.2}}', "eval.rmse", 0.3),
        ('{"eval": {"rmse": 0.3}}', None, 0.3),
        ('{"eval.rmse": 0.1, "eval": {"rmse": 0.3}}', "eval.rmse", 0.1),
        ('{"results": [{"mean": 0.4}]}', "results.0.mean", 0.4),
        ('{"accuracy": "92.3%"}', None, 92.3),
        ('{"t": 3, "python": "3.12", "warning": "slow"}', None, 3),
        ('{"error": 0.03}', None, 0.03),
        ("42\n" + PYTHON_WARNING, None, 42),
        ("accuracy: 0.93\n" + PYTHON_WARNING, None, 0.93),
        ('{"t": 3}\nWARNING: failed to close 2 files', None, 3),
        ('{"t": 3}\n{"level": "warning", "msg": "2 leaks"}', None, 3),
        ("accuracy: 0.93\nwarning: 3", None, 0.93),
        # Nothing from before a failure is the result.
        ("0.5\nnan", None, None),
        ("7\nsomething else", None, None),
        ("loss: 0.5\nloss: nan", None, None),
        ("loss: 0.5\nloss: unknown", None, None),
        ("loss: 0.5\nstep: 2, loss: 0.9", "loss", None),
        ("loss: 0.5\nWarning: the loss is NaN, stopping", None, None),
        ("loss: 0.5\nTraceback (most recent call last):\nKeyError: 'x'", None, None),
        ("loss: 0.5\nKeyError: 3", "loss", None),
        ("{'loss': 0.5}\n{'loss': nan}", None, None),
        ("{'loss': 0.5}\n{'loss': <object>}", None, None),
        ('{"loss": 0.5}\n{"loss": 0.', None, None),
        ('{"loss": 0.5}\n{"step": 3}', "loss", None),
        ('{\n "a": {"loss": 0.5}', None, None),
        ('[\n {"loss": 0.5}\n]', None, None),
        ('{"error": "diverged", "elapsed": 0.1}', None, None),
        ('{"combined_score": "n/a", "elapsed": 0.1}', None, None),
        ('{"score": "A", "points": 8}', None, 8),
        ('{"score": null, "elapsed": 0.1}', None, None),
        ('{"reward": 1}\nreward.txt:\n', None, None),
        ("score: 1\nreward.txt:\nunknown", None, None),
    ],
)
def test_scorers_are_taken_as_they_are(output, metric, value):
    assert value_of(output, metric=metric) == value


@pytest.mark.parametrize(
    ("baseline", "output", "value"),
    [
        ('{"loss": 100}', '{"error": "diverged", "elapsed": 0.1}', None),
        ('{"loss": 100}', '{"elapsed": 0.1}', None),
        ('{"loss": 100}', "0.1", None),
        ('{"loss": 100}', '{"loss": "3 errors"}', None),
        ('{"loss": 100}', '{"loss": 50, "elapsed": 0.1, "score": 3}', 50),
        ('{"t": "1.012 s"}', '{"t": "812.3 ms"}', 0.8123),
        ("1.012 s", "812.3 ms", 0.8123),
        ("accuracy: 0.93", "elapsed: 0.1", None),
        ("accuracy: 0.93", "accuracy: 0.95\nelapsed: 0.1", 0.95),
        ("accuracy: 93%", "accuracy: 0.95", None),
        ("100", "elapsed: 0.1", None),
        ("100", '{"status": "stopped", "elapsed": 0.1}', None),
        ("0", '{"reward": 1, "speed": 5}', 1),
        ('{"reward": 0}', "1", 1),
    ],
)
def test_later_results_are_read_as_the_baseline_was(baseline, output, value):
    assert value_of(output, after=baseline) == value


@pytest.mark.parametrize(
    ("wanted", "found", "passes"),
    [
        ("<2", 1.9, True),
        ("<2", 2, False),
        ("<= 2", 2, True),
        (">-1e-3", 0, True),
        (">=0.9", 0.89, False),
        ("!=0", 3, True),
        ("==3", 3.0, True),
        ("!=0", float("nan"), False),
        ("<2", True, False),
        ("<2", None, False),
        ("<2s", "1500 ms", True),
        ("<2", "1.5 min", False),
        ("<2", "<2", True),
        ("<unk>", "<unk>", True),
        ("ok", "ok", True),
        ("2", 2, False),
        (0, False, False),
        ({"a": 1}, {"a": 1}, True),
    ],
)
def test_require_compares_numbers_and_matches_anything_else(wanted, found, passes):
    output = json.dumps({"score": 1, "eval": {"x": found}})
    assert value_of(output, require={"eval.x": wanted}) == (1 if passes else None)


@pytest.mark.parametrize(
    ("files", "value"),
    [
        ([b'{"combined_score": 2.6, "n": 26}', b'{"correct": true, "error": null}'], 2.6),
        ([b'{"combined_score": 2.6}', b'{"correct": false}'], None),
        ([b'{"score": 1, "correct": true}', b'{"score": 2}'], None),
        ([b'{"score": 1, "correct": false}', b'{"correct": true}'], None),
        (['{"score": 1, "correct": true}'.encode("utf-16")], 1),
        ([b'{"score": 1, "correct": true}', b""], None),
        ([b"[" * 100_000], None),
    ],
)
def test_files_are_read_together(files, value):
    named = {f"{number}.json": content for number, content in enumerate(files)}
    assert read_files(named, score(require={"correct": True})).value == value


@pytest.mark.parametrize(
    ("baseline", "output", "keys"),
    [
        ('{"secret": 1}', '{"secret": "secret"}', {}),
        ('{"secret": 1}', '{"secret2": 1}', {}),
        ("", '{"secret": 1, "secret2": 2}', {}),
        ("", '{"secret": NaN}', {}),
        ("1 secret/s", "1 s/secret", {}),
        ("secret: 1", "secret2: 1", {"pattern": ANY_NUMBER}),
    ],
)
def test_an_error_never_quotes_the_output(baseline, output, keys):
    source = read_text(baseline, score(**keys)).source
    assert "secret" not in read_text(output, score(**keys), source).error


def test_the_source_shows_the_line_that_was_read():
    reading = read_text("warm-up 3 s\nmean: 1.012 s (n=5)\n", score(pattern=ANY_NUMBER))
    assert (reading.value, reading.source.text) == (5, "mean: 1.012 s (n=5)")


@pytest.mark.parametrize(
    "piece", ["1", "a", " ", "}\n", "{", '"', "a: 1\n", "1,", "1.", "[1", "'\\"]
)
@pytest.mark.parametrize("pattern", [None, LOSS])
def test_a_huge_odd_output_does_not_hang_the_reader(piece, pattern):
    for output in (f"loss: 1\nx{piece * 100_000}}}", f"loss: 1\n{piece * 100_000}!"):
        assert value_of(output, pattern=pattern) in (1, None)


@pytest.mark.parametrize("pattern", [None, CYCLES])
def test_only_whole_lines_at_the_end_of_a_long_output_are_read(pattern):
    def read(tail):
        outcome = ExecResult("exited", 0, b"CYCLES: 1480\nCYCLES: 14", 5000, tail, 1)
        return read_score(outcome, score(pattern=pattern))

    assert read(b"0 left\nCYCLES: 1200\n").value == 1200
    for tail in (b"0 left\ndone\n", b"CYCLES: 9\ndone\n"):
        assert read(tail).value is None
        assert "only its end was read" in read(tail).error


@pytest.mark.parametrize(
    ("output", "value"),
    [("correct: True\nscore: 5", 5), ("correct: False\nscore: 5", None), ("5", None)],
)
def test_a_required_value_must_be_printed_and_hold(output, value):
    assert value_of(output, require={"correct": True}) == value
