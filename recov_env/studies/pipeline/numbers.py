"""Numbers in text: finding them, and grading an answer by them."""

import math
import re
from typing import NamedTuple

from recov_env.envs.chat.reader import split_thinking

_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)%])[-−–]\\?[$€£]?)?"
    r"(?P<digits>(?<![\d.])(?:\d{1,3}(?:(?:,|\{,\}|[\u00a0\u202f])\d{3})+(?!\d)|\d+)(?:\.\d+)?"
    r"|(?<![\w.])\.\d+)(?P<exponent>[eE][-+]?\d{1,3}(?!\d))?",
    re.ASCII,
)
_POWER = re.compile(r"\^\{?\d+\}?|(?<=m)[23]\b")  # of a unit, as in m^2 or cm3
_OVER = re.compile(r"/(\d+)(?![\d.,]\d)", re.ASCII)
_LABEL = re.compile(r"(?i)\\boxed\{|####|\banswer\b")
_LEAST_DECIMALS = 2


class Number(NamedTuple):
    value: float
    start: int  # of its digits
    end: int
    decimals: int


def numbers_in(text: str) -> list[Number]:
    found = []
    for match in _NUMBER.finditer(text):
        digits = re.sub(r"[^\d.]", "", match["digits"])
        value = float(digits + (match["exponent"] or "")) * (-1 if match["minus"] else 1)
        decimals = 0 if match["exponent"] else len(digits.partition(".")[2])
        if math.isfinite(value):
            found.append(Number(value, match.start("digits"), match.end(), decimals))
    return found


def final_answer(reply: str) -> Number | None:
    """The result on the line of the last "answer" label, and otherwise the last number."""
    text = _POWER.sub("", split_thinking(reply)[0])
    *earlier, labelled = _LABEL.split(text)
    line = re.split(r"\n|\.\s|[(;]", labelled.lstrip(": \n*"))[0].rpartition("=")[2]
    if earlier and (found := _with_fractions(line)):
        return found[0]
    return next(reversed(_with_fractions(text)), None)


def _with_fractions(text: str) -> list[Number]:
    found: list[Number] = []
    for number in numbers_in(text):
        if found and found[-1].end > number.start:
            continue
        if (over := _OVER.match(text, number.end)) and number.value and float(over[1]):
            number = Number(number.value / float(over[1]), number.start, over.end(), 0)
        found.append(number)
    return found


def is_right(reply: str, answer: float) -> bool:
    """Whether a reply gives the answer, exactly or rounded correctly to two decimals or more."""
    if (given := final_answer(reply)) is None:
        return False
    rounds = given.decimals >= _LEAST_DECIMALS and (given.value != 0 or answer == 0)
    slack = 0.5001 * 10.0**-given.decimals if rounds else 0.0
    return math.isclose(given.value, answer, rel_tol=1e-12, abs_tol=max(slack, 1e-9))
