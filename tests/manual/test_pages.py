"""The manual agrees with the product."""

import ast
import re
import shlex
from pathlib import Path

import pytest
import typer.main

from docgen.reference import DOCS, generated_files
from orchestrator.cli import app

ROOT = DOCS.parent


def test_the_reference_is_current():
    stale = [file.name for file, text in generated_files().items() if file.read_text() != text]
    assert stale == [], "Run `make reference`."


def source_texts():
    """Every prompt, and every string in the source with … for each value that is put into it."""
    yield from (file.read_text() for file in (ROOT / "prompts").rglob("*.j2"))
    for file in (ROOT / "orchestrator").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.JoinedStr):
                parts = (x.value if isinstance(x, ast.Constant) else "…" for x in node.values)
                yield "".join(parts)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_every_message_under_troubleshooting_is_in_the_source():
    quoted = re.findall(r"(?m)^### (.*)", (DOCS / "troubleshooting.md").read_text())
    source = "\n".join(source_texts())
    assert quoted
    assert [message for message in quoted if message not in source] == []


def test_every_command_line_in_the_manual_names_real_commands_and_flags():
    pages = [*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("examples/**/README.md")]
    text = "\n".join(page.read_text() for page in pages).replace("\\\n", "")
    blocks = "\n".join(re.findall(r"(?ms)^```(?:sh|bash|console)\n(.*?)^```", text))
    lines = re.findall(r"(?m)^(?:\$ )?orchestrate (.*)", blocks)
    assert lines
    for line in lines:
        words = shlex.split(line.partition(" -- ")[0], comments=True)
        command = typer.main.get_command(app)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pytest.mark.slow
def test_the_guides_scorer_fails_the_cheats_and_scores_the_honest_change(lab):
    guide = (DOCS / "guides/scorer.md").read_text()
    for name, text in re.findall(r"(?s)```\w+\n# ([\w/]+\.\w+)[^\n]*\n(.*?)```", guide):
        Path(name).parent.mkdir(exist_ok=True)
        with open(name, "a") as file:
            file.write(text)
    said = lab.cli("run", "task.yaml", "--rehearse", "--set", "sandbox.kind=host")
    assert re.search(r'score: failed .*"print a score": Wrong answer', said)
    assert re.search(r'score: failed .*"replace the grader": Wrong answer', said)
    assert re.search(r'score: [\d.]+, "count each number"', said)
