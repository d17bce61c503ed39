"""Files as people save and type them: each is read rightly, or refused with its line and cause."""

import re

import pytest

from tests.task.samples import FULL, NO_GOAL, SMALLEST

SCORE = "score:\n  command: c\n  direction: min\n"
# The goal's own indentation is part of its text, so it is left out where indents are changed.
INDENT = r"(?m)^    (?=temp)|^  "

SAVED = {
    "bom": FULL.encode("utf-8-sig"),
    "two boms": ("\ufeff" + FULL).encode("utf-8-sig"),
    "crlf": FULL.replace("\n", "\r\n"),
    "cr": FULL.replace("\n", "\r"),
    "ctrl-z": FULL + "\x1a",
    **{
        f"{encoding}{' with a mark' * len(mark)}": (mark + FULL).encode(encoding)
        for encoding in ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
        for mark in ["\ufeff", ""]
    },
    "tab indents": re.sub(INDENT, lambda m: "\t" * (len(m[0]) // 2), FULL),
    "tabs after colons": re.sub(r"(?m)^( *[a-z]+): ", "\\1:\t", FULL),
    "trailing tabs": FULL.replace("8g\n", "8g\t\n").replace("reset:\n", "reset:\t\n\t\n"),
    "non-breaking indents": re.sub(INDENT, lambda m: "\xa0" * len(m[0]), FULL),
    "non-breaking spaces": FULL.replace(": python bench", ":\xa0python\xa0bench"),
    "zero-width space": FULL.replace("memory", "\u200bmemory"),
    "curly quotes": FULL.replace("qwen3", "\u201cqwen3\u201d").replace("8g", "\u20188g\u2019"),
    "fence": f"\n```yaml\n{FULL}```\n",
    "unclosed fence": f"```yaml\n{FULL}",
    "document markers": f"%YAML 1.2\n---\n{FULL}...\n",
    "trailing marker": f"---\n{FULL}---\n",
    "all indented": re.sub(r"(?m)^", "    ", FULL),
    "unit words": FULL.replace("90m", "1.5 Hours").replace("8g", "8 GiB").replace("$40", "40 USD"),
    "keyword spellings": FULL.replace("minimize", "MIN").replace("false", "No"),
    "one item for a list": FULL.replace("[kernel.py]", "kernel.py"),
    "quoted quantities": FULL.replace("90m", '"90m"').replace("false", "'false'"),
}


def test_a_clean_file_is_read_rightly(load):
    task = load(FULL)
    assert task.goal == (
        "Make the café's kernel fast.\n\nSteps:\n  - keep {{ braces }}, ${VAR} and #12"
    )
    assert task.rules == ("Keep the signature of solve().", "Note: leave the tests alone")
    assert (task.model.name, task.model.extra) == ("qwen3", {"temperature": 0.5})
    assert (task.sandbox.memory, task.sandbox.network) == (8 * 2**30, False)
    assert (task.budget.time, task.budget.cost, task.reset.every) == (21_600, 40, 5400)
    assert (task.score.pattern, task.score.editable) == (r"CYCLES:\s*(\d+)", ("kernel.py",))


@pytest.mark.parametrize("variant", SAVED)
def test_a_file_saved_another_way_is_the_same_task(load, variant):
    assert SAVED[variant] not in (FULL, FULL.encode())
    assert load(SAVED[variant]) == load(FULL)


@pytest.mark.parametrize(
    ("written", "goal"),
    [
        ("Use {{ x }}, {% y %} and $HOME", "Use {{ x }}, {% y %} and $HOME"),
        ("'{{ x }} first'", "{{ x }} first"),
        ("no", "no"),
        ("1.10", "1.10"),
        ("'null'", "null"),
        ("Port it to C#", "Port it to C#"),
        ("Fix it # soon", "Fix it"),
        ("Fix it  # 3 hours", "Fix it"),
        ("\u201cA\u201d beats \u201cB\u201d", "\u201cA\u201d beats \u201cB\u201d"),
        ("|\n  all:\n  \tcc\xa0x.c", "all:\n\tcc\xa0x.c"),
        ("|\n  ```\n  ---\n  ```", "```\n---\n```"),
        ("one\n  two", "one two"),
        ("a\u2028b", "a\u2028b"),
        ('"\\ud83d\\ude80"', "\U0001f680"),
    ],
)
def test_a_goal_stays_the_text_that_was_typed(load, written, goal):
    assert load(f"{NO_GOAL}goal: {written}\n").goal == goal


def test_yaml_does_not_guess_types(load):
    task = load(SMALLEST + "sandbox: {env: {AT: 07:00, NO: no, V: 3.10, MODE: 0755}}")
    assert task.sandbox.env == {"AT": "07:00", "NO": "no", "V": "3.10", "MODE": "0755"}


def test_a_number_between_braces_keeps_its_commas(load):
    task = load(SMALLEST + "reset: {tokens: 1,200,000, steps: 5}\nsandbox: {gpus: 0,1}")
    assert (task.reset.tokens, task.reset.steps, task.sandbox.gpus) == (1_200_000, 5, ("0", "1"))


def test_anchors_and_merge_keys_share_values(load):
    task = load(
        SMALLEST + "done: &check {command: a, timeout: &t 1m, protect: [tests]}\n"
        "score:\n  command: b\n  <<: [{timeout: 2m}, *check]\n  direction: max\n"
        "reset: {grace: *t}"
    )
    assert (task.score.command, task.score.timeout, task.score.protect) == ("b", 120, ("tests",))
    assert task.reset.grace == 60


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("{{ name }} must pass", "starts with a bracket"),
        ("{{name}}", "starts with a bracket"),
        ("[WIP] speed up", "if it is text"),
        ('"Fast" is the aim', "if it is text"),
        ("`solve` is slow", "if it is text"),
        ("Fix this: the parser", "a colon inside"),
        ("Fix bug #12 today", "'#12 today' reads as a comment"),
        ("Fix the #define", "reads as a comment"),
        ("Cut the # of calls", "reads as a comment"),
        ("**Fast** code", "reads as an alias"),
        ("&mut is not allowed", "reads as an anchor"),
        ("! grep -q TODO", "reads as a YAML tag"),
        ('"a\\0b"', "U+0000"),
        ('"\\ud800"', "U+D800"),
    ],
)
def test_a_goal_that_yaml_would_garble_is_to_be_quoted(refusal, written, cause):
    message = refusal(f"{NO_GOAL}goal: {written}\n")
    assert message.startswith("task.yaml:3: goal: ")
    assert cause in message
    assert "'single quotes'" in message


