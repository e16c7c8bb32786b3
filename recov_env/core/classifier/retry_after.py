"""How long an error says to wait, in seconds."""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

_UNITS = {"ms": 1e-3, "mil": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
_NUMBER = r"\d{1,13}(?:[.,]\d+)?"
_UNIT = r"(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
_PART = re.compile(rf"({_NUMBER}) ?({_UNIT})")
_DURATION = re.compile(rf"(?:{_NUMBER} ?{_UNIT} ?)+")
_IN_WORDS = re.compile(
    rf"(?:(?:again|retry|retrying|available|resets?) (?:in|after)|wait(?: for| of)?|retry.?delay"
    r"|(?:a break|back off|pause|cool ?down) (?:for|of)|come back (?:in|after))"
    rf"\W{{1,4}}(?:about |at least )?({_DURATION.pattern})"
    rf"|retry.?(?:after|delay\W+seconds)\W{{1,4}}({_NUMBER})(?![\d:-])"
)
_EPOCH_FROM = 1e9  # a larger number is a moment, since nobody asks for a wait of 30 years
_MILLISECONDS = ("retry-after-ms", "x-ms-retry-after-ms", "grpc-retry-pushback-ms")
_RESET = re.compile(r"rate-?limit.*-reset")
_FIELD = re.compile(r"(\w+) ?= ?(\d+)")


def from_text(text: str) -> float | None:
    found = _IN_WORDS.search(text.lower())
    return seconds(found[1] or found[2]) if found else None


def from_headers(headers: Mapping[str, str], is_limited: bool, now: float | None) -> float | None:
    """The wait that headers, named in lower case, ask for. A reset counts only if `is_limited`."""
    now = _moment(headers.get("date", "")) or now  # the server's own clock, if it is told
    for name in _MILLISECONDS:
        if (wait := seconds(headers.get(name), now)) is not None:
            return wait / 1000
    for name in ("retry-after", "x-retry-after"):
        if (wait := seconds(headers.get(name), now)) is not None:
            return wait
    if not is_limited:
        return None
    resets = {
        name: wait
        for name, value in headers.items()
        if _RESET.search(name) and (wait := seconds(value, now)) is not None
    }
    spent = [wait for name, wait in resets.items() if _is_spent(name, headers)]
    return max(spent + spent_limits(headers), default=None)


def spent_limits(headers: Mapping[str, str]) -> list[float]:
    """The waits in the IETF's RateLimit header, for the limits that have nothing left.

    Early drafts have `limit=9, remaining=0, reset=30`, and later ones a list of `"day";r=0;t=30`.
    """
    header = re.sub(r'"[^"]*"', "", headers.get("ratelimit", "")[:1000].lower())
    parts = [header] if "reset" in header else header.split(",")
    limits = [dict(_FIELD.findall(part)) for part in parts]
    spent = [each for each in limits if not seconds(each.get("r", each.get("remaining")))]
    waits = (seconds(each.get("t", each.get("reset"))) for each in spent)
    return [wait for wait in waits if wait is not None]


def _is_spent(reset: str, headers: Mapping[str, str]) -> bool:
    """Whether the limit that a reset header is about has nothing left, and so was the one hit."""
    return not seconds(headers.get(re.sub("reset(-after)?", "remaining", reset)))


def seconds(given: object, now: float | None = None) -> float | None:
    """The wait in a number, a duration such as 1m30s, a date, or a time since the epoch."""
    text = str(given).strip()[:100]
    if re.fullmatch(_NUMBER, text):
        number = float(text.replace(",", "."))
        if number < _EPOCH_FROM:
            return number
        moment: float | None = number / 1000 if number > 1000 * _EPOCH_FROM else number
    elif _DURATION.fullmatch(text):
        parts = _PART.findall(text)
        return sum(float(number.replace(",", ".")) * _UNITS[unit[:3]] for number, unit in parts)
    else:
        moment = _moment(text)
    return None if moment is None else max(0.0, moment - (time.time() if now is None else now))


def _moment(text: str) -> float | None:
    for parse in (datetime.fromisoformat, email.utils.parsedate_to_datetime):
        with suppress(OverflowError, ValueError):
            moment = parse(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
