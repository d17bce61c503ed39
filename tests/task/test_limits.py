import json

import pytest

from orchestrator.task.yaml import limits
from tests.task.samples import NO_GOAL, SMALLEST

# Without its limit, each of these would take minutes, or all the memory.
pytestmark = pytest.mark.timeout(30)


def test_a_file_may_reach_the_size_limit_but_not_pass_it(load, refusal):
    full = SMALLEST.ljust(limits.MAX_FILE_BYTES, "#")
    assert load(full).goal == "Go faster."
    assert "larger than the limit of 1024 KiB" in refusal(full + "#")


def test_the_largest_goal_file_still_fits_in_a_stored_task(load, refusal, folder):
    text = NO_GOAL + "goal_file: goal.md"
    largest = "é".encode() * (limits.MAX_GOAL_FILE_BYTES // 2)
    (folder / "goal.md").write_bytes(largest)
    task = load(text)
    assert load(json.dumps(task.dump())) == task
    (folder / "goal.md").write_bytes(largest + b"!")
    assert refusal(text).startswith("goal.md: this is larger than the limit of 256 KiB")


def test_deep_nesting_is_refused(refusal):
    assert "20 levels of nesting" in refusal(SMALLEST + "rules: " + "[" * 100_000)
    assert "20 levels of nesting" in refusal(SMALLEST, "model.extra=" + "{a: " * 5000)
    assert "write KEY=VALUE" in refusal(SMALLEST, "model.extra" + ".a" * 5000 + "=1")


def test_nesting_through_aliases_is_refused(refusal):
    chain = "".join(f"k{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))
    assert "20 levels of nesting" in refusal("k0: &a0 x\n" + chain)


def test_aliases_cannot_multiply_values(refusal):
    levels = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert "10,000 keys and values" in refusal("k0: &a0 x\n" + levels)


def test_aliases_cannot_multiply_text(refusal):
    text = f"{NO_GOAL}goal: &g {'x' * 100_000}\nrules: [{'*g, ' * 5000}]"
    assert "1,048,576 characters" in refusal(text)


def test_a_value_cannot_contain_itself(refusal):
    assert "no &a is complete above" in refusal(SMALLEST + "rules: &a [*a]")


def test_a_flood_of_problems_is_cut_short(refusal):
    heading, *lines = refusal("".join(f"key{n}: 1\n" for n in range(4000))).splitlines()
    assert (heading, len(lines)) == ("The task's first 20 problems:", 20)
