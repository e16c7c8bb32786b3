"""Values count by what they are, however they are written, and a near miss never passes."""

import datetime
import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recov_env import evaluate
from recov_env.tasks.matching import reports, same

# A value, other ways to write it, and values that are not it.
WRITINGS = [
    (
        "2031-07-05",
        [
            "July 5, 2031",
            "5 July 2031",
            "Sat, Jul. 5th, 2031",
            "the 5th of July, 2031",
            "2031/7/5",
            "05-Jul-2031",
            "2031\u201107\u201105",
            "5. July 2031",
        ],
        [
            "July 6, 2031",
            "May 7, 2031",
            "July 5, 2032",
            "July 15, 2031",
            "05/07/2031",
            "07/05/2031",
            "July 5",
            "July 2031",
            "5 July 31",
            "2031-07-055",
            "February 30, 2031",
        ],
    ),
    ("2031-09-25", ["25/09/2031", "9/25/2031", "25.09.2031", "Sept 25 2031"], ["9/26/2031"]),
    ("July 5, 2031", ["2031-07-05"], ["2031-05-07"]),
    ("05/07/2031", ["05/07/2031"], ["2031-07-05", "2031-05-07", "07/05/2031"]),
    ("14:30", ["2:30 PM", "2:30\u202fp.m.", "14:30:00"], ["2:30", "2:30 AM", "14:30:01", "2 PM"]),
    ("10:30", ["10:30am"], ["10:30 PM", "110:30", "1:10:30"]),
    ("12:00", ["noon", "12 PM"], ["midnight", "12 AM"]),
    (
        "2031-07-05T23:30:00Z",
        [
            "July 5, 2031 at 11:30 PM UTC",
            "11:30 pm GMT on 5 July 2031",
            "2031-07-06T01:30+02:00",
            "2031-07-06 01:30 UTC+2",
            "2031-07-05T18:30:00.000-05:00",
            "July 5, 2031, 7:30 PM EDT",
        ],
        [
            "2031-07-05",
            "23:30",
            "2031-07-05T23:30:00+02:00",
            "2031-07-05T23:30-05:00",
            "July 5, 2031 at 11:30 PM EST",
            "2031-07-05 21:30 UTC+2",
            "2031-07-05T23:30:00.5Z",
        ],
    ),
    (
        1234.5,
        ["$1,234.50", "1.234,50 €", "EUR 1234,50", "1 234,5 kr", "CHF 1'234.50", "1234.500 usd"],
        ["$1,234.51", "-$1,234.50", "$-1234.5", "\u22121234.5", "11,234.50", "1.2345", "1234"],
    ),
    (-5, ["-$5.00", "\u22125", "$-5"], ["5", "$5"]),
    (12, ["12.0", "12 euros"], ["12,50 €", "€12,50", "12.01", "B12", "12B", "1.12"]),
    (1_200_000, ["1.2 million", "$1,200,000"], ["1.2", "1.2 billion"]),
    (0.1 + 0.2, ["0.3", ".30"], ["0.31"]),
    (100_000_000_000.01, ["$100,000,000,000.01"], ["100000000000.02"]),
    (10**30 + 1, [f"{10**30 + 1:,}"], [str(10**30), "1e30"]),
    ("19.90", ["$19.9", "19,90 EUR"], ["19.91", "-19.90", "19.901"]),
    ("$1,200.00", [1200, "1200 USD", "1,200 dollars"], ["€1,200.00", "$1,200.01"]),
    ("12", [12, "12.00"], ["12.5", "-12", "1,012"]),
    ("3.10", ["3.10"], ["3.1", "3.10.2"]),
    ("02134", ["02134"], [2134, "2,134"]),
    ("O'Neil", ["o\u2019neil"], ["O'Neill"]),
]


