"""The reference pages, made from the schema of a task and from the command line's own help."""

import inspect
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer.main

from orchestrator.cli import app
from orchestrator.task.json_schema import Schema, json_schema
from orchestrator.task.load.introspect import Shape, task_shape
from orchestrator.task.load.merge import SHORTHANDS
from orchestrator.task.load.problems import either

DOCS = Path(__file__).parent.parent / "docs"

_NOTICE = "<!-- `make reference` writes this page from {}. Edit that, not this. -->"
_REQUIRED = "**required**"
_KEYS_INTRO = """\
These are all the keys of a task file. [Task files](../task.md) explains how to write one, and how
to spell durations, counts and sizes. A dot stands for nesting, so `reset.every` is written
`reset: {every: 1h}` in the file, and `--set reset.every=1h` on the command line. The defaults are
those of the `memento` strategy; another [strategy](../strategies.md) changes some of them."""
_COMMANDS_INTRO = """\
These are all the commands of `orchestrate`, as `--help` describes them. A run of a comparison is
named `NAME/runs/ARM-1`. [Exit codes and JSON](../commands.md) has what a script needs."""

# The page that explains each section of a task, and each command.
_PAGES = {
    "task.md": "workspace check schema",
    "setup.md": "setup",
    "models.md": "model",
    "agents.md": "agent",
    "sandboxes.md": "sandbox",
    "runs.md": "budget reset note run resume stop steer",
    "strategies.md": "compact fork prompts strategies",
    "tools.md": "mcp",
    "lessons.md": "lessons",
    "signals.md": "judge diagnose",
    "scoring.md": "score done",
    "disk.md": "snapshots clean",
    "scheduling.md": "schedule",
    "comparing.md": "compare",
    "init.md": "init",
    "doctor.md": "doctor",
    "terminal.md": "pause shell status watch logs",
    "report.md": "report",
    "serve.md": "serve",
    "export.md": "export",
}


def generated_files() -> dict[Path, str]:
    schema = json_schema()
    keys = ["# Task keys", _NOTICE.format("orchestrator/task"), _KEYS_INTRO]
    keys += _section((), task_shape(), schema, {})
    commands = ["# Commands", _NOTICE.format("orchestrator/cli"), _COMMANDS_INTRO]
    commands += _commands(typer.main.get_command(app), ())
    return {
        DOCS / "task.schema.json": json.dumps(schema, indent=2) + "\n",
        DOCS / "reference/keys.md": "\n\n".join(keys) + "\n",
        DOCS / "reference/commands.md": "\n\n".join(commands) + "\n",
    }


def _section(
    path: tuple[str, ...], shape: Shape, schema: Schema, listed: dict[type, str]
) -> Iterator[str]:
    """The paragraphs on one map of keys, then on those inside it. `listed` prevents repeats."""
    name = ".".join(path)
    yield f"{'#' * max(2, len(path) + 1)} {f'`{name}`' if path else 'Top level'}"
    if path:
        yield " ".join(filter(None, [schema["description"], *_remarks(path, shape)]))
    if shape.item:
        shape, schema = shape.item, schema["items"]
    elif shape.entry:
        shape, schema = shape.entry, schema["additionalProperties"]
    section = next(child.declared[0] for child in shape.keys.values() if child.declared)
    if same := next((key for known, key in listed.items() if issubclass(known, section)), None):
        yield f"It takes these keys of {_link(same)}: {', '.join(f'`{k}`' for k in shape.keys)}."
        return
    listed[section] = name
    properties = schema["properties"]
    rows = (_key_row((*path, key), child, properties[key]) for key, child in shape.keys.items())
    yield _table(("key", "default", "meaning"), sorted(rows, key=lambda row: row[1] != _REQUIRED))
    for key, child in shape.keys.items():
        if _has_keys(child):
            yield from _section((*path, key), child, properties[key], listed)


def _has_keys(shape: Shape) -> bool:
    return bool((shape.item or shape.entry or shape).keys)


def _remarks(path: tuple[str, ...], shape: Shape) -> Iterator[str]:
    if path in SHORTHANDS:
        yield f"`{path[-1]}: X` is short for `{path[-1]}: {{{SHORTHANDS[path]}: X}}`."
    if shape.item:
        yield "It is a list, and each item is a name or a map."
    if shape.entry:
        yield "It is a map from a name of your choice to these keys."
    if len(path) == 1:
        yield from _see_also(path[0])


def _key_row(path: tuple[str, ...], shape: Shape, schema: Schema) -> tuple[str, str, str]:
    name = ".".join(path)
    meaning = schema["description"]
    choices = [f"`{choice}`" for choice in (shape.item or shape).choices]
    if not _has_keys(shape) and not all(choice in meaning for choice in choices):
        meaning += f" {'Each item is' if shape.item else 'Write'} {either(choices)}."
    default = ""
    if "default" in schema:
        default = f"`{json.dumps(schema['default'])}`".replace('"', "")
    elif shape.declared and "Default:" not in meaning:
        section, field = shape.declared
        default = _REQUIRED if section.model_fields[field].is_required() else ""
    return _link(name) if _has_keys(shape) else f"`{name}`", default, meaning


def _commands(group: Any, path: tuple[str, ...]) -> Iterator[str]:
    names = {name: " ".join((*path, name)) for name in group.commands}
    summaries = ((_link(names[name]), each.short_help) for name, each in group.commands.items())
    yield _table(("command", "what it does"), summaries)
    for name, command in group.commands.items():
        yield f"{'#' * (len(path) + 2)} `{names[name]}`"
        yield _escaped(inspect.cleandoc(command.help))
        yield from () if path else _see_also(name)
        if hasattr(command, "commands"):
            yield from _commands(command, (*path, name))
            continue
        arguments = [_usage(each) for each in command.params if _is_argument(each)]
        options = ["[OPTIONS]"] * (len(arguments) < len(command.params))
        yield f"```text\n{' '.join(['orchestrate', names[name], *options, *arguments])}\n```"
        if command.params:
            yield _table(("argument", "meaning"), map(_parameter_row, command.params))


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _usage(argument: Any) -> str:
    word = argument.metavar + "..." * (argument.nargs == -1)
    return str(word if argument.required else f"[{word}]")


def _parameter_row(parameter: Any) -> tuple[str, str]:
    meaning = _escaped(parameter.help)
    if _is_argument(parameter):
        return f"`{parameter.metavar}`", meaning
    written = ", ".join(parameter.opts)
    if not parameter.is_flag:
        written += f" {parameter.metavar}"
        if parameter.default is not None and parameter.show_default:
            meaning += f" Default: {parameter.default}."
    return f"`{written}`", meaning


def _escaped(text: str) -> str:
    """Help is plain text, in which Markdown would take an asterisk for emphasis."""
    return text.replace("*", r"\*")


def _see_also(name: str) -> Iterator[str]:
    for page, names in _PAGES.items():
        if name in names.split():
            title = (DOCS / page).read_text("utf-8").partition("\n")[0].removeprefix("# ")
            yield f"See [{title}](../{page})."


def _link(heading: str) -> str:
    return f"[`{heading}`](#{heading.replace('.', '').replace(' ', '-')})"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [head, ("---",) * len(head), *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in lines)
