import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import typing
import uuid
import zoneinfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellmark as bm
from bellmark.storage.codec import Decoder, Encoder


def there_and_back(value):
    encoder = Encoder()
    text = json.dumps({"value": encoder.encode(value), "objects": encoder.objects})
    return Decoder([array.copy() for array in encoder.arrays]).read(json.loads(text))


def typed(value):
    if isinstance(value, frozenset):
        return sorted(map(repr, map(typed, value)))
    if isinstance(value, tuple | list):
        return type(value), [typed(each) for each in value]
    return type(value), repr(value)


SIMPLE = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.dates()
)
LABELS = st.recursive(
    SIMPLE, lambda inner: st.lists(inner).map(tuple) | st.frozensets(inner), max_leaves=8
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(LABELS, max_size=4))
def test_labels_keep_their_types(labels):
    assert typed(there_and_back(labels)) == typed(labels)


@pytest.mark.parametrize(
    "label",
    [
        2**127 + 1,
        -0.0,
        "\ud800",
        [(1, True, 1.0, "1"), ()],
        datetime.date(2024, 2, 29),
        datetime.time(9, 30),
        datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
        datetime.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
        datetime.time(9, 30, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo")),
        datetime.timedelta(-3, 7, 11),
        decimal.Decimal("1.10"),
        fractions.Fraction(2, 3),
        uuid.UUID(int=5),
        1 + 2j,
        np.int8(-3),
        np.float32(0.1),
        np.bool_(True),
        np.str_("é"),
        np.str_(""),
        np.datetime64("2024-03"),
        {"tuple": [1], (1, 2): range(2, 9, 3)},
    ],
    ids=ascii,
)
def test_rarer_values_come_back_as_they_were(label):
    assert typed(there_and_back(label)) == typed(label)


def test_a_named_tuple_keeps_its_names():
    stock = collections.namedtuple("Stock", "shelf store")(2, (5, 1))
    back = there_and_back(stock)
    assert (back, back.shelf, repr(back)) == (stock, 2, repr(stock))


class Shelf(typing.NamedTuple):
    full: int
    empty: int

    def size(self):
        return self.full + self.empty


def test_a_named_tuple_is_the_users_own_where_their_program_has_it():
    assert there_and_back(Shelf(2, 3)).size() == 5


def test_what_is_shared_or_frozen_stays_so():
    array = np.arange(3)
    array.flags.writeable = False
    first, second, other = there_and_back([array, array, np.arange(3)])
    assert first is second
    assert (first.flags.writeable, other.flags.writeable) == (False, True)


@pytest.mark.parametrize(
    "label", [enum.IntEnum("Colour", "RED").RED, dataclasses.make_dataclass("Place", [])()]
)
def test_other_labels_are_refused_by_name(label):
    with pytest.raises(bm.ModelError, match=type(label).__name__):
        there_and_back(("fine", label))


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(bm.ModelError, match="nested"):
        there_and_back(loop)
