"""Types the tutorial's commands, with a script as the model, and compares what they print.

To see their whole output, as when the page must be brought up to date, run this with `-s`.
"""

import itertools
import os
import random
import re
import shlex
from pathlib import Path

import pytest

from tests.fakes import bash, say
from tests.harness import wants_note

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
# What depends on the machine: clock times, durations, token counts, what they cost, where programs
# are, the engine, and the last digits of a random search.
VARIES = re.compile(
    r"\d\d:\d\d:\d\d|\b(\d+m|(\d+m)?[\d.]+m?s)\b|\$0\.\d+|\b[\d.]+k\b|\b\d+,\d{3}\b|(?<= )/\S+"
    r"|\b2\.6\d{5,}|(?<=sandbox, on ).*"
)
NOTE = """\
## Strategies
- A 5x5 grid leaves gaps, and the 26th circle fits in one of them.

## Failures
- A radius of 0.05 in the gap overlaps its neighbours.

## Performance
- The grid cannot give much more than 2.54."""


def place_last_circle(radius):
    packing = f"[*fit(grid(5)), [0.2, 0.2, {radius}]]"
    return f"python3 -c 'from pack import *; save({packing})' && score 'radius {radius} in a gap'"


def scripted_model():
    """It takes no notice of its context, so no strategy can do better than another."""
    luck = random.Random(0)
    commands = itertools.chain(
        ["cat pack.py", place_last_circle(0.03), place_last_circle(0.05)],
        ["git log --oneline", place_last_circle(0.0414), "git commit -qam 'Use a 5x5 grid'"],
        itertools.chain.from_iterable(
            [place_last_circle(luck.randint(10, 41) / 1000), *["ls"] * 5] for _ in itertools.count()
        ),
    )

    def answer(seen):
        if "echo check-N" in seen.first:  # doctor's trial
            return say(seen.results[-1]) if seen.results else bash("echo check-15-$$")
        return say(NOTE) if wants_note(seen) else bash(next(commands))

    return answer


def commands_and_output():
    for block in re.findall(r"(?s)```console\n(.*?)```", PAGE.read_text()):
        for typed in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
            command, *shown = typed.splitlines()
            yield shlex.split(command), [line for line in shown if line.strip() not in ("", "...")]


def comparable(line):
    return VARIES.sub("_", line).split()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_tutorial_prints_what_it_shows(lab, debian_image):
    lab.serve(scripted_model())
    for (program, *arguments), shown in commands_and_output():
        if program == "cd":
            os.chdir(*arguments)
            lab.runs = Path("runs").resolve()
            continue
        assert program == "orchestrate"
        # Ten runs in containers would take most of the test's time, and print the same.
        env = {"ORCHESTRATE_SANDBOX": "host"} if arguments[0] == "compare" else {}
        output = lab.cli(*arguments, env=env)
        print("$", program, *arguments, f"\n{output}")
        printed = map(comparable, output.splitlines())
        for line in shown:  # in this order, since each search goes on from the last
            assert comparable(line) in printed, f"`{shlex.join(arguments)}` did not print: {line}"
    assert "radius 0.0414 in a gap" in Path("runs/first/report.html").read_text()
    assert "0.0414" in Path("winner/circles.json").read_text()
    assert Path("runs/circles-compare/report.html").exists()
