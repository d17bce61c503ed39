"""Finds the score with `score.pattern`, and reads the whole number that the pattern points at."""

import re

from orchestrator.supervisor.checks.parse_score.quantities import (
    DURATION,
    GROUPED,
    NOT_FINITE,
    PLAIN,
    SIGN,
    UNIT,
    FoundScore,
    Quantity,
    UnreadableScore,
    parse_quantity,
)

Match = re.Match[str]
Span = tuple[int, int]

_NEARBY = 200  # characters to each side of a match, since one line can be megabytes long
_LETTER = r"[^\W\d_]"
# A dash after a word or another dash, as in `run-5` or `---5`, is not a sign.
_SIGNED = rf"(?:(?<![\w.)\]-]){SIGN})?"
# Nor is the last dot of `time....35` a decimal point.
_WHOLE_NUMBER = rf"{_SIGNED}(?!(?<=\.|{_LETTER})\.)(?:(?<!\S,){GROUPED}|{PLAIN})"
# Digits that may belong to the number, as in 1:02.5, 0,53, 1,48,000 or 1.480.000.
_MINUTES_BEFORE = r"(?<![\w:.])(?:0*[1-9]\d*:(?:\d\d:)?|0+:0?[1-9]\d?:)$"
_DIGITS_BEFORE = r"(?<![\w,.])\d+,$"
_DIGITS_AFTER = r"(?:(?:,\d\d)+,\d{3}|,\d+)(?!\d|[.,]\S)|:\d\d(?!\d)|\.\d"
# What a scorer may print where a simple pattern expects its number.
_MISSED = (
    rf"{NOT_FINITE}|(?i:\b(?:none|null|n/a|diverged|error|failed|timeout|overflow)\b(?! \w))"
    rf"|(?<![\w.])(?:[-\N{{MINUS SIGN}}]{PLAIN}|[\d.]+[eE][-+]?\d+|{GROUPED})"
)
_AMBIGUOUS = (
    "the number that score.pattern matched is joined to more digits by a comma, colon or point, "
    "so it is not clear where it starts and ends"
)


def find_by_pattern(text: str, pattern: str, label: str | None) -> FoundScore:
    """Read the last match that has the baseline's `label`. Raises UnreadableScore."""
    regex = re.compile(pattern, re.MULTILINE)
    match = _last_match(regex, text, label)
    if match is None and regex.search(text):
        raise UnreadableScore(
            "score.pattern matches only under another name than it did for the baseline"
        )
    if match is None:
        raise UnreadableScore("nothing in its output matches score.pattern")
    quantity, (start, end) = _read_whole_number(match)
    if _is_superseded(match, end):
        raise UnreadableScore(
            "after the last match of score.pattern, it printed a value that the pattern does not "
            "match, such as nan, a negative number or an exponent"
        )
    before = text[max(start - 60, 0) : start].rpartition("\n")[2]
    after = text[end : end + 40].partition("\n")[0]
    return FoundScore(quantity, before + text[start:end] + after, _label(match))


def _group(match: Match) -> Span:
    return match.span(match.re.groups)


def _last_match(regex: re.Pattern[str], text: str, label: str | None) -> Match | None:
    matches = reversed(list(regex.finditer(text)))
    return next((match for match in matches if label is None or _label(match) == label), None)


def _has_words(match: Match) -> bool:
    """Whether the pattern says by itself which number it means."""
    start, end = _group(match)
    around = match.string[match.start() : start] + match.string[end : match.end()]
    return bool(re.search(_LETTER, around))


def _label(match: Match) -> str | None:
    """The part of the number's name that the pattern leaves open, or None if there is no name.

    In `val_loss: 0.5`, that is `val_loss` for the pattern `([0-9.]+)`, and `val_` for
    `loss: ([0-9.]+)`. The rest of the line is free to change.
    """
    # Reversed, so that the search starts at the match and is quick.
    before = match.string[max(match.start() - 60, 0) : match.start()][::-1]
    if not _has_words(match):
        own = match.string[match.start() : _group(match)[0]][::-1]
        found = re.match(r"[-+\d.,eE]*?[ \t]*[:=][ \t\"']*(\w*[^\W\d])", own + before)
        return _without_digits(found[1][::-1]) if found else None
    if match.start() < _group(match)[0] and match[0][:1].isalpha():
        found = re.match(r"\w*[^\W\d]", before)
        return _without_digits(found[0][::-1]) if found else ""
    return None


def _without_digits(name: str) -> str:
    """The digits in a name such as epoch12 are likely to differ from one attempt to the next."""
    return re.sub(r"\d+", "#", name)


