"""usage: python -m tests.released.surface   Adds what is new to surface.txt, for a release.

The surface is all that users' programs and stored runs can depend on, one name to a line.
What can be read off the code is listed here, and what shows only in use in observed.py.
"""

import dataclasses
import inspect
import os
import tempfile
from contextlib import closing
from pathlib import Path
from typing import get_args, get_type_hints, is_typeddict

import msgspec
import pytest
import typer

import orchestrator
from orchestrator.cli import app
from orchestrator.diagnose.episodes import Diagnosis
from orchestrator.journal import events, inbox
from orchestrator.journal.status import EXIT_CODES, Status
from orchestrator.settings import Settings
from orchestrator.task.load.introspect import task_shape
from orchestrator.task.load.presets import presets
from tests.harness import Lab
from tests.released.observed import PROBES

FILE = Path(__file__).with_name("surface.txt")


def released():
    return set(FILE.read_text().splitlines())


def current():
    yield from _python()
    yield from _commands(typer.main.get_command(app))
    yield from _keys("key ", task_shape())
    yield from _json("json status", Status)
    yield from _json("json diagnose", Diagnosis)
    yield from _stored()
    yield from (f"exit {state} {code}" for state, code in EXIT_CODES.items())
    yield f"exit bad_input {orchestrator.InputError.exit_code}"
    yield from (f"preset {name}" for name in presets())
    yield from (f"variable ORCHESTRATE_{name.upper()}" for name in Settings.model_fields)


def _python():
    for name in orchestrator.__all__:
        yield f"python {name}"
        if inspect.isfunction(function := getattr(orchestrator, name)):
            parameters = inspect.signature(function).parameters.values()
            yield from (f"python {name}({p.name})" for p in parameters)
            placed = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
            yield from (f"python {name}({p}) at {n}" for n, p in enumerate(placed, 1))
        elif is_typeddict(row := getattr(orchestrator, name)):
            yield from (f"python {name}.{column}" for column in row.__annotations__)


def _commands(group, prefix=""):
    for word, command in group.commands.items():
        name = prefix + word
        yield f"command {name}"
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
        flags = (flag for option in command.params for flag in option.opts)
        yield from (f"command {name} {flag}" for flag in flags if flag.startswith("-"))
        placed = [p for p in command.params if p.param_type_name == "argument"]
        for place, argument in enumerate(placed, 1):
            yield f"command {name} argument {place}"
            if argument.nargs == -1:
                yield f"command {name} argument {place} repeats"
            if not argument.required:
                yield f"command {name} argument {place} is optional"


def _keys(prefix, shape):
    for key, child in shape.keys.items():
        yield prefix + key
        for form in filter(None, [child, child.item]):
            yield from (f"{prefix}{key}: {choice}" for choice in form.choices)
            yield from _keys(f"{prefix}{key}.", form)


def _json(path, kind):
    if isinstance(kind, str):
        yield f"{path}: {kind}"
    elif dataclasses.is_dataclass(kind):
        for name, hint in get_type_hints(kind).items():
            yield f"{path}.{name}"
            yield from _json(f"{path}.{name}", hint)
    else:
        for argument in get_args(kind):
            yield from _json(path, argument)


def stored_fields():
    """Each field of an event, a record or a request in the inbox, with the name of its type."""
    pending, seen = [*get_args(events.AnyEvent), *get_args(inbox.Instruction)], set()
    while pending:
        kind = pending.pop()
        if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
            pending += get_args(kind)
        elif kind not in seen:
            seen.add(kind)
            for field in msgspec.structs.fields(kind):
                pending.append(field.type)
                if field.name not in events.Event.__struct_fields__:
                    yield f"stored {kind.__struct_config__.tag or kind.__name__}", field


def _stored():
    yield from (f"stored {kind.__struct_config__.tag}" for kind in get_args(events.AnyEvent))
    for owner, field in stored_fields():
        yield from (owner, f"{owner}.{field.encode_name}")
        yield from _json(f"{owner}.{field.encode_name}", field.type)


def _observed():
    for name in list(os.environ):
        if name.startswith(("ORCHESTRATE_", "ANTHROPIC_", "OPENAI_")):
            del os.environ[name]
    for probe in PROBES.values():
        with (
            tempfile.TemporaryDirectory() as root,
            pytest.MonkeyPatch.context() as monkeypatch,
            closing(Lab(Path(root), monkeypatch)) as lab,
        ):
            yield from probe(lab)


if __name__ == "__main__":
    lines = released() | {*current(), *_observed()}
    FILE.write_text("".join(f"{line}\n" for line in sorted(lines)))