@pytest.mark.parametrize(
    ("added", "line", "cause"),
    [
        ("name: a\n\nname: b", 6, "name: this is also set on line 4"),
        ("rules:\n  - a\n  - Note: b", 6, "rules item 2: a colon"),
        ("rules:\n  - See PR #7", 5, "rules item 1: '#7' reads as a comment"),
        ("rules:\n  - #7 stays", 4, "rules item 1: this item is empty"),
        ("rules:\n  - a\n    - b", 5, "joins this one"),
        ("rules:\n  \u2022 a\n  \u2022 b", 5, "a plain dash and a space"),
        ("rules: [\u201ca, b\u201d]", 4, "curly quotes"),
        (SCORE + '  pattern: "(\\d+)"', 7, "regular expression or a path in 'single quotes'"),
        (SCORE + '  pattern: "\\bT=(.*)"', 7, "U+0008"),
        (SCORE + "  pattern: Run #(.*)", 7, "reads as a comment"),
        (SCORE + "  protect: [*.py]", 7, "reads as an alias"),
        (SCORE + "  protect: a.py, b.py", 7, "write [a.py, b.py]"),
        (SCORE + "  protect:\n    -tests", 8, "a plain dash and a space"),
        ("done: [ -f out.txt ]", 4, "make it a list"),
        ("done: {command: echo a, b}", 4, "'b' stands between braces"),
        ("done:\n  command:./ok", 5, "needs a space"),
        ("reset: {every:1h}", 4, "needs a space"),
        ("reset: {every: 1,5h}", 4, "the comma in 1,5h is ambiguous"),
        ("reset: {every: 1h\nname: a", 4, "not closed"),
        ("reset:\n  every: 1h\n\tsteps: 1", 6, "tabs and spaces are mixed"),
        ("sandbox:\n  env:\n\t\t\tA: b", 6, "tabs and spaces are mixed"),
        ("reset:\n    every: 1h\n  steps: 1", 6, "does not line up"),
        ("reset:\n  every: 1h\n    steps: 1", 6, "line it up"),
        ("reset: {<<: text}", 4, "only maps can be merged"),
        ("name: 'a\nrules: b", 4, "never closed"),
        ("stray words\nname: a", 4, "not `key: value`"),
        ("---\nname: a", 4, "a second document"),
        ("name: a\0", 4, "U+0000"),
        ('name: "\\UFFFFFFFF"', 4, "is not valid"),
    ],
)
def test_what_would_be_misread_is_refused_at_its_line(refusal, added, line, cause):
    message = refusal(SMALLEST + added)
    assert message.startswith(f"task.yaml:{line}: ")
    assert cause in message


def test_an_old_encoding_is_refused_rather_than_guessed(refusal):
    message = refusal(FULL.replace("\n", "\r\n").encode("cp1252"))
    assert message.startswith("task.yaml:3: byte 0xE9")
    assert message.endswith("Save it as UTF-8")


def test_a_bad_byte_after_a_byte_order_mark_is_named(refusal):
    message = refusal(b"\xef\xbb\xbf" + FULL.encode("cp1252"))
    assert message.startswith("task.yaml:3: byte 0xE9 is not UTF-8 text")


def test_lines_keep_their_numbers_inside_a_fence(refusal):
    assert refusal(f"```yaml\r\n{SMALLEST}evry: 1h\r\n```").startswith("task.yaml:5: evry")


def test_text_outside_a_fence_is_not_dropped_silently(refusal):
    assert refusal(f"```\n{SMALLEST}```\nrules: a").startswith("task.yaml:6: this is outside")


@pytest.mark.parametrize("text", ["Just a sentence.", "- goal: a", "goal = 'a'"])
def test_another_kind_of_file_is_not_a_task(refusal, text):
    assert refusal(text).startswith("task.yaml:1: this is not a task")
