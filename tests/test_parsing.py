"""The parser of each type."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tables import read

from widedeep import InputError
from widedeep.data.blocks import AsKeys, AsNumbers, AsTimes
from widedeep.data.hashing import KeyIndex
from widedeep.data.keys import Folding, parse_keys, plain_keys
from widedeep.data.times import date_part

NAN = np.nan


def parsed(reading, cells, **format):
    return read({"x": cells}, ["x"], reading, **format)[0][reading("x")]


def as_list(column):
    return AsKeys(column, separator="|")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", " 2 ", "-3e2", "+.5", "1.234"], [1.5, 2, -300, 0.5, 1.234]),
        (["1", "", "?", "NA", "n/a", "NULL", None], [1, NAN, NAN, NAN, NAN, NAN, NAN]),
        (["1,5", "1.234,5", "1 234,5", "1.234", "0,125"], [1.5, 1234.5, 1234.5, 1234, 0.125]),
        (["1,234.5", "1,234", "1'234", "12,34,567"], [1234.5, 1234, 1234, 1234567]),
        (["$1.50", "2.5 €", "(3)", "\u22124", "12%", "TRUE"], [1.5, 2.5, -3, -4, 0.12, 1]),
        ([1, "?", 2.5, None], [1, NAN, 2.5, NAN]),
        ([Decimal("1.25"), None], [1.25, NAN]),
        ([True, False], [1, 0]),
        ([timedelta(minutes=2), None], [120, NAN]),
    ],
)
def test_numbers(cells, expected):
    assert_allclose(parsed(AsNumbers, cells), expected, rtol=1e-6)


def test_an_ambiguous_comma_needs_the_option():
    with pytest.raises(InputError, match=r"row 2, column 'x': '1,234' has a mark.*data\.decimal"):
        parsed(AsNumbers, ["5", "1,234"])
    assert_allclose(parsed(AsNumbers, ["1,234"], decimal=","), [1.234])
    assert_allclose(parsed(AsNumbers, ["1,234"], decimal="."), [1234])


def test_one_column_settles_the_decimal_mark_for_the_others():
    block = read({"a": ["1.234"], "b": ["2,5"]}, ["a", "b"], AsNumbers)[0]
    assert block[AsNumbers("a")][0] == 1234


@pytest.mark.parametrize("bad", ["abc", "1.5.2", "12 kg", "1,5"])
def test_text_in_a_number_column(bad):
    with pytest.raises(InputError, match=f"row 3, column 'x': '{bad}' isn't a number"):
        parsed(AsNumbers, ["1.5", "2.5", bad])


@pytest.mark.parametrize(
    "text",
    ["2024-03-25", "2024/3/25", "25.03.2024", "25/03/24", "3/25/2024", "25 Mar 2024", "March 25th, 2024", "25-MAR-24",
     "Mon, 25 Mar 2024", "20240325", "2024-03-25 00:00:00", "2024-03-25T00:00:00.000Z", "3/25/2024 12:00 AM",
     "2024-03-25T02:00:00+02:00", "25Mar2024", "Mon Mar 25 00:00:00 2024",
     date(2024, 3, 25), datetime(2024, 3, 25), 20240325],
)  # fmt: skip
def test_dates(text):
    assert_array_equal(parsed(AsTimes, [text, None]), [datetime(2024, 3, 25, tzinfo=UTC).timestamp(), NAN])


def test_the_order_of_day_and_month_is_shown_or_given_but_never_guessed():
    february = parsed(AsTimes, ["2024-02-01"])[0]
    assert parsed(AsTimes, ["01/02/2024", "13/02/2024"])[0] == february
    assert parsed(AsTimes, ["02/01/2024"], day_first=False)[0] == february
    with pytest.raises(InputError, match=r"'01/02/2024' can be read.*data\.day_first"):
        parsed(AsTimes, ["01/02/2024"])
    with pytest.raises(InputError, match="isn't a date"):
        parsed(AsTimes, ["13/02/2024", "02/13/2024"])
    with pytest.raises(InputError, match="'13/02/2024' isn't a date"):
        parsed(AsTimes, ["01/02/2024", "13/02/2024"], day_first=False)


def test_each_column_may_show_its_own_order():
    block = read({"a": ["01/02/2024", "13/02/2024"], "b": ["02/01/2024", "02/13/2024"]}, ["a", "b"], AsTimes)[0]
    assert_array_equal(block[AsTimes("a")], block[AsTimes("b")])


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)))
def test_parts_of_dates(moment):
    seconds = parsed(AsTimes, [moment.isoformat(timespec="minutes")])
    parts = [date_part(seconds, part)[0] for part in ("day_of_year", "day", "weekday", "hour", "instant")]
    days = (moment - datetime(1970, 1, 1)) // timedelta(minutes=1) / 1440
    assert_allclose(
        parts, [moment.timetuple().tm_yday, moment.day, moment.weekday(), moment.hour + moment.minute / 60, days]
    )


def test_an_id_is_the_same_key_in_every_form():
    forms = [
        [12],
        [12.0],
        [" 12"],
        ["12.0"],
        np.float32([12]),
        [Decimal("12.00")],
        pa.array(["12"]).dictionary_encode(),
    ]
    assert len({parsed(AsKeys, cells).flat[0] for cells in forms}) == 1
    assert len({parsed(AsKeys, cells).flat[0] for cells in ([""], [None], [NAN], ["  "])}) == 1


def test_different_ids_stay_different():
    ids = ["7", "007", "ab", "Ab", "1.1", "1.10", str(2**63 + 1), str(2**63 + 2), "None", "NA", ""]
    assert len(set(parsed(AsKeys, ids).flat)) == len(ids)


def test_an_id_that_has_been_a_float_is_refused():
    with pytest.raises(InputError, match="too large to be an exact id"):
        parsed(AsKeys, [1.0, float(2**60)])


@pytest.mark.parametrize(
    "cells", [["a|b c", "", "1"], [" a | b c |", None, "1.0"], [["a", "b c"], [], ["1"]], ["['a', 'b c']", "[]", "[1]"]]
)
def test_lists(cells):
    keys = parsed(as_list, cells)
    assert_array_equal(keys.offsets, [0, 2, 2, 3])
    assert_array_equal(keys.flat, parsed(AsKeys, ["a", "b c", "1"]).flat)


def test_a_list_past_the_limit_is_refused_not_cut():
    with pytest.raises(InputError, match=r"row 2.*more than 100,000 items"):
        parsed(as_list, [[1], list(range(100_001))])


@given(st.sets(st.integers(0, 2**64 - 1), max_size=200), st.lists(st.integers(0, 2**64 - 1), max_size=20))
def test_key_index_agrees_with_a_dictionary(keys, others):
    positions = {key: position for position, key in enumerate(keys)}
    asked = [*positions, *others]
    found = KeyIndex(np.array(list(positions), np.uint64)).find(np.array(asked, np.uint64))
    assert found.tolist() == [positions.get(key, -1) for key in asked]


CELLS = st.none() | st.integers() | st.booleans() | st.text("aB0.1 \t\x1f-éTy", max_size=4)


@given(
    st.lists(CELLS | st.sampled_from(["1e+05", "2024-03-25T10:00Z", "1.50"]), max_size=3),
    st.builds(Folding, *[st.booleans()] * 3),
)
def test_the_fast_way_to_keys_agrees_with_the_parser(cells, folding):
    text = pa.array([str(c).lower() if type(c) is bool else c if c is None else str(c) for c in cells], pa.string())
    fast = plain_keys(cells, folding)
    assert fast is None or fast.tolist() == parse_keys(text, folding).flat.tolist()
