"""Choosing among a log's columns by their values, where more than one has a usual name."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from recov_env.core.classifier.statuses import read_status
from recov_env.tasks.traces.rows import TIME_OF_DAY, VERBS
from recov_env.tasks.traces.times import is_moment

Sample = Mapping[str, Sequence[Any]]  # by column: its first values that are not blank

_REQUEST_LINE = re.compile(r"[A-Z]+ \S+ HTTP/")


def _share(holds: Callable[[Any], object]) -> Callable[[Sequence[Any]], bool]:
    return lambda values: 2 * sum(map(bool, map(holds, values))) > len(values)


_are_request_lines = _share(lambda value: _REQUEST_LINE.match(str(value)))

# Whether a column's values are of the kind that each field needs.
_FITS: dict[str, Callable[[Sequence[Any]], bool]] = {
    "time": _share(lambda value: is_moment(value) or TIME_OF_DAY.match(str(value))),
    "status": _share(lambda value: read_status(str(value))),
    "tool": _share(lambda value: value not in VERBS and not str(value).isdigit()),
    # One id for a whole log is that of a session or a host.
    "request": lambda values: (
        (len(values) < 20 or len(set(map(str, values))) > 1) and not _are_request_lines(values)
    ),
}
_WORTH_A_NOTE = "time", "status", "tool"


def unfit(candidates: Mapping[str, Sequence[str]], sample: Sample) -> dict[str, list[str]]:
    """By field, the columns to pass over. The last that could serve a needed field is kept."""
    found = {}
    for field, fits in _FITS.items():
        names = candidates.get(field, ())
        poor = [name for name in names if not (sample.get(name) and fits(sample[name]))]
        if len(poor) < len(names) or field == "request":
            found[field] = [name for name in poor if field != "request" or sample.get(name)]
    paths = (name for name in candidates.get("path", ()) if name.lower() == "request")
    return found | {"path": [name for name in paths if not _are_request_lines(sample[name])]}


def doubts(candidates: Mapping[str, Sequence[str]], sample: Sample) -> list[str]:
    """A note for each field that another column, with other values, could serve as well."""
    notes = []
    for field in _WORTH_A_NOTE:
        fitting = [
            n for n in candidates.get(field, ()) if sample.get(n) and _FITS[field](sample[n])
        ]
        others = [name for name in fitting[1:] if sample[name] != sample[fitting[0]]]
        if others and others[0].lower() != "date":
            notes.append(
                f"{field} was read from {fitting[0]!r}, though {others[0]!r} could serve too; "
                f"--column {field}=NAME chooses"
            )
    return notes
