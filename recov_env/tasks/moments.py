"""Dates and times of day, as people write them. One that is ambiguous or has no year is not read.

Every text here is in lower case, with single spaces.
"""

import datetime
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from dateutil import parser

# Hours ahead of UTC. Some names stand for several zones.
_ZONES: dict[str, list[float]] = {
    **{"z": [0], "utc": [0], "gmt": [0], "bst": [1], "cet": [1], "cest": [2], "eet": [2]},
    **{"eest": [3], "ist": [1, 2, 5.5], "sgt": [8], "jst": [9], "aest": [10], "aedt": [11]},
    **{"est": [-5], "edt": [-4], "et": [-5, -4], "cst": [-6, 8], "cdt": [-5], "ct": [-6, -5]},
    **{"mst": [-7], "mdt": [-6], "mt": [-7, -6], "pst": [-8], "pdt": [-7], "pt": [-8, -7]},
}
_MONTH = rf"(?:{'|'.join(name.lower() for names in parser.parserinfo.MONTHS for name in names)})\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?(?:the )?"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        rf"{_MONTH} (?:the )?{_DAY}(?:, ?| )\d{{4}}",
        rf"{_DAY}\.?[ -](?:of )?{_MONTH},?[ -]\d{{4}}",
    ]
)
_CLOCK = r"\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d{1,6}0*+)?)?"
_TIME = rf"(?:12 )?(?:noon|midnight)|(?:{_CLOCK}|\d\d?(?= ?[ap]\.?m\b))(?: ?[ap]\.?m\b\.?)?"
_ZONE = "|".join(
    [
        r"(?: ?(?:utc|gmt) ?[-+]| ?\+)\d\d?(?::?\d\d)?",
        r"(?(iso)|(?(seconds) ?|(?!)))-\d\d:?\d\d",  # elsewhere it makes a range: 10:30-11:30
        rf" ?\(?(?:{'|'.join(_ZONES)})\b\)?",
    ]
)
MOMENT = re.compile(
    r"(?<![a-z\d])(?<!\d[.:])(?=[a-z\d])"
    rf"(?:{_WEEKDAY}(?P<date>{_DATE}))?"
    rf"(?:(?(date)(?:(?P<iso>t)|,? (?:at |from |[-@] )?))(?P<time>{_TIME})(?P<zone>{_ZONE})?"
    rf"(?(date)|(?:,? on {_WEEKDAY}(?P<date_after>{_DATE}))?))?"
    r"(?![a-z\d]|[.:]\d)",
    re.ASCII,
)
_OFFSET = re.compile(r"([-+])(\d\d??):?(\d\d)?$")
_LONGEST = 100  # characters


class Moment(NamedTuple):
    """A date, a time of day, or both."""

    date: datetime.date | None
    time: datetime.time | None
    zones: frozenset[float]  # the hours ahead of UTC that it may mean; none if it names no zone

    def equals(self, other: "Moment") -> bool:
        if self[:2] == other[:2]:
            return self.zones == other.zones or bool(self.zones & other.zones)
        ours, theirs = self._since_epoch(), other._since_epoch()
        return ours is not None and ours == theirs

    def cut_to(self, wanted: "Moment") -> "Moment":
        """This moment without the parts that `wanted` lacks."""
        return Moment(
            self.date if wanted.date else None,
            self.time if wanted.time else None,
            self.zones if wanted.zones else frozenset(),
        )

    def states(self, wanted: "Moment") -> bool:
        """Whether it gives the wanted moment. It may say more, or leave out a zone or 00:00."""
        date, time, zones = self.cut_to(wanted)
        if date and time is None and wanted.time == datetime.time():
            time = wanted.time
        return Moment(date, time, zones or wanted.zones).equals(wanted)

    def _since_epoch(self) -> datetime.timedelta | None:
        if self.date is None or self.time is None or len(self.zones) != 1:
            return None
        local = datetime.datetime.combine(self.date, self.time) - datetime.datetime.min
        return local - datetime.timedelta(hours=min(self.zones))


def moment_of(text: str) -> Moment | None:
    """The moment that the whole text is."""
    found = MOMENT.fullmatch(text) if len(text) <= _LONGEST else None
    return _read(found) if found else None


def moments_in(text: str) -> Iterator[Moment]:
    return filter(None, map(_read, MOMENT.finditer(text)))


def _read(found: re.Match[str]) -> Moment | None:
    date, time = found["date"] or found["date_after"], found["time"]
    try:
        return Moment(
            _date(date) if date else None, _time(time) if time else None, _zones(found["zone"])
        )
    except ValueError:
        return None


@functools.lru_cache(1024)
def _date(text: str) -> datetime.date:
    year = int(re.findall(r"\d{4}", text)[0])
    text = re.sub(r"the |(?<=[a-z])\.|\.(?= )", "", text).replace(",", " ")
    orders = [False] if text[:4].isdigit() else [False, True]
    readings = {parser.parse(text, dayfirst=dayfirst).date() for dayfirst in orders}
    if len(readings) > 1 or min(readings).year != year:
        raise ValueError("ambiguous")
    return readings.pop()


@functools.lru_cache(1024)
def _time(text: str) -> datetime.time:
    if text.endswith(("noon", "midnight")):
        return datetime.time(12 if text.endswith("noon") else 0)
    return parser.parse(text).time()


def _zones(text: str | None) -> frozenset[float]:
    """A zone's possible hours ahead of UTC. dateutil would read UTC+2 as two hours behind."""
    if offset := _OFFSET.search(text or ""):
        hours = int(offset[2]) + int(offset[3] or 0) / 60
        return frozenset([-hours if offset[1] == "-" else hours])
    return frozenset(_ZONES[text.strip(" ()")] if text else ())
