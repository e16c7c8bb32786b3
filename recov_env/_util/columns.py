"""Named columns from CSV or JSON Lines, as people export them. Rows are streamed."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from recov_env._util.files import MAX_RECORD, Complaint, plain_name, read_lines, read_records
from recov_env._util.masking import anonymous

BATCH = 512  # rows

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines from the top
_MOST_NAMED, _LONGEST_NAME = 60, 40  # columns and characters, in a message
_JSON_START = re.compile(r'\s*(\{\s*("|$|\})|\[\s*(\{|\]|$))')


class CsvRow(NamedTuple):
    place: str  # such as "line 7"
    cells: list[Any]  # one for each column; None where the file has none
    delimiter: str = ""  # between them, if the file is CSV


class CsvBatch(NamedTuple):
    """Some rows of a CSV file, column by column."""

    lines: Sequence[int]  # on which each ends
    columns: list[Sequence[str] | None]  # None where the file has none
    delimiter: str


@dataclass(frozen=True)
class Columns:
    """The columns to look for, each with its usual names, the best first.

    Case and punctuation do not count.
    """

    names: Mapping[str, Sequence[str]]
    required: Sequence[Sequence[str]]  # at least one column of each group
    advice: str = ""  # for a file that lacks one

    def choosing(self, chosen: Mapping[str, str]) -> "Columns":
        """A copy in which some columns have the user's own name, and are required."""
        names = {**self.names, **{column: (name,) for column, name in chosen.items()}}
        return Columns(names, [*self.required, *([column] for column in chosen)], self.advice)

    def without(self, passed_over: Mapping[str, Sequence[str]]) -> "Columns":
        """A copy in which some columns have lost some of their names."""
        keys = {column: set(map(_key, names)) for column, names in passed_over.items()}
        names = {
            column: [name for name in usual if _key(name) not in keys.get(column, ())]
            for column, usual in self.names.items()
        }
        return Columns(names, self.required, self.advice)

    def candidates(self, header: Sequence[str]) -> dict[str, list[str]]:
        """For each column, every heading that could stand for it, the best first."""
        headings = {_key(name): name for name in reversed(header)}
        return {
            column: list(dict.fromkeys(headings[k] for k in map(_key, names) if k in headings))
            for column, names in self.names.items()
        }

    def header_of(self, path: Path) -> list[str]:
        """The headings of a CSV file."""
        return self._find_header(path, read_lines(path))[2]

    def rows(self, path: Path, on_broken_line: Complaint) -> Iterator[CsvRow]:
        read = self._json_rows if is_json(path) else self._csv_rows
        return read(path, on_broken_line)

    def places(self, header: Sequence[str]) -> list[int | None]:
        keys = [_key(name) for name in header]
        return [
            next((keys.index(key) for key in map(_key, names) if key in keys), None)
            for names in self.names.values()
        ]

    def lacking(self, places: Sequence[object]) -> list[Sequence[str]]:
        found = {name for name, place in zip(self.names, places, strict=True) if place is not None}
        return [group for group in self.required if not found & set(group)]

    def no_header(self, path: Path, header: Sequence[str]) -> ValueError:
        group = self.lacking(self.places(header))[0]
        usual = ", ".join(name for column in group for name in self.names[column][:4])
        if header and header[0].startswith("<"):
            return ValueError(f"{path} is XML or HTML; export it as CSV or JSON")
        has = anonymous(", ".join(name[:_LONGEST_NAME] for name in header[:_MOST_NAMED]))
        problem = f"{path} has no column for {' or '.join(group)}, such as {usual}; it has {has!r}"
        return ValueError("; ".join(filter(None, (problem, self.advice))))

    def _json_rows(self, path: Path, on_broken_line: Complaint) -> Iterator[CsvRow]:
        places_by_keys: dict[tuple[str, ...], list[int | None]] = {}
        prefix = f"{path}, "
        for where, record in read_records(path, on_broken_line):
            if not isinstance(record, dict):
                on_broken_line(f"{where}: not a JSON object")
                continue
            if (places := places_by_keys.get(keys := tuple(record))) is None:
                places = places_by_keys[keys] = self.places(keys)
            values = list(record.values())
            yield CsvRow(
                where.removeprefix(prefix), [None if n is None else values[n] for n in places]
            )
        every = list(dict.fromkeys(key for keys in places_by_keys for key in keys))
        if every and self.lacking(self.places(every)):
            raise self.no_header(path, every)

    def _csv_rows(self, path: Path, on_broken_line: Complaint) -> Iterator[CsvRow]:
        for lines, columns, delimiter in self.batches(path, on_broken_line):
            for n, line in enumerate(lines):
                yield CsvRow(
                    f"line {line}", [each[n] if each else None for each in columns], delimiter
                )

    def batches(self, path: Path, on_broken_line: Complaint) -> Iterator[CsvBatch]:
        """Streams the rows of a CSV file, a batch at a time."""
        lines = read_lines(path)
        above, delimiter, header = self._find_header(path, lines)
        places, keys = self.places(header), [_key(name) for name in header]
        if twice := [header[n] for n in places if n is not None and keys.count(keys[n]) > 1]:
            raise ValueError(f"{path}, line {above}: two columns are named {twice[0]!r}")
        for numbers, rows in _parsed(path, lines, delimiter, above):
            is_even = set(map(len, rows)) == {len(header)} and header not in rows
            if not (is_even and all(map(str.strip, map("".join, rows)))):
                even = _evened(path, dict(zip(numbers, rows, strict=True)), header, on_broken_line)
                numbers, rows = list(even), list(even.values())
            if columns := list(zip(*rows, strict=True)):
                yield CsvBatch(
                    numbers, [None if n is None else columns[n] for n in places], delimiter
                )

    def _find_header(self, path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
        """The first line that names the columns, under whichever delimiter makes it do so."""
        nearest: tuple[int, int, list[str]] = (-1, 0, [])
        for number, line in enumerate(itertools.islice(lines, _HEADER_WITHIN), 1):
            for mark in _DELIMITERS:
                header = next(csv.reader([line[:65_000]], delimiter=mark, skipinitialspace=True))
                places = self.places(header)
                if not self.lacking(places):
                    return number, mark, header
                nearest = max(nearest, (sum(n is not None for n in places), len(header), header))
        raise self.no_header(path, nearest[2])


def is_json(path: Path) -> bool:
    if (first := next(filter(str.strip, read_lines(path)), None)) is None:
        raise ValueError(f"{path} is empty")
    return bool(_JSON_START.match(first[:200])) or plain_name(path).endswith((".json", ".jsonl"))


def _parsed(
    path: Path, lines: Iterator[str], delimiter: str, above: int
) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    """Batches of rows, each paired with the numbers of the lines that its rows end on."""
    csv.field_size_limit(MAX_RECORD)  # a cell may hold a whole traceback or page
    reader, last = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), above
    try:
        while rows := list(itertools.islice(reader, BATCH)):
            numbers: Sequence[int] = range(last + 1, above + reader.line_num + 1)
            if len(numbers) > len(rows):
                heights = (1 + "".join(cells).count("\n") for cells in rows)
                numbers = list(itertools.accumulate(heights, initial=last))[1:]
            yield numbers, rows
            last = numbers[-1]
    except csv.Error as error:
        where = f"{path}, line {above + reader.line_num}"
        raise ValueError(f"{where}: not valid CSV: {error}; is a quote left open?") from None


def _evened(
    path: Path, rows: Mapping[int, list[str]], header: list[str], on_broken_line: Complaint
) -> dict[int, list[str]]:
    """By line, the rows that have data, each as wide as the header."""
    width, even = len(header), {}
    for line, cells in rows.items():
        if "".join(cells[width:]).strip():
            on_broken_line(f"{path}, line {line}: {len(cells)} cells under {width} headings")
        elif cells != header and "".join(cells).strip():
            even[line] = (cells + [""] * width)[:width]
    return even


@functools.lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())
