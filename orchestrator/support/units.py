"""Durations, counts, sizes and money, as people write them."""

import re
from collections.abc import Callable
from decimal import Decimal

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d+)?|\.\d+"
_EXPONENT = r"\d(?:\.\d+)?e[-+]?\d{1,3}"
_LARGEST = 10**15
_LONGEST_SECONDS = 10**10  # centuries, and still exact to the millisecond as a float

_SECONDS = {
    name: seconds
    for names, seconds in [
        ("ms", Decimal("0.001")),
        ("s sec secs second seconds", Decimal(1)),
        ("m min mins minute minutes", Decimal(60)),
        ("h hr hrs hour hours", Decimal(3600)),
        ("d day days", Decimal(86400)),
    ]
    for name in names.split()
}
_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def _spelling(value: object) -> str:
    text = str(value).strip().lower()
    if len(text) > 40:
        raise ValueError("this is too long to be a quantity; write only a number and its unit")
    if re.search(r"\d,(?!\d{3}(?!\d))\d|^\$?0,\d", text):
        raise ValueError(f"the comma in {value!s} is ambiguous; write a decimal point, as in 1.5")
    if text.startswith("-"):
        raise ValueError(f"{value!s} is negative; write a positive amount")
    return text


def _decimal(digits: str) -> Decimal:
    return Decimal(digits.replace(",", ""))


def _bounded(amount: Decimal, value: object, largest: int = _LARGEST) -> Decimal:
    if amount > largest:
        raise ValueError(f"{value!s} is too large; write a smaller amount")
    return amount


def parse_duration(value: object) -> float:
    """Seconds, from `90m`, `1.5 hours` or `1h30m`."""
    text = _spelling(value)
    if text == "0":
        return 0.0
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text} needs a unit: write {text}s, {text}m or {text}h")
    if re.search(r"\d,\d", text):
        raise ValueError(f"the comma in {value!s} is ambiguous; write 1.5h or 1500s")
    part = r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*"
    parts = re.findall(part, text)
    if not re.fullmatch(f"(?:{part})+", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{str(value)!r} is not a duration; write one like 90m, 1.5h or 1h30m")
    seconds = sum((_decimal(digits) * _SECONDS[unit] for digits, unit in parts), Decimal(0))
    return round(float(_bounded(seconds, value, _LONGEST_SECONDS)), 3)


def parse_count(value: object) -> int:
    """A whole number, from `200k`, `1.5M` or `200,000`."""
    text = _spelling(value)
    match = re.fullmatch(rf"({_NUMBER}|{_EXPONENT})\s*([kmb]?)", text)
    if not match:
        raise ValueError(f"{str(value)!r} is not a count; write one like 200k, 1.5M or 200,000")
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"the point in {text} is ambiguous; write {text.replace('.', '')}")
    count = _bounded(_decimal(match[1]) * _COUNTS[match[2]], value)
    if count != int(count):
        raise ValueError(f"{value!s} is not a whole number; round it")
    return int(count)


def parse_money(value: object) -> float:
    """US dollars, from `40` or `$40`."""
    if isinstance(value, float) and 0 <= value <= _LARGEST:
        return value
    amount = rf"(?:\$|us\$|usd)?\s*({_NUMBER}|{_EXPONENT})\s*(?:\$|usd|dollars?)?"
    match = re.fullmatch(amount, _spelling(value))
    if not match:
        raise ValueError(f"{str(value)!r} is not an amount in US dollars; write 40 or $40")
    return float(_bounded(_decimal(match[1]), value))


def parse_size(value: object) -> int:
    """Bytes, from `8g` or `512 MiB`. As in Docker, the multiples are of 1024."""
    match = re.fullmatch(rf"({_NUMBER})\s*([kmgt])i?b?", _spelling(value))
    if not match:
        raise ValueError(f"{str(value)!r} is not a size; write one with a unit, like 512m or 8g")
    return int(_bounded(_decimal(match[1]) * _BYTES[match[2]], value)) // 1024 * 1024


def format_duration(seconds: float) -> str:
    """The exact spelling that parse_duration reads back."""
    minutes, millis = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (millis / 1000, "s")]
    return "".join(f"{amount:.15g}{unit}" for amount, unit in parts if amount) or "0s"


def format_size(size: int) -> str:
    unit = next(unit for unit in "tgmk" if size % _BYTES[unit] == 0)
    return f"{size // _BYTES[unit]}{unit}"


def rough_duration(seconds: float) -> str:
    """For reading: to the second below an hour, and to the minute above."""
    if 0 < seconds < 1:
        return f"{seconds:.1f}s"
    return format_duration(round(max(seconds, 0)) if seconds < 3600 else round(seconds / 60) * 60)


def rough_count(count: float) -> str:
    for size, unit in [(10**9, "B"), (10**6, "M"), (10**3, "k")]:
        if count >= size * 0.9995:
            return f"{count / size:.3g}{unit}" if count < size * 999.5 else f"{count:,.0f}"
    return f"{count:.0f}"


def rough_size(size: int) -> str:
    """In multiples of 1024, as `parse_size` reads them."""
    unit = next((unit for unit in "tgm" if size >= _BYTES[unit] * 0.976), "k")
    amount = size / _BYTES[unit]
    return f"{amount:{'.3g' if amount < 100 else ',.0f'}} {unit.upper()}iB"


def rough_money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown cost"
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


def format_score(score: float | None) -> str:
    return "none" if score is None else f"{score:.10g}"


def limits_in_words(**limits: float | None) -> str:
    """`time=5400, steps=300` as "1h30m or 300 steps". Limits that are None are left out."""
    words: dict[str, Callable[[float], str]] = {
        "time": rough_duration,
        "cost": rough_money,
        "context": lambda tokens: f"{tokens:,.0f} tokens of context",
    }
    return " or ".join(
        words[name](limit) if name in words else f"{limit:,.0f} {name if limit != 1 else name[:-1]}"
        for name, limit in limits.items()
        if limit
    )
