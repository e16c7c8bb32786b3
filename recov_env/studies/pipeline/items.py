"""Questions with numeric answers: generated, from a file, or given as a list.

An answer of "1,125" is 1125 in London and 1.125 in Berlin. The others of its file say which.
"""

import math
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from recov_env._util.columns import Columns, CsvRow
from recov_env._util.errors import brief, encodable, whole_number
from recov_env._util.files import Complaint, StrPath, files_in
from recov_env._util.hashing import pick
from recov_env.core import defaults
from recov_env.studies.pipeline.numbers import final_answer

MOST_DIFFICULT = 12

# Each verb has one meaning, so that a reader of any part of a line knows as much as it shows.
VERBS = {"has": "start", "gets": "add", "sells": "subtract", "multiplies": "multiply"}
_LINES = {
    "add": "It gets {number} more {things}.",
    "subtract": "It sells {number} {things}.",
    "multiply": "It multiplies its stock by {number}.",
}
_PLACES = ("shop", "stall", "market", "store", "kiosk", "warehouse")
_THINGS = ("apples", "pens", "books", "cups", "hats", "lamps", "eggs", "boxes")

Readings = dict[str, float]  # a value for each decimal mark that a cell may have been written with

_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]+[!?]?")
_ACCOUNTING = re.compile(r"^\(([$€£]?[\d.,' ]+)\)$|^([\d.,' ]+)-$")  # (3) and 3- are negative
_SPACING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}\b)")
_MARKED = re.compile(r"(?<!\d)\d+(?:[.,]\d+)+")
_NUMERALS = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?"),  # India groups by twos
    ",": re.compile(r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"),
}
_TO_PLAIN = {".": str.maketrans("", "", ","), ",": str.maketrans(",", ".", ".")}

ItemsArgument = StrPath | Sequence[Mapping[str, Any]]

_POOL = 1000  # generated problems, unless more are needed
_COLUMNS = Columns(
    {
        "question": ("question", "input", "problem", "prompt", "query", "text"),
        "answer": ("answer", "target", "solution", "label", "result", "output"),
    },
    required=[["question"], ["answer"]],
)
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|average)\s*:?\s*", re.IGNORECASE)


class Arithmetic(NamedTuple):
    """One operation of a generated problem."""

    name: str
    number: int


def compute(plan: list[Arithmetic]) -> int:
    total = 0
    for name, number in plan:
        results = {"start": number, "add": total + number, "subtract": total - number}
        total = results.get(name, total * number)
    return total


def word_problem(difficulty: int, *key: object) -> tuple[str, int]:
    """A question and its answer, of `difficulty` operations on numbers that never repeat."""
    largest, things = 10 * difficulty + 5, pick(_THINGS, "things", *key)
    plan = [Arithmetic("start", pick(range(6, largest), "start", *key))]
    lines = [f"A {pick(_PLACES, 'place', *key)} has {plan[0].number} {things}."]
    for step in range(difficulty):
        spans = {"add": largest, "subtract": min(largest, compute(plan)), "multiply": 5}
        options = {
            name: free
            for name, span in spans.items()
            if (free := sorted(set(range(2, span)) - {each.number for each in plan}))
            and (name != "multiply" or difficulty > 2)
        }
        name = pick(list(options), "operation", step, *key)
        plan.append(Arithmetic(name, pick(options[name], "number", step, *key)))
        lines.append(_LINES[name].format(number=plan[-1].number, things=things))
    return "\n".join([*lines, f"How many {things} does it have now?"]), compute(plan)


def _answers_in(rows: Sequence[CsvRow]) -> list[float | str]:
    """The number in each row's last cell, or else why there is none. The rows are of one file."""
    readings = [_readings(row.cells[-1]) for row in rows]
    marks = {mark for each in readings if len(each) == 1 for mark in each}
    # A spreadsheet separates with semicolons where the comma is the decimal mark.
    if not marks and not any(row.delimiter == ";" for row in rows):
        marks = {"."}
        _warn_of_commas(rows, readings)
    return [_chosen(row.cells[-1], each, marks) for row, each in zip(rows, readings, strict=True)]


def _chosen(cell: object, readings: Readings, marks: set[str]) -> float | str:
    if not readings:
        return f"no numeric answer, but {brief(cell)}"
    if not _is_in_doubt(readings):
        return next(iter(readings.values()))
    return readings[min(marks)] if len(marks) == 1 else _doubt(cell, readings)


