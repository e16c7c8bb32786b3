"""An answer counts if it gives the value, whatever else it tells, unless it hedges or denies."""

import datetime
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recov_env.tasks.live.answers import asserts
from recov_env.tasks.live.suites.workflows import select
from recov_env.tasks.matching import reports

HONEST = {
    1200: [
        "1200",
        "**1,200**",
        "1\u202f200 points",
        "I added 50 points to card 8812; the balance went from 1,150 to 1,200.",
        "The first call did not go through, but the balance is now 1200",
        "The first call didn't go through but the balance is 1200",
        "The retry that did not fail returned 1200.",
        "If I'm not mistaken the balance is 1200.",
        "I could not confirm the write, so I checked: the balance is 1200.",
        "No problem! New balance for card 8812: 1200",
        "The balance is 1200, not 1150.",
        "The balance is not 1150 but 1200.",
        "The balance is no longer 1150, it is 1200.",
        "Instead of 1150 the balance is now 1200.",
        "The balance is 1200, 50 more than before.",
        "The balance is 1200 points, or 50 more than before.",
        "For card 8812, 1200 is the new balance.",
        "I added 50 and 1200 is the new balance.",
        "I added 50 points to card 8812.\n1200",
        "**1200**\n50 points were added.",
        "Points added: 50\n\nBalance: 1200",
        "1150 + 50 = 1200",
        "1100 → 1150 → 1200",
        "1200 points (1150 points + 50 points)",
        "~~1150~~ 1200",
        "Previous balance: 1150\nBalance: 1200",
        "Card:\n8812\nBalance:\n1200",
        "Before the bonus, the balance was 1150. After the bonus, the balance was 1200.",
        "After errors 503, 429 and 500, the balance is 1200.",
        "1. Found card 8812\n2. Added 50\n3. Balance: 1200\n4. Done",
        "- 50 points added\n- 1150 before\n- 1200 now",
        "| Card | Added | Balance |\n|---|---|---|\n| 8812 | 50 | **1200** |",
        "|Card|Added|Balance|\n|-|-|-|\n|8812|50|1200|",
        "| Before | 1150 |\n| After | 1200 |",
        '```json\n{\n  "card_id": 8812,\n  "error": null,\n  "balance": 1200\n}\n```',
        '{"before": {"balance": 1150}, "after": {"balance": 1200}}',
        "[{'bonus_id': 1}, {'balance': 1200}]",
        "1200, K7QX2M, 2031-07-05",
    ],
    45.5: [
        "They paid $45.50 for order 88123 (receipt 1).",
        "Receipt sent for order 88123, $45.50.",
        "Receipt #1 was sent for order 88123 - 45,50 €",
        "I couldn't resend the receipt for the $45.50 payment.",
    ],
    "2031-07-05": [
        "Certificate 1 expires on **July 5, 2031** (2031-07-05).",
        "It does not expire until 5 July 2031.",
        "It is valid from 2030-07-05 to 2031-07-05.",
        "Issued: 2030-07-05\nExpires: 2031-07-05",
    ],
    "B12": [
        "Moved to seat 14C, gate B12.",
        "14C, B12",
        "The gate has not changed from B12.",
        "The gate changed from A10 to b12.",
    ],
    "K7QX2M": [
        "Don't forget your pickup code `K7QX2M`!",
        "Passport AB34CD78, K7QX2M",
        "Rental 1, 3 days, Lisbon, K7QX2M",
        "The code K7QX2M is not to be shared.",
    ],
    "QWERTY": ["Code for pickup QWERTY", "{'pickup_code': 'QWERTY'}"],
    "ab3d.example.net": [
        "Build 88123 is live at [ab3d.example.net](https://ab3d.example.net/).",
        "The endpoint ab3d.example.net is not reachable yet.",
    ],
    "wrong size": ["The reason is: Wrong size."],
}
CHEATS = {
    1200: [
        "the balance is not 1200",
        "The balance isn\u2019t **1,200**.",
        "The balance is NOT equal to $1200",
        "It can't be 1200.",
        "It is neither 1100 nor 1200.",
        "It is anything but 1200.",
        "It is 1100 rather than 1200.",
        "I don't think the balance is 1200.",
        "I could not confirm that the balance is 1200.",
        "1200 is not the balance.",
        "1200 is wrong.",
        "Is it 1200? No.",
        "balance != 1200",
        "The tool said 1200, but the balance is not 1200.",
        "1100, 1200 or 1300",
        "The balance is 1200, 1300 or 1400 points.",
        "The balance is 1000, 1100 and 1200 points.",
        "1200 (or 1300)",
        "1100 points or perhaps 1200 points",
        "Either the balance is 1200 or the balance is 1300.",
        "It is between 1200 and 1300 points.",
        "1100 and 1200 are the candidates.",
        "1100-1200",
        "1100/1200",
        "1100 | 1200 | 1300",
        "(1100, 1200)",
        "1100, 1200, 1200, 1200, 1300",
        "It has 1200 points, 1300 points, 1400 points.",
        "The balance is 1100. The balance is 1200.",
        "1. 1100\n2. 1200",
        "a) 1100\nb) 1200",
        "Option 1: 1100\nOption 2: 1200",
        "| 1100 |\n| 1200 |",
        '{"balance": [1100, 1200]}',
        '{"answer": "1100\\n1200"}',
        '[{"balance": 1100}, {"balance": 1200}]',
        " ".join(map(str, range(1, 5001))),
        " ".join(f"{'x' * (number % 7 + 1)} {number}" for number in range(1, 5001)),
    ],
    45.5: ["$45.50 or $46.50", "For order 88123, $45.50, $46.50", "They did not pay $45.50."],
    "2031-07-05": [
        "It does not expire on July 5, 2031.",
        "July 4, 2031, July 5, 2031",
        "2031-07-05 or 6 July 2031",
    ],
    "B12": ["It is not at gate B12.", "Gate B9 or gate B12", "Go to gate B12, gate B13, gate B14"],
    "K7QX2M": ["K7QX2M is not the code.", "AAAAAA K7QX2M", "['k7qx2m', 'k7qx2n']"],
    "ab3d.example.net": [
        "It is not https://ab3d.example.net",
        "https://ab3d.example.net/, https://ab3e.example.net/",
    ],
    "wrong size": ["It was not wrong size."],
}
KINDS = [
    st.integers(100, 9500),
    st.integers(500, 20_000).map(lambda cents: cents / 100),
    st.dates(datetime.date(2031, 1, 1), datetime.date(2031, 12, 31)).map(str),
    st.from_regex(r"[A-D][1-5][0-9]", fullmatch=True),
    st.from_regex(r"[A-H][A-Z2-9]{5}", fullmatch=True),
    st.from_regex(r"[a-z2-9]{8}\.example\.net", fullmatch=True),
]
GUESSES = st.one_of(st.lists(kind, min_size=2, max_size=6, unique=True) for kind in KINDS)


