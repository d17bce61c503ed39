from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.support.units import (
    format_duration,
    format_size,
    parse_count,
    parse_duration,
    parse_money,
    parse_size,
    rough_count,
    rough_duration,
    rough_money,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("parse", "spellings", "value"),
    [
        (parse_duration, ["90m", "90 min", "1.5h", "1.5 Hours", "1h30m", "1h 30m", "5400s"], 5400),
        (parse_duration, ["0", "0s"], 0),
        (parse_count, ["200k", "200K", "200 k", "0.2M", "200,000", "200_000", "2e5"], 200_000),
        (parse_money, ["40", "$40", "$ 40.00", "40$", "40 USD", "US$40", "40 dollars"], 40),
        (parse_size, ["8g", "8GB", "8 GiB", "8192m"], 8 * 2**30),
    ],
)
def test_spellings_of_one_quantity_agree(parse, spellings, value):
    assert {text: parse(text) for text in spellings} == dict.fromkeys(spellings, value)


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_duration, "90", "needs a unit"),
        (parse_duration, "1,5h", "ambiguous"),
        (parse_duration, "1,500h", "ambiguous"),
        (parse_duration, "1:30", "not a duration"),
        (parse_duration, "1h30", "not a duration"),
        (parse_duration, "-1h", "negative"),
        (parse_duration, "999999999d", "too large"),
        (parse_count, "200.000", "ambiguous"),
        (parse_count, "1.5", "not a whole number"),
        (parse_count, "999999999b", "too large"),
        (parse_money, "0,500", "ambiguous"),
        (parse_money, "€40", "US dollars"),
        (parse_money, "nan", "US dollars"),
        (parse_money, "1e999", "too large"),
        (parse_size, "8", "with a unit"),
    ],
)
def test_a_doubtful_quantity_is_refused(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@seeded
@given(st.integers(0, 10**13))
def test_a_formatted_duration_reads_back(millis):
    assert parse_duration(format_duration(millis / 1000)) == millis / 1000


@seeded
@given(st.integers(1, 10**11))
def test_a_formatted_size_reads_back(kibibytes):
    assert parse_size(format_size(kibibytes * 1024)) == kibibytes * 1024


@seeded
@given(st.integers(0, 10**15))
def test_a_count_is_exact_however_it_is_grouped(count):
    thousands = f"{count // 1000}.{count % 1000:03}k"
    assert {parse_count(text) for text in (count, f"{count:,}", f"{count:_}", thousands)} == {count}


@seeded
@given(st.floats(0, 1e15))
def test_money_reads_back_from_json(dollars):
    assert parse_money(repr(dollars)) == dollars


@seeded
@given(st.text("0123456789.,_-+e $hmskgb\xa0\u0663", max_size=8))
def test_a_parser_gives_an_amount_that_is_not_negative_or_a_value_error(text):
    for parse in (parse_duration, parse_count, parse_money, parse_size):
        with suppress(ValueError):
            assert 0 <= parse(text) <= 10**15


def test_rough_figures_round_up_into_the_next_unit():
    assert [rough_count(n) for n in (999, 1500, 999_600)] == ["999", "1.5k", "1M"]
    assert [rough_duration(s) for s in (-1, 59.6, 7190)] == ["0s", "1m", "2h"]
    assert [rough_money(d) for d in (None, 0.004, 1200)] == ["unknown cost", "$0.0040", "$1,200.00"]
