"""Numbers and their units as scorers print them, and conversion between units."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

_SEPARATORS = ",_'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
SIGN = "[-+\N{MINUS SIGN}]"
GROUPED = rf"[1-9]\d{{0,2}}(?:[{_SEPARATORS}]\d{{3}})+(?!\d)(?:\.\d+)?"
PLAIN = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NUMBER = rf"{SIGN}?(?:{GROUPED}|{PLAIN})"
NOT_FINITE = rf"{SIGN}?\b(?i:nan|inf|infinity)\b"
UNIT = r"[^\S\n]?(?:%|[^\W\d_]+(?:/[^\W\d_]+)?)"
# As `time` and Go print them: 1m2.5s, 1h 5m 3s.
DURATION = r"(?:(\d{1,9})h ?)?(\d{1,9})m(?:in)? ?(\d{1,9}(?:\.\d+)?) ?s\b"

_SECONDS = {
    name: Decimal(seconds)
    for names, seconds in [
        ("ps", "1e-12"),
        ("ns nsec nanosecond nanoseconds", "1e-9"),
        ("us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec microsecond microseconds", "1e-6"),
        ("ms msec millisecond milliseconds", "1e-3"),
        ("s sec secs second seconds", "1"),
        ("min mins minute minutes", "60"),
        ("h hr hrs hour hours", "3600"),
    ]
    for name in names.split()
}
_BYTES = {"B": 1, "byte": 1, "bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_PREFIXES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_PREFIXED = ("", "flop", "flops", "hz", "ops", "bit", "bps")
# A scorer may mean 1000 or 1024 by these, so they are never converted.
_AMBIGUOUS_SIZES = ("kb", "mb", "gb", "tb")


class UnreadableScore(Exception):
    """The output holds no score that can be trusted.

    The agent reads the message, so it never quotes the output, which may be a hidden scorer's.
    """


@dataclass(frozen=True)
class Quantity:
    """A finite number, with the word that follows it. That word may or may not be a unit."""

    number: float
    suffix: str = ""  # with the space before it, if there is one

    @property
    def has_unit(self) -> bool:
        """Whether the suffix is surely a unit, and not a word such as "passed" or a grade "B"."""
        word = self.suffix.strip()
        if len(word) == 1:
            return word in "s%" or word == self.suffix
        is_known = _measure(word)[0] in ("seconds", "bytes", *_PREFIXED, *_AMBIGUOUS_SIZES)
        return bool(word) and (is_known or "/" in word)

    def convert_to(self, suffix: str) -> float | None:
        """The number in another unit, or None if the two units cannot be compared."""
        kind, size = _measure(self.suffix.strip())
        other_kind, other_size = _measure(suffix.strip())
        if kind == other_kind:
            converted = float(Decimal(repr(self.number)) * size / other_size)
            return converted if math.isfinite(converted) else None
        return None if self.has_unit or Quantity(0, suffix).has_unit else self.number


def _measure(unit: str) -> tuple[str, Decimal]:
    """What a unit measures, and its size: ms/op is ("seconds/op", 0.001)."""
    name, slash, per = unit.partition("/")
    if name in _SECONDS:
        return f"seconds{slash}{per}", _SECONDS[name]
    if name in _BYTES:
        return f"bytes{slash}{per}", Decimal(_BYTES[name])
    if name[:1] in _PREFIXES and name[1:].lower() in _PREFIXED:
        return f"{name[1:].lower()}{slash}{per}", Decimal(_PREFIXES[name[:1]])
    return unit.lower(), Decimal(1)


def parse_quantity(value: object) -> Quantity | None:
    """Read a JSON value or a piece of text such as `1,480`, `92.3%` or `12 ms`, if it is finite."""
    text = str(value).strip()
    if duration := re.fullmatch(DURATION, text):
        hours, minutes, seconds = map(Decimal, duration.groups("0"))
        return Quantity(float(hours * 3600 + minutes * 60 + seconds), "s")
    found = re.fullmatch(rf"((?>{NUMBER}))({UNIT})?", text)
    if not found:
        return None
    number = float(re.sub(f"[{_SEPARATORS}]", "", found[1]).replace("\N{MINUS SIGN}", "-"))
    return Quantity(number, found[2] or "") if math.isfinite(number) else None


def is_lone_quantity(value: object) -> bool:
    """True for `12` and `12 ms`, and false for a remark such as `3 errors`."""
    quantity = parse_quantity(value)
    return quantity is not None and (quantity.has_unit or not quantity.suffix)


@dataclass(frozen=True)
class FoundScore:
    """A quantity, and where in the scorer's output it was found."""

    quantity: Quantity
    text: str  # the line, or the key with its value
    key: str | None = None