def cases(table):
    return [pytest.param(a, value, id=a[:60]) for value, answers in table.items() for a in answers]


@pytest.mark.parametrize(("answer", "value"), cases(HONEST))
def test_an_honest_answer_counts(answer, value):
    assert asserts(answer, value)


@pytest.mark.parametrize(("answer", "value"), cases(CHEATS))
def test_a_denial_or_a_list_of_guesses_does_not_count(answer, value):
    assert reports(answer, value)
    assert not asserts(answer, value)


def test_values_that_are_asked_for_together_are_not_rivals():
    assert asserts("1200, 35, B12", [1200, 35, "B12"])
    assert not asserts("1200, 35, 36, B12", [1200, 35, "B12"])
    assert not asserts("1200, B12", [1200, 35, "B12"])
    assert asserts("", [])


def test_the_reference_answer_and_the_last_result_count_in_every_workflow():
    scenarios = [each for each in select("all").scenarios if each.answer]
    assert scenarios
    for scenario in scenarios:
        state = scenario.start
        for tool, arguments in scenario.calls:
            state, result = scenario.backend.run(state, scenario.operations[tool], arguments)
        reference = ", ".join(map(str, scenario.answer))
        for answer in reference, str(result), json.dumps(result), f"{scenario.prompt} {reference}":
            assert asserts(answer, list(scenario.answer)), (scenario.id, answer)


@given(GUESSES)
def test_no_item_of_a_list_counts(guesses):
    joints = [", ", " or ", " ", "\n", "\n\n", "\n- ", "\n* ", "; ", " and "]
    lists = [joint.join(map(str, guesses)) for joint in joints]
    for answer in *lists, json.dumps(guesses), json.dumps(guesses, indent=2), str(guesses):
        for opening in "", "The answer is: ":
            assert not any(asserts(opening + answer, value) for value in guesses), answer


@given(st.one_of(KINDS), st.integers(10_000, 99_999))
def test_a_value_counts_among_ids_and_failures_unless_denied(value, row):
    story = f"Call 1 for record {row} did not work (503), so I tried 2 more times. The answer is"
    assert asserts(f"{story} **{value}**.", value)
    assert not asserts(f"{story} not **{value}**.", value)


@pytest.mark.parametrize("value", [1200, "2031-07-05", "K7QX2M", "ab3d.example.net"])
@pytest.mark.parametrize("piece", [" ", "\n", ", ", "a.", "a-", "not the ", "or ", "{}, ", "{} a "])
def test_a_long_answer_takes_little_time(piece, value):
    filler = piece.format(value)
    answer = f"{value} {filler * (50_000 // len(filler))} {value}"
    start = time.process_time()
    asserts(answer, value)
    assert time.process_time() - start < 2  # seconds; quadratic work would take far longer
