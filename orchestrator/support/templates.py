"""Renders the templates in prompts/. Text from users and agents is only ever a value in them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from jinja2 import (
    ChoiceLoader,
    DictLoader,
    Environment,
    FileSystemLoader,
    StrictUndefined,
    TemplateNotFound,
)

from orchestrator.errors import InputError
from orchestrator.support.resources import shipped


def _environment(own: Mapping[str, str]) -> Environment:
    return Environment(
        loader=ChoiceLoader([DictLoader(own), FileSystemLoader(shipped("prompts"))]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


@cache
def _shipped() -> Environment:
    return _environment({})


def message(file: str, block: str, /, **values: object) -> str:
    """One block of prompts/FILE.j2. Short messages that belong together share a file."""
    template = _shipped().get_template(f"{file}.j2")
    return "".join(template.blocks[block](template.new_context(values))).strip()


class Templates:
    """The shipped templates, with a task's own in place of some."""

    def __init__(self, replaced: Mapping[str, Path]) -> None:
        self._replaced = replaced
        try:
            own = {f"{name}.j2": path.read_text("utf-8-sig") for name, path in replaced.items()}
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"A file under prompts cannot be read as UTF-8: {error}") from None
        self._jinja = _environment(own) if own else _shipped()

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._jinja.get_template(f"{name}.j2").render(values).strip()
        except TemplateNotFound as error:
            raise InputError(
                f"The {name} prompt includes {error.name}, and can include only the prompts that "
                "come with orchestrate. Put that text in the file itself."
            ) from None
        except Exception as error:  # an expression such as `goal + 1` can raise anything
            line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
            raise InputError(
                f"The {name} prompt ({self._replaced.get(name, 'built in')}{line}) does not "
                f"render: {error}. It can use: {', '.join(sorted(values))}."
            ) from None
