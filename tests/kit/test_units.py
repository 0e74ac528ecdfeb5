from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodegroups import format_quantity, parse_duration, parse_quantity

seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100m", Fraction(1, 10)),
        ("1.5Gi", 3 * 2**29),
        ("129M", 129_000_000),
        ("129e6", 129_000_000),
        ("1E", 10**18),
        ("1E3", 1000),
        ("1Ei", 2**60),
        ("+.5", Fraction(1, 2)),
        ("5.", 5),
        ("9007199254740993", 2**53 + 1),
        ("0.1n", Fraction(1, 10**9)),
        ("-0.1n", Fraction(-1, 10**9)),
    ],
)
def test_a_quantity_is_exact(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize(
    "text", ["", "Gi", "1K", "1gi", "16GB", "1 Gi", "1\n", "1_0", "1e", "1e99999999", "٣"]
)
def test_what_is_not_a_quantity_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="write it like"):
        parse_quantity(text)


@seeded
@given(st.integers(-(10**28), 10**28).map(lambda nanos: Fraction(nanos, 10**9)) | st.integers(0, 2**70))
def test_a_formatted_quantity_reads_back_the_same(value):
    assert parse_quantity(format_quantity(value)) == value


@seeded
@given(st.decimals(0, 10**9, places=6), st.sampled_from([("m", 1, 1000), ("k", 1000, 1), ("Mi", 2**20, 1)]))
def test_a_suffix_scales_a_decimal_exactly(number: Decimal, unit):
    suffix, times, over = unit

    assert parse_quantity(f"{number:f}{suffix}") == Fraction(number) * times / over


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (16 * 2**30, "16Gi"), (1000, "1000"), (Fraction(1, 4), "250m")]
)
def test_a_formatted_quantity_is_short(value, text):
    assert format_quantity(value) == text


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("+0", 0),
        ("-0", 0),
        ("1h30m", 5400),
        ("1.5h", 5400),
        (".5s", 0.5),
        ("250ms", 0.25),
        ("-1m", -60),
    ],
)
def test_a_go_duration_is_read_in_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "10mm", "1d", "1H", "1h 30m", "1h-30m"])
def test_what_go_refuses_is_not_a_duration(text):
    with pytest.raises(ValueError, match="write it like"):
        parse_duration(text)
