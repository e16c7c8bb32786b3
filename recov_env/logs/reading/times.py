"""Times as logs write them, in seconds since the epoch."""

import email.utils
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import dateutil.parser

from recov_env._util.errors import brief

_EPOCH = datetime(1970, 1, 1)
_YEAR_FIRST = re.compile(r"(\d{4})[/.](\d\d)[/.](\d\d)")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})[/.-](\d{2,4})\b")
_ON_A_CLOCK_FACE = re.compile(r"\d{4}-\d\d-\d\d,? +\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?Z?")
_OF_AN_ACCESS_LOG = re.compile(r"\d\d/[A-Za-z]{3}/\d{4}:")
# To the minute, second or millisecond. No unit since the epoch has so many digits in this century.
_COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d([0-5]\d(\d{3})?)?")
_EARLIEST = 1e8  # seconds since the epoch, in 1973
_ROUNDED = re.compile(r"\d[.,]?\d{0,8}[eE]\+?\d+")


class AmbiguousTimeError(ValueError):
    """The whole log could be read in more than one way."""


def is_moment(given: object) -> bool:
    """Whether it is a date, or a time since the epoch, and so no length of time."""
    try:
        return TimeReader(None).seconds(given) > _EARLIEST
    except ValueError as error:
        return isinstance(error, AmbiguousTimeError)


class TimeReader:
    def __init__(self, pattern: str | None, every_time: Callable[[], Iterable[object]] = tuple):
        # `every_time` reads the log's times again. It is called if one could be read two ways.
        self._pattern, self._every_time = pattern, every_time
        self._has_zones: bool | None = None
        self._is_day_first: bool | None = None

    def seconds(self, given: object) -> float:
        """A time in seconds since the epoch. Raises ValueError for what is no time."""
        if isinstance(given, int) and given > 1e11:  # which may be a date without its dashes
            given = str(given)
        if isinstance(given, str):
            given = given.strip()
            if self._pattern or ":" in given or "-" in given[1:] or "/" in given or "T" in given:
                return self._of_date(given)
            if "e" in given.lower() and _ROUNDED.fullmatch(given):
                raise AmbiguousTimeError(f"the time {given} was rounded; export all of its digits")
            if _COMPACT.fullmatch(given):
                return self._of_date(f"{given[:8]}T{given[8:14]}.{given[14:]}".rstrip("."))
            given = given.replace(",", ".") if given.count(",") == 1 else given.replace(",", "")
        try:
            number = float(given)  # type: ignore[arg-type]
        except (OverflowError, TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"the time {brief(given)} cannot be read")
        while number > 1e11:  # milliseconds, microseconds or nanoseconds
            number /= 1000
        return number

    def all_alike(self, given: Sequence[Any]) -> list[float] | None:
        """The `seconds` of many times at once. None unless all are in one of two usual forms."""
        with suppress(OverflowError, TypeError, ValueError):
            if not self._pattern:
                return self._of_iso(given) if ":" in str(given[0]) else _since_epoch(given)
        return None

    def _of_iso(self, given: Sequence[str]) -> list[float]:
        moments = list(map(datetime.fromisoformat, given))
        self._of_date(given[0])  # which settles whether they have zones
        epoch = _EPOCH.replace(tzinfo=UTC) if self._has_zones else _EPOCH
        return [(moment - epoch).total_seconds() for moment in moments]

    def _of_date(self, text: str) -> float:
        try:
            if self._pattern:
                moment = datetime.strptime(text, self._pattern)
            else:
                moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._of_other_forms(text)
        has_zone = moment.tzinfo is not None
        if self._has_zones is not has_zone:
            if self._has_zones is not None:
                raise AmbiguousTimeError(f"some times have a zone and some do not, as at {text!r}")
            self._has_zones = has_zone
        return moment.timestamp() if has_zone else (moment - _EPOCH).total_seconds()

    def _of_other_forms(self, text: str) -> datetime:
        iso = _YEAR_FIRST.sub(r"\1-\2-\3", text.upper(), count=1)
        if not self._pattern and (date := _YEAR_LAST.match(text)):
            iso = self._as_iso(date) + iso[date.end() :]
        iso = re.sub(r" ?(UTC|GMT)$", "Z", iso)
        with suppress(ValueError):
            return datetime.fromisoformat(iso)
        with suppress(OverflowError, ValueError):
            if _ON_A_CLOCK_FACE.fullmatch(iso):
                return dateutil.parser.parse(iso)
            if _OF_AN_ACCESS_LOG.match(text):
                return datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z")
        if (moment := _http_date(text)) is None:
            raise ValueError(f"the time {brief(text)} cannot be read")
        return moment

    def _as_iso(self, date: re.Match[str]) -> str:
        """A date in ISO's order. Any one day after the 12th tells the order of the whole log's."""
        if self._is_day_first is None:
            dates = (_YEAR_LAST.match(str(each).strip()) for each in self._every_time())
            orders = (_is_day_first(each) for each in itertools.chain([date], dates) if each)
            self._is_day_first = next((each for each in orders if each is not None), None)
        if self._is_day_first is None or _is_day_first(date) not in (None, self._is_day_first):
            raise AmbiguousTimeError(
                f"in {brief(date.string)} the day and the month could be either way round; "
                "give --time-format, such as '%d/%m/%Y %H:%M:%S'"
            )
        day, month = (date[1], date[3]) if self._is_day_first else (date[3], date[1])
        return f"{date[4]}-{month:0>2}-{day:0>2}"


def _since_epoch(given: Sequence[Any]) -> list[float] | None:
    """Epoch times in seconds. None outside 2001 to 2033, where one could be an undashed date."""
    numbers = list(map(float, given))
    while 1e11 < numbers[0] < math.inf:
        numbers = [number / 1000 for number in numbers]
    is_rounded = isinstance(given[0], str) and "e" in "".join(given).lower()
    is_usual = min(numbers) >= 1e9 and max(numbers) < 2e9 and math.isfinite(sum(numbers))
    return numbers if is_usual and not is_rounded else None


def _is_day_first(date: re.Match[str]) -> bool | None:
    """Whether a date's day comes first. None if it does not show, as with a two-digit year."""
    if len(date[4]) == 4 and (int(date[1]) > 12 or date[2] == "."):
        return True
    return False if len(date[4]) == 4 and int(date[3]) > 12 else None


def _http_date(text: str) -> datetime | None:
    with suppress(OverflowError, ValueError):
        moment = email.utils.parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    return None
