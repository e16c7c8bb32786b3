"""Which call is which."""

import dataclasses
import datetime
import inspect
import sqlite3
import time
import uuid
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from recov_env.core.tools.arguments import Parameters
from recov_env.core.tools.matching import CallIndex, Likeness, fingerprint
from recov_env.core.tools.tool import Tool

SAME, NEAR, DIFFERENT = Likeness.SAME, Likeness.NEAR, Likeness.DIFFERENT
ONE, TWO = (str(uuid.UUID(int=n * 7**40)) for n in (1, 2))
PROSE, REWORDED = "Your refund is on its way", "We have sent you the money"


class Order(BaseModel):
    id: int
    note: str | None = None


@dataclasses.dataclass
class Parcel:
    weight: float


class Plain:
    def __init__(self, number):
        self.number = number


class RunContext:
    pass


def send(*args, **kwargs): ...


def of(arguments, args=(), function=send, **declared):
    parameters, tool = (
        Parameters(function),
        Tool(function, declared.pop("effect", "write"), **declared),
    )
    return fingerprint(tool, parameters, parameters.given(args, arguments))


@pytest.mark.parametrize(
    ("first", "then", "likeness"),
    [
        (7, "7", SAME),
        (7, 7.0, SAME),
        (12.5, Decimal("12.50"), SAME),
        (100, Decimal("1E+2"), SAME),
        ("007", 7, DIFFERENT),
        ("1.10", "1.1", NEAR),
        ("1200.50", 1200.5, NEAR),
        (2**64, 2**64 + 1, DIFFERENT),
        (float("nan"), float("nan"), SAME),
        ("Rivermist", " RIVERMIST", SAME),
        ("Rivermist", "San Francisco", DIFFERENT),
        ("Ann Lee", "Bo Ray", DIFFERENT),
        ("Mary Ann Lee", "Mary Ann Ray", DIFFERENT),
        ("Jos\u00e9", "Jose\u0301", SAME),
        ("山田太郎", "佐藤花子", DIFFERENT),
        (
            "ご注文の返金が完了しましたのでお知らせします",
            "返金の手続きが終わりましたことをご連絡します",
            NEAR,
        ),
        (PROSE, f"{PROSE.upper()}.", SAME),
        (PROSE, REWORDED, NEAR),
        (PROSE, "Refunded", NEAR),
        (ONE, TWO, NEAR),
        (f"req-{ONE}", f"req-{TWO}", NEAR),
        (uuid.UUID(ONE), ONE, SAME),
        ("2026-01-05T10:00:01Z", "2026-01-05T10:00:09Z", NEAR),
        (datetime.datetime(2026, 1, 5, 10), datetime.datetime(2026, 1, 5, 10, 1), NEAR),
        ("2026-01-05T10:00:00Z", "2026-01-05 11:00+01:00", SAME),
        ("2026-01-05T10:00:00Z", "2026-01-06T10:00:00Z", DIFFERENT),
        pytest.param(time.time(), time.time() + 1, NEAR, id="now"),
        pytest.param(time.time_ns(), time.time_ns() + 1, NEAR, id="now in ns"),
        (1_234_567_890, 1_234_567_891, DIFFERENT),
        (datetime.date(2026, 1, 5), "2026-01-05", SAME),
        ("2026-01-05", "2026-01-06", DIFFERENT),
        (["ann", "bo"], ("Bo", "Ann"), SAME),
        (["ann", "bo"], ["ann", "bo", "bo"], DIFFERENT),
        ({"id": 7, "note": PROSE}, {"note": REWORDED, "id": 7}, NEAR),
        ({"apple": 1}, {"apple": 1, "pear": 1}, NEAR),
        ({"apple": 1}, {"pear": 1}, DIFFERENT),
        (Order(id=7), Order(id=7, note=PROSE), SAME),
        (Order(id=7), Order(id=7, note="again"), NEAR),
        (Order(id=7, note=""), Order(id=7, note=PROSE), NEAR),
        ([{"id": 7}], [{"id": 7, "note": PROSE}], NEAR),
        (SecretStr("4111"), SecretStr("4222"), DIFFERENT),
        ("DE89 3704 0044 0532 0130", "DE89 3704 0044 0532 0131", DIFFERENT),
        (uuid.UUID(ONE), uuid.UUID(ONE).hex, SAME),
        ([{"id": 1, "ref": ONE}, {"id": 2}], [{"id": 2}, {"id": 1, "ref": TWO}], NEAR),
        (Order(id=7), {"id": 7}, SAME),
        (Parcel(1), Parcel(2), DIFFERENT),
        (Plain(1), Plain(1), SAME),
        (Plain(1), Plain(2), DIFFERENT),
        (b"one", bytearray(b"one"), SAME),
        (RunContext(), RunContext(), SAME),
        (None, "x", SAME),
    ],
)
def test_two_values_beside_one_that_identifies(first, then, likeness):
    one, other = (of({"to": "ann", "value": each}) for each in (first, then))
    assert one.likeness(other) is other.likeness(one) is likeness