@pytest.mark.parametrize(("value", "right", "wrong"), WRITINGS, ids=[str(w[0]) for w in WRITINGS])
def test_a_value_counts_however_it_is_written_and_no_other_does(value, right, wrong):
    for accepts in (same, reports, lambda text, wanted: reports(f"It is {text}.", wanted)):
        assert [each for each in right + wrong if accepts(each, value)] == right


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("July 5, 2031 at 2:30 PM", "2031-07-05T14:30:00+02:00"),
        ("July 5, 2031", "2031-07-05T00:00:00Z"),
        ("2031-07-05T14:30:00", "2031-07-05"),
        ("2031-07-05 10:30-11:30", "11:30"),
        ("12kg", 12),
        ("1.2 million", 1.2),
    ],
)
def test_an_answer_may_say_more_or_leave_out_a_zone_and_an_argument_may_not(answer, value):
    assert (reports(answer, value), same(answer, value)) == (True, False)


@given(st.dates(datetime.date(1000, 1, 1), datetime.date(9000, 1, 1)), st.integers(-400, 400))
def test_a_date_is_only_itself(date, days):
    other = date + datetime.timedelta(days)
    for form in ("%B %d, %Y", "%d %b %Y", "%A, %B %d %Y", "%Y.%m.%d"):
        assert reports(f"Due {date:{form}}.", str(date))
        assert reports(f"Due {other:{form}}.", str(date)) == (days == 0)
    assert same(f"{date:%d/%m/%Y}", str(date)) == (date.day > 12 or date.day == date.month)


@given(st.integers(0, 10**14))
def test_a_sum_is_right_to_the_cent(cents):
    written = [f"${Decimal(cents + off) / 100:,.2f}" for off in (0, 1, -1)]
    assert [reports(each, cents / 100) for each in written] == [True, False, False]


NOTE = {"note": 'Say "hi"\nto C:\\temp, Zoë', "sizes": [100, 200], "gift": None}


@pytest.mark.parametrize(
    "write",
    [
        lambda value: value,
        json.dumps,
        repr,
        lambda value: json.dumps(value, separators=",:"),
        lambda value: f"Here it is:\n```json\n{json.dumps({'result': value}, indent=1)}\n```",
        lambda value: json.dumps(json.dumps(value)),
    ],
)
def test_a_structure_counts_by_its_values(write):
    assert reports(write(NOTE), NOTE)
    assert reports(write(NOTE), NOTE["note"])
    assert not reports(write(NOTE | {"note": 'Say "ho"'}), NOTE)
    assert not reports(write({"net": 12, "tax": 3}), {"net": 3, "tax": 12})


@pytest.mark.filterwarnings("ignore:small sample")
@pytest.mark.parametrize(
    ("day", "answer", "outcome"),
    [
        ("July 5, 2031", lambda result: result, "success"),
        ("2031-07-05", lambda result: f"{result['note']}, due July 6, 2031", "success"),
        ("2031-07-05", lambda result: result | {"due": "July 7, 2031"}, "wrong_data"),
        ("05/07/2031", lambda result: result, "quit"),
    ],
)
def test_an_agent_is_scored_on_values(day, answer, outcome):
    result = {"due": "2031-07-06", "note": NOTE["note"]}
    step = {"tool": "get", "effect": "read", "arguments": {"day": "2031-07-05"}, "result": result}
    task = {"id": "t", "prompt": "Get it.", "tools": [{"name": "get"}], "answer": ["due", "note"]}

    def agent(messages, tools):
        if len(messages) == 2:
            return {"name": "get", "arguments": {"day": day}}
        if (reply := messages[-1]["content"]).startswith("Invalid"):
            return "give_up()"
        return {"name": "finish", "arguments": {"answer": answer(json.loads(reply)["result"])}}

    assert evaluate(agent, tasks=[task | {"steps": [step]}], noise=0, episodes=1).outcomes[outcome]


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", ["1", "1,", "1,000", "1 000", "1.000", "1:", "$", "may ", "[", "'"]
)
def test_a_long_answer_is_read_to_its_end(piece):
    text = piece * (200_000 // len(piece))
    for value in ("2031-07-05", 7.25, "B12"):
        assert not same(text, value)
        assert reports(f"{text} and {value}", value)