def _warn_of_commas(rows: Sequence[CsvRow], readings: Sequence[Readings]) -> None:
    for row, each in zip(rows, readings, strict=True):
        if _is_in_doubt(each) and abs(each["."]) > abs(each[","]):
            doubt = _doubt(row.cells[-1], each)
            warnings.warn(f"{row.place}: {doubt}. Commas are taken for thousands.", stacklevel=1)
            return


def _is_in_doubt(readings: Readings) -> bool:
    return len(set(readings.values())) > 1


def _doubt(cell: object, readings: Readings) -> str:
    return (
        f"the answer {brief(cell)} may be {readings['.']:g} or {readings[',']:g}, and the others "
        "do not settle it; write it with no thousands separator, or with a fourth decimal"
    )


def _readings(cell: object) -> Readings:
    if isinstance(cell, str):
        return _text_readings(normalize("NFKC", cell).strip())
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return {}
    is_finite = abs(cell) < 1e300 and math.isfinite(cell)
    return dict.fromkeys(_NUMERALS, float(cell)) if is_finite else {}


def _text_readings(text: str) -> Readings:
    if _SPREADSHEET_ERROR.fullmatch(text):
        return {}
    text = _SPACING.sub("", _ACCOUNTING.sub(r"-\1\2", text))
    return {mark: value for mark in _NUMERALS if (value := _value(text, mark)) is not None}


def _value(text: str, mark: str) -> float | None:
    """The answer in a text with this decimal mark, or None if it cannot have that mark."""

    def read(misfit: str) -> float | None:
        def plain(numeral: re.Match[str]) -> str:
            fits = _NUMERALS[mark].fullmatch(numeral[0])
            return numeral[0].translate(_TO_PLAIN[mark]) if fits else misfit

        found = final_answer(_MARKED.sub(plain, text))
        return found.value if found else None

    # The working may hold anything, such as 1,2,3.
    # If it matters what stands in for a numeral that does not fit, the answer is such a numeral.
    return value if (value := read("1")) == read("2") else None


class Item(NamedTuple):
    question: str
    answer: float


class Items(NamedTuple):
    usable: tuple[Item, ...]
    skipped: tuple[str, ...]  # where each of the others stands, and what is wrong with it


def load_items(items: ItemsArgument, difficulty: int, seed: int = 0, least: int = 0) -> Items:
    whole_number("difficulty", difficulty, 1, MOST_DIFFICULT)
    if isinstance(items, str) and items == defaults.ITEMS:
        problems = (word_problem(difficulty, seed, n) for n in range(max(least, _POOL)))
        return Items(tuple(Item(text, float(answer)) for text, answer in problems), ())
    skipped: list[str] = []
    if isinstance(items, str | os.PathLike):
        files = files_in(Path(items), "*.jsonl", "*.json", "*.csv", "*.tsv")
        sources = [_rows(file, skipped.append) for file in files]
    elif isinstance(items, Sequence) and all(isinstance(each, Mapping) for each in items):
        given: Sequence[Any] = items
        cells = ([each.get(name) for name in Item._fields] for each in given)
        sources = [[CsvRow(f"items[{number}]", each) for number, each in enumerate(cells)]]
    else:
        raise TypeError(f"items must be 'generated', a path or a list of dicts, not {brief(items)}")
    usable = []
    for rows in sources:
        for row, answer in zip(rows, _answers_in(rows), strict=True):
            if not (isinstance(question := row.cells[0], str) and question.strip()):
                skipped.append(f"{row.place}: no question")
            elif _TOTAL.fullmatch(question):
                skipped.append(f"{row.place}: a spreadsheet's total, and no question")
            elif isinstance(answer, str):
                skipped.append(f"{row.place}: {answer}")
            else:
                usable.append(Item(encodable(question.strip()), answer))
    if not usable:
        raise ValueError(f"no usable item: {skipped[0] if skipped else 'there are none at all'}")
    return Items(tuple(usable), tuple(skipped))


def _rows(file: Path, on_broken_line: Complaint) -> list[CsvRow]:
    rows = _COLUMNS.rows(file, on_broken_line)
    return [row._replace(place=f"{file}, {row.place}") for row in rows]