def _read_whole_number(match: Match) -> tuple[Quantity, Span]:
    text = match.string
    start, end = _group(match)
    captured = text[start:end].strip().rstrip(".,;")
    is_exponent = re.fullmatch(rf"{SIGN}?{PLAIN}[eE][-+]?|[eE][-+]?\d+", captured)
    digit = re.search(r"\d", text[start:end])
    if not digit or not (parse_quantity(captured) or is_exponent):
        raise UnreadableScore("what score.pattern matched is not a finite number")
    position = start + digit.start()

    duration = _find_around(DURATION, text, position)
    if duration and (position >= duration.start(3) or end == match.end()):
        span = duration.span()
        quantity = parse_quantity(duration[0])
    else:
        span = _number_span(match, position)
        unit = re.compile(UNIT).match(text, span[1], span[1] + 40)
        quantity = parse_quantity(text[span[0] : span[1]] + (unit[0] if unit else ""))
    if quantity is None:
        raise UnreadableScore("what score.pattern matched is not a finite number")
    return quantity, span


def _find_around(pattern: str, text: str, position: int) -> Match | None:
    nearby = re.compile(pattern).finditer(text, max(position - _NEARBY, 0), position + _NEARBY)
    return next((found for found in nearby if found.start() <= position < found.end()), None)


def _number_span(match: Match, position: int) -> Span:
    """The whole number at `position`, unless the pattern asks for only a part of it."""
    text = match.string
    start, end = _group(match)
    own = re.compile(rf"{SIGN}?(?:{GROUPED}|{PLAIN})").search(text, start, end)
    whole = _find_around(_WHOLE_NUMBER, text, position)
    assert own
    assert whole
    is_part = whole.start() < own.start() or own.end() < whole.end()
    # `^(\d+),` on the row `900,123,ok` asks for one column.
    is_column = text[end : match.end()].startswith(",") and re.match(
        r",\S", text[whole.end() : whole.end() + 2]
    )
    if is_part and (is_column or not _matches_without_the_rest(match, whole.span())):
        return own.span()
    span = (min(own.start(), whole.start()), max(own.end(), whole.end()))
    if _is_joined_to_more(match, span):
        raise UnreadableScore(_AMBIGUOUS)
    return span


def _matches_without_the_rest(match: Match, whole: Span) -> bool:
    r"""False if the pattern spells out the rest of the number, as `(\d+)\.\d+` does."""
    text = match.string
    shortened = text[: whole[0]] + match[match.re.groups] + text[whole[1] :]
    again = match.re.search(shortened, min(match.start(), whole[0]))
    return again is not None and _group(again)[0] == whole[0]


def _is_joined_to_more(match: Match, span: Span) -> bool:
    """Whether it may be part of `0,53`, `1.480.000` or `1:02.5`, and the pattern does not say."""
    text = match.string
    start, end = span
    number = text[start:end]
    before = text[max(start - 40, 0) : start]
    after = text[end : end + 40]
    is_open_left = match.start() >= start
    is_open_right = match.end() <= end
    if is_open_left and re.search(_MINUTES_BEFORE, before):
        return bool(re.fullmatch(r"\d\d(\.\d+)?", number))
    if is_open_left and re.search(_DIGITS_BEFORE, before):
        return number.isdigit() and not after.startswith(",")
    if is_open_left and number.startswith(".") and before[-1:].isdigit():
        return True
    if not is_open_right or before.endswith(","):  # after a comma, it is a column of a row
        return False
    if "," in number:
        is_pair = before.endswith(("(", "[")) and after.startswith((")", "]"))
        return is_pair or bool(re.match(r",\S", after))
    is_whole = re.fullmatch(rf"{SIGN}?(\d+|[1-9]\d{{0,2}}\.\d{{3}})", number)
    return bool(is_whole and re.match(_DIGITS_AFTER, after))


def _is_superseded(match: Match, end: int) -> bool:
    """Whether the scorer printed the same thing later, with a value that the pattern misses.

    Each such value is replaced with one that the pattern does match, and it is tried again.
    """
    text = match.string
    label = _label(match)
    missed = _MISSED if label is not None or _has_words(match) else NOT_FINITE
    captured = match[match.re.groups]
    rest, replaced = re.subn(missed, lambda _: captured, text[end:])
    later = _last_match(match.re, text[:end] + rest, label) if replaced else None
    if later is None or _group(later)[0] < end:
        return False
    return _word_before(later) == _word_before(match)


def _word_before(match: Match) -> list[str]:
    """The last word that the pattern matched before the number, if it matched any."""
    return re.findall(f"{_LETTER}+", match.string[match.start() : _group(match)[0]])[-1:]
