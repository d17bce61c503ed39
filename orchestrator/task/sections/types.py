"""The kinds of value in a task, and the spellings accepted for each."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from orchestrator.support import units

NULLS = ("", "~", "null", "Null", "NULL")
# What web pages and word processors put in place of a space.
ODD_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000"
MAX_NAME_BYTES = 120


@dataclass(frozen=True)
class ValueOrigin:
    """Where a value was written."""

    label: str  # "task.yaml:12", or "--set reset.every"
    folder: Path  # what a path written there is relative to


class Scalar(str):
    """A YAML scalar as it was typed. The key it belongs to decides its type, not YAML's guess."""

    origin: ValueOrigin
    quoted: bool
    comment: str  # what follows on its line, which may have been meant as part of it

    def __new__(
        cls, text: str, origin: ValueOrigin, quoted: bool = False, comment: str = ""
    ) -> Self:
        scalar = super().__new__(cls, text)
        scalar.origin = origin
        scalar.quoted = quoted
        scalar.comment = comment
        return scalar


def unwritable(text: str) -> re.Match[str] | None:
    """The first character that has no place in a prompt, a command or a UTF-8 file."""
    return re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", text)


def choice(**synonyms: str) -> BeforeValidator:
    """Accept a keyword in any case, or one of its synonyms."""

    def normalise(value: object) -> object:
        if not isinstance(value, str):
            return value
        word = value.strip().lower()
        return synonyms.get(word, word)

    return BeforeValidator(normalise)


def listed(value: object) -> object:
    """Accept one item where a list is expected."""
    return value if isinstance(value, list | tuple | dict) else [value]