@pytest.mark.parametrize(
    ("first", "then", "likeness"),
    [
        ({"text": PROSE}, {"text": PROSE}, SAME),
        ({"text": PROSE}, {"text": REWORDED}, DIFFERENT),
        ({"order": ONE}, {"order": TWO}, DIFFERENT),
        ({"order": ONE, "why": PROSE}, {"order": ONE, "why": REWORDED}, NEAR),
        ({"order": ONE, "request_id": ONE}, {"order": ONE, "request_id": TWO}, NEAR),
        ({"order": ONE, "at": "2026-01-05T10:01"}, {"order": ONE, "at": "2026-01-05T10:02"}, NEAR),
        ({"user": ONE, "order": ONE}, {"user": ONE, "order": TWO}, DIFFERENT),
        ({"id": 7}, {"id": 7, "urgent": True}, SAME),
        ({"id": 7, "name": "ann"}, {"id": 7, "email": "a@b.c"}, NEAR),
        ({"name": "ann"}, {"email": "a@b.c"}, DIFFERENT),
    ],
)
def test_what_the_calls_share_decides(first, then, likeness):
    assert of(first).likeness(of(then)) is likeness


def test_positions_keep_their_order_and_are_named():
    def pay(bill, amount=1): ...

    assert of({}, ("a", "b")).likeness(of({}, ("b", "a"))) is DIFFERENT
    assert of({}, (7, 2), pay) == of({"amount": 2, "bill": 7}, (), pay)


@given(st.lists(st.integers(), max_size=4), st.dictionaries(st.sampled_from("abcd"), st.integers()))
def test_arguments_are_named_just_as_python_binds_them(args, kwargs):
    def pay(a, b, c=0): ...

    try:
        bound = inspect.signature(pay).bind(*args, **kwargs).arguments
    except TypeError:
        bound = None
    assert Parameters(pay).given(args, kwargs) == bound


def test_same_decides_with_defaults_and_prose():
    def mail(to, text, copy=False): ...

    def likeness(same, **changes):
        first = {"to": "ann", "text": PROSE}
        return of(first, (), mail, same=same).likeness(of(first | changes, (), mail, same=same))

    assert likeness(["to"], text="Hi", copy=True) is SAME
    assert likeness(["to", "text"], text=REWORDED) is DIFFERENT
    assert likeness(["to", "copy"], copy=True) is DIFFERENT


def test_same_can_name_a_field():
    def likeness(other):
        one, two = (of({"order": each}, same=["order.id"]) for each in (Order(id=7), other))
        return one.likeness(two)

    assert (likeness({"id": 7, "note": "again"}), likeness(Order(id=8))) == (SAME, DIFFERENT)
    one, two = (of({"order": {"id": each}}, same=["order.idd"]) for each in (7, 8))
    assert one.likeness(two) is DIFFERENT


def test_a_key_is_kept_apart_and_keeps_its_case():
    one, other = (of({"id": 7, "idempotency_key": key}, effect="keyed") for key in "kK")
    assert (one.likeness(other), one.key, other.key) == (SAME, "k", "K")


def test_a_fingerprint_is_of_the_arguments_as_they_were():
    order = {"items": [1]}
    before = of({"order": order})
    order["items"].append(order)  # which is also a cycle
    assert before.likeness(of({"order": order})) is DIFFERENT


def test_an_object_with_no_value_does_not_identify():
    one, other = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    first = of({"id": 7, "db": one})
    assert [first.likeness(of({"id": 7, "db": each})) for each in (one, other)] == [SAME, NEAR]
    one.close()
    other.close()


VALUES = st.sampled_from(
    [1, 2, "ann", ONE, TWO, PROSE, [1, ONE], [1, TWO], {"x": 1}, {"x": 1, "y": 2}]
)
CALLS = st.dictionaries(st.sampled_from("abc"), VALUES).map(of)


@given(st.lists(CALLS, max_size=30), CALLS, st.sampled_from([SAME, NEAR]))
def test_the_index_finds_what_a_scan_would(calls, wanted, likeness):
    index = CallIndex()
    for number, call in enumerate(calls):
        index.add(call, number)
    scanned = [number for number, call in enumerate(calls) if call.likeness(wanted) >= likeness]
    assert sorted(index.find(wanted, likeness)) == scanned
