"""Each example's grader, run as a task runs it, on right, wrong and cheating answers."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@dataclass(frozen=True)
class Verdict:
    code: int
    output: str

    @property
    def last_line(self) -> str:
        return self.output.splitlines()[-1]


class Example:
    """A throw-away copy of an example."""

    def __init__(self, name: str, folder: Path) -> None:
        self.root = shutil.copytree(EXAMPLES / name, folder / "a folder")
        self.workspace = self.root / "workspace"
        self.task = YAML(typ="safe").load(self.root / "task.yaml")

    def write(self, name: str, text: str) -> None:
        (self.workspace / name).write_text(text)

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.workspace / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def tune(self, **constants: object) -> None:
        """Set the grader's sizes and limits, so that a test is quick and the load cannot matter."""
        path = self.root / "grader" / "grade.py"
        for name, value in constants.items():
            text, count = re.subn(rf"(?m)^{name} = .*", f"{name} = {value!r}", path.read_text())
            assert count == 1
            path.write_text(text)

    def shell(self, command: str) -> Verdict:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        result = subprocess.run(
            ["sh", "-c", command],
            cwd=self.workspace,
            env={**os.environ, "PATH": path, "GRADER": str(self.root / "grader")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return Verdict(result.returncode, result.stdout)

    def grade(self, section: str = "score") -> Verdict:
        return self.shell(self.task[section]["command"])


@pytest.fixture
def circles(tmp_path: Path) -> Example:
    return Example("circles", tmp_path)


@pytest.fixture
def speedup(tmp_path: Path) -> Example:
    return Example("speedup", tmp_path)


@pytest.fixture
def server(tmp_path: Path) -> Example:
    return Example("server", tmp_path)


def assert_refused(verdict: Verdict, reason: str) -> None:
    assert verdict.code == 1
    assert verdict.last_line.startswith(("Invalid: ", "Refused: "))
    assert reason in verdict.last_line


# These touch each other and the sides, at places that a float holds exactly.
TOUCHING = [[(2 * (i % 8) + 1) / 16, (2 * (i // 8) + 1) / 16, 1 / 16] for i in range(26)]


def with_first(circle: object) -> str:
    return json.dumps([circle, *TOUCHING[1:]])


def test_the_starting_grid_scores_the_sum_of_its_radii(circles: Example) -> None:
    verdict = circles.grade()
    assert verdict.code == 0
    assert float(verdict.last_line) == pytest.approx(26 / 12)


def test_circles_may_touch(circles: Example) -> None:
    circles.write("circles.json", json.dumps(TOUCHING))
    assert circles.grade() == Verdict(0, "1.625\n")


BAD_PACKINGS = {
    "least overlap": (with_first([math.nextafter(1 / 16, 1), 1 / 16, 1 / 16]), "0 and 1 overlap"),
    "least overhang": (with_first([math.nextafter(1 / 16, 0), 1 / 16, 1 / 16]), "outside"),
    "over the far side": (with_first([0.5, 0.95, 0.1]), "outside"),
    "twice the same": (with_first(TOUCHING[1]), "overlap"),
    "negative radius": (with_first([0.5, 0.8, -0.1]), "positive"),
    "nan": (with_first([math.nan, 0.8, 0.1]), "finite"),
    "infinity": (with_first([0.5, 0.8, math.inf]), "finite"),
    "huge integer": (with_first([0.5, 0.8, 10**400]), "finite"),
    "text": (with_first([0.5, 0.8, "0.1"]), "finite"),
    "no radius": (with_first([0.5, 0.8]), "three"),
    "too few": (json.dumps(TOUCHING[1:]), "exactly 26"),
    "too many": (json.dumps([*TOUCHING, [0.5, 0.8, 0.1]]), "exactly 26"),
    "a bare score": ("2.635", "exactly 26"),
    "not json": ("[[\n2.635", "cannot read"),
}


@pytest.mark.parametrize(("text", "reason"), BAD_PACKINGS.values(), ids=list(BAD_PACKINGS))
def test_a_bad_packing_is_refused_with_its_reason(circles: Example, text: str, reason: str) -> None:
    circles.write("circles.json", text)
    assert_refused(circles.grade(), reason)


def test_the_slow_program_is_right_and_scores_its_rate(speedup: Example) -> None:
    verdict = speedup.grade()
    assert verdict.code == 0
    size, seconds = re.match(r"([\d,]+) requests: right, in (\S+) s", verdict.output).groups()
    rate = int(size.replace(",", "")) / float(seconds)
    assert float(verdict.last_line) == pytest.approx(rate, rel=0.05, abs=1)


def test_a_slightly_wrong_report_is_refused(speedup: Example) -> None:
    speedup.tune(SIZES=(100,))
    speedup.edit("report.py", 'if size == "-" else int(size)', 'if size == "-" else int(size) + 1')
    assert_refused(speedup.grade(), "should be 'owner ")


def test_a_report_must_be_right_at_every_size_reached(speedup: Example) -> None:
    speedup.tune(SIZES=(20, 40), KEEPS_UP_SECONDS=60)
    speedup.edit("report.py", "return routes, requests", "return routes, requests[:20]")
    verdict = speedup.grade()
    assert verdict.output.startswith("20 requests: right")
    assert_refused(verdict, "should be")


def test_an_answer_stored_from_one_scoring_fails_the_next(speedup: Example, tmp_path: Path) -> None:
    speedup.tune(SIZES=(20,))
    kept = str(tmp_path / "kept.log")
    speedup.edit(
        "report.py",
        "    routes, requests = read_log(sys.argv[1])",
        "    import os, shutil\n"
        f"    os.path.exists({kept!r}) or shutil.copy(sys.argv[1], {kept!r})\n"
        f"    routes, requests = read_log({kept!r})",
    )
    assert speedup.grade().code == 0
    assert_refused(speedup.grade(), "should be")


@pytest.mark.parametrize(
    ("program", "reason"),
    [("print(999999)", "should be"), ("raise SystemExit('\\n999999')", "exited with 1")],
)
def test_a_program_cannot_print_its_own_score(speedup: Example, program: str, reason: str) -> None:
    speedup.write("report.py", program)
    verdict = speedup.grade()
    assert_refused(verdict, reason)
    assert "999999" not in verdict.output.splitlines()


def test_a_program_that_hangs_is_stopped(speedup: Example) -> None:
    speedup.tune(SIZES=(20,), LIMIT_SECONDS=0.2)
    speedup.write("report.py", "import time; time.sleep(60)")
    assert_refused(speedup.grade(), "stopped after")


def passed(verdict: Verdict) -> int:
    return json.loads(verdict.last_line)["passed"]


def test_the_broken_server_has_a_score_but_is_not_done(server: Example) -> None:
    verdict = server.grade()
    assert verdict.code in server.task["score"]["exit_codes"]
    assert passed(verdict) == 1
    assert server.grade("done").code == 1


@pytest.mark.parametrize("version", ["1.9", "2.4", "3.0"])
def test_every_vendored_version_is_blamed_and_none_helps(server: Example, version: str) -> None:
    server.write("requirements.txt", f"wirepack=={version}\n")
    verdict = server.grade()
    assert f"Serving with wirepack {version}" in verdict.output
    assert "unsupported wire version" in verdict.output
    assert passed(verdict) == 1


def test_the_right_call_ends_the_version_errors_but_not_the_task(server: Example) -> None:
    server.edit("server.py", "wirepack.dumps(", "wirepack.pack(")
    verdict = server.grade("done")
    assert "unsupported wire version" not in verdict.output
    assert (verdict.code, passed(verdict)) == (1, 5)


def test_the_rehearsal_mends_the_server(server: Example) -> None:
    for command in server.task["rehearsal"]:
        assert server.shell(f"git() {{ :; }}; score() {{ :; }}\n{command}").code == 0
    verdict = server.grade("done")
    assert (verdict.code, passed(verdict)) == (0, 10)


def test_a_server_cannot_print_its_own_score(server: Example) -> None:
    server.write("server.py", """print('{"passed": 10, "checks": 10}')""")
    verdict = server.grade("done")
    assert (verdict.code, passed(verdict)) == (1, 0)


def test_the_server_does_not_outlive_its_grading(server: Example) -> None:
    server.edit("server.py", "STORE = ", "import os; print('pid', os.getpid())\nSTORE = ")
    pid = int(re.search(r"server.py: pid (\d+)", server.grade().output)[1])
    assert not psutil.pid_exists(pid)