def _words(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty; write a value or remove the key")
    return str(text.strip())


def _name(text: str) -> str:
    if re.search(r"[/\\\x00-\x1f\x7f-\x9f]|^[.-]", text) or len(text.encode()) > MAX_NAME_BYTES:
        raise ValueError(
            f"{text!r} cannot name a folder; "
            f"use at most {MAX_NAME_BYTES} bytes, no slashes, and no leading dot or dash"
        )
    return text


def _number(value: object) -> float:
    text = str(value).strip()
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is not a number; write one like 1400 or 2.635")
    return number


def _gain(value: object) -> float | str:
    text = str(value).strip()
    try:
        amount = _number(text.removesuffix("%"))
    except ValueError:
        amount = -1
    if amount < 0:
        raise ValueError(
            f"{text!r} is not a gain; write an amount such as 0.01, or a percentage such as 2%, "
            "with no minus sign in either direction"
        )
    return f"{amount:.15g}%" if text.endswith("%") else amount


def _json(value: object) -> object:
    """Type a free-form value, which has no key of ours to decide for it."""
    if isinstance(value, dict):
        return {str(key): _json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json(item) for item in value]
    if isinstance(value, Scalar) and not value.quoted:
        word = value.lower()
        if word in ("true", "yes", "false", "no"):
            return word in ("true", "yes")
        if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,99})", word):
            return int(word)
        if re.fullmatch(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?", word):
            return _number(word)
    return str(value) if isinstance(value, Scalar) else value


def resolve_path(path: str, written: object) -> Path:
    """`path` made absolute, from the folder where the value that holds it was written."""
    folder = written.origin.folder if isinstance(written, Scalar) else Path()
    return Path(os.path.abspath(folder / os.path.expanduser(path.strip())))


def _storable_path(path: str, written: object) -> Path:
    resolved = resolve_path(path, written)
    if unwritable(str(resolved)):
        raise ValueError(f"{resolved} has a name that is not UTF-8 text; rename it")
    return resolved


def _host_path(value: object) -> object:
    return _storable_path(_words(value), value) if isinstance(value, str) else value


def is_url(source: str) -> bool:
    return bool(re.match(r"[a-z+]+://|[\w.-]+@[\w.-]+:", source))


def _source(value: object) -> object:
    return str(_host_path(value)) if isinstance(value, str) and not is_url(value) else value


def split_mount(mount: str) -> tuple[str, str, bool]:
    """The host's path, the sandbox's path, and whether the mount can be written."""
    match = re.fullmatch(r"(.+):(/[^:]+)(?::(ro|rw))?", mount.strip())
    if not match:
        raise ValueError(f"{mount!r} is not a mount; write ./data:/data, or ./out:/out:rw")
    return match[1], match[2], match[3] == "rw"


def _mount(value: object) -> object:
    if not isinstance(value, str):
        return value
    source, target, writable = split_mount(value)
    target = "/" + os.path.normpath(target).lstrip("/")
    if target.split("/")[1] in ("", "workspace", ".orchestrate"):
        raise ValueError(f"{target} belongs to the run; mount somewhere else, such as /data")
    return f"{_storable_path(source, value)}:{target}:{'rw' if writable else 'ro'}"


def _pattern(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\\" in text:
        raise ValueError(f"{text!r} must be a path inside the workspace, like src/ or src/*.py")
    return str(path)


def _patterns(value: object) -> object:
    # Taken as one name it would match nothing, and so protect nothing.
    if isinstance(value, Scalar) and not value.quoted and "," in value:
        raise ValueError(f"commas alone do not make a list; write [{value}]")
    return listed(value)


def _result_file(text: str) -> str:
    path = PurePosixPath(text)
    if re.search(r"[*?$]|^~|/$", text) or not path.name:
        raise ValueError(
            f"{text!r} must name one file, with no wildcard or variable, like results/metrics.json"
        )
    return str(path)


def _gpus(value: object) -> object:
    if isinstance(value, str):
        word = value.strip()
        if word.lower() == "all":
            return "all"
        if word == "0":
            raise ValueError("0 is ambiguous; write [0] for the first GPU, or remove the key")
        if re.fullmatch(r"\d{1,4}", word):
            return int(word)
        value = [part.strip() for part in word.split(",")]
    for name in value if isinstance(value, list | tuple) else ():
        if not re.fullmatch(r"\d+(:\d+)?|(GPU|MIG)-\S+", str(name)):
            raise ValueError(
                f"{str(name)!r} names no GPU; write all, a count or ids like [0, 1], "
                "or remove the key to use none"
            )
    return value


Words = Annotated[str, AfterValidator(_words)]
Name = Annotated[Words, AfterValidator(_name)]
Flag = Annotated[bool, choice()]
Number = Annotated[float, BeforeValidator(_number)]
Gain = Annotated[float | str, BeforeValidator(_gain)]
Json = Annotated[Any, BeforeValidator(_json)]

Pause = Annotated[
    float, BeforeValidator(units.parse_duration), PlainSerializer(units.format_duration)
]
Duration = Annotated[Pause, Field(gt=0)]
Tally = Annotated[int, BeforeValidator(units.parse_count)]
Count = Annotated[Tally, Field(gt=0)]
Rate = Annotated[float, BeforeValidator(units.parse_money)]
Money = Annotated[Rate, Field(gt=0)]
Size = Annotated[
    int, BeforeValidator(units.parse_size), PlainSerializer(units.format_size), Field(gt=0)
]

HostPath = Annotated[Path, BeforeValidator(_host_path)]
Source = Annotated[Words, BeforeValidator(_source)]
Mount = Annotated[str, BeforeValidator(_mount)]
Patterns = Annotated[
    tuple[Annotated[Words, AfterValidator(_pattern)], ...], BeforeValidator(_patterns)
]
ResultFiles = Annotated[
    tuple[Annotated[Words, AfterValidator(_result_file)], ...], BeforeValidator(_patterns)
]
Gpus = Annotated[
    Literal["all"] | Annotated[int, Field(gt=0)] | tuple[Words, ...], BeforeValidator(_gpus)
]
