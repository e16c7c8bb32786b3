"""What a status says alone: HTTP's, gRPC's, SMTP's, a SQLSTATE, or a word such as "ok"."""

import functools
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

from recov_env.core.fault_kinds import FAULT_TABLE, Event


class Status(NamedTuple):
    event: Event | None  # None where the request itself was refused, which is no fault
    may_have_landed: bool | None  # None leaves it to the text
    is_refusal: bool = False  # the request that got it surely had no effect, unlike with a 503
    is_declined: bool = False  # the request itself is at fault
    is_exact: bool = False  # no words can tell the fault better
    is_conflict: bool = False  # a 409, which may be about a first request that is still running


def _refusal(event: Event | None, is_declined: bool = False) -> Status:
    return Status(event, False, True, is_declined)


SUCCESS = Status(Event.OK, True)
FAILURE = Status(Event.OPAQUE, None)
_DECLINED = _refusal(None, is_declined=True)

BLANKS = {"", "none", "null", "nan", "n/a", "na", "-", "\\n"}  # databases write \N
NO_ERROR = BLANKS | {"false", "0", "0.0"}  # in the place of an error's text
_SUCCESS_WORDS = {
    "ok",
    "success",
    "succeeded",
    "successful",
    "done",
    "completed",
    "passed",
    "unset",
}
_FAILURE_WORDS = {"error", "err", "errored", "fail", "failed", "failure", "exception", "000"}

_HTTP = {int(status): event for event, row in FAULT_TABLE.items() for status in row.statuses} | {
    **dict.fromkeys((499, 522, 524, 598, 599), Event.TIMEOUT),
    **dict.fromkeys((402, 405, 451, 501), Event.GONE),
    **dict.fromkeys((407, 419, 440, 498), Event.AUTH),
    420: Event.RATE_LIMIT,
    444: Event.GLITCH,
}
_TURNED_AWAY = {501, 503, 529}  # the only 5xx that say that the request was not taken up
_LEFT_HANGING = {408, 444, 499}
_OWN_FAULT = {400, 402, 404, 409, 412, 413, 415, 422, 428}

_GRPC = {  # in the order of their numbers
    "ok": SUCCESS,
    "cancelled": Status(None, True),
    "unknown": Status(Event.OPAQUE, True),
    "invalid argument": _refusal(Event.SCHEMA_DRIFT, is_declined=True),
    "deadline exceeded": Status(Event.TIMEOUT, True),
    "not found": _refusal(Event.GONE, is_declined=True),
    "already exists": _DECLINED,
    "permission denied": _refusal(Event.GONE),
    "resource exhausted": _refusal(Event.RATE_LIMIT),
    "failed precondition": _DECLINED,
    "aborted": _refusal(Event.GLITCH, is_declined=True),  # a lost race, or a stale version
    "out of range": _DECLINED,
    "unimplemented": _refusal(Event.GONE),
    "internal": Status(Event.OUTAGE, True),
    "unavailable": Status(Event.OUTAGE, None),  # also when a connection breaks in mid-call
    "data loss": Status(Event.GLITCH, True),
    "unauthenticated": _refusal(Event.AUTH),
}
_GRPC_BY_NUMBER = tuple(_GRPC.values())
_GRPC_BY_NAME = {name.replace(" ", ""): status for name, status in _GRPC.items()}

# By whole code, and then by class, which is the first two characters.
_SQLSTATES = {
    **dict.fromkeys(("40", "40001", "40p01", "55p03"), _refusal(Event.GLITCH)),  # a lost race
    **dict.fromkeys(("08001", "08004", "25006", "53300", "57p03"), _refusal(Event.OUTAGE)),
    **dict.fromkeys(("21", "22", "23", "40002", "42", "44", "p0"), _DECLINED),
    **dict.fromkeys(("08", "40003"), Status(Event.GLITCH, True)),  # the commit's fate is unknown
    **dict.fromkeys(("53", "57", "58"), Status(Event.OUTAGE, True)),
    **dict.fromkeys(("57014", "hyt00", "hyt01"), Status(Event.TIMEOUT, True)),
    "25p02": _refusal(None),  # the transaction had failed already
    "28": _refusal(Event.AUTH),
    "42501": _refusal(Event.GONE),
}
_SMTP_AUTH = {530, 534, 535}

_NUMBER = re.compile(r"(?:http\S* |grpc )?(\d{1,3})(?:[.,]0+)?(?::? [a-z -]+)?")
_FAILING = r"([45]\d\d)\b(?![.,]\d| ?(?:m?s|sec\w*|bytes|items|rows)\b)"
_HTTP_IN_TEXT = re.compile(
    rf"(?:^|\b(?:http(?:/[\d.]+)?|status|code|error|exception|response|responded with|success"
    rf"|unavailable|timeout|forbidden|unauthorized)\W{{1,4}}){_FAILING}"
    rf"|\b(?:returned|received|got) {_FAILING}(?! [a-z])"
    rf"|\b{_FAILING}\W{{1,3}}(?:bad |unauthori|forbidden|not found|too many|internal|service"
    r"|gateway|(?:client |server )?error\b)"
)
_KNOWN = "|".join(str(int(code)) for code in sorted({*HTTPStatus, *_HTTP}) if code >= 400)
# A count has its noun next, and an id, a port or a line has one before it.
_IN_SENTENCE = re.compile(
    r"(?:\b(?:g[eo]t(?:s|ting)?|hit(?:s|ting)?|g[ai]v(?:es?|ing)|thr[eo]w(?:s|ing)?|came back"
    r"|(?:receiv|return|respond|answer|repli|fail|reject|error|encounter|result)(?:e?s|ed?|ing)"
    r"|status(?: code)?|(?:error|response|http) code|(?:get|post|put|patch|delete) /\S{0,200})"
    r"\W{1,4}(?:(?:back|with|in|of|is|was|an?|another|http|error|status|unexpected) ){0,4}"
    rf"({_KNOWN})s?(?=$|[:;!)\]'\"`]|[.,](?!\d)| [^\w\s%$]| (?:from|on|for|when|while|after|and|but"
    r"|again|at|during|because|errors?|responses?|status|http)\b))"
    rf"|\b(?:code e|http ?|failed: )({_KNOWN})\b(?![.,]\d| [a-z])"
    rf"|\ban? ({_KNOWN}) (?:response|status|reply|from|http)\b|\(({_KNOWN})\) when calling"
    rf"|(?<![\w.#-])({_KNOWN})\W{{1,3}}(?:conflict|gone|unprocessable|payment required|method not"
    r"|request (?:entity|time)|payload too|precondition|unsupported media|status code"
    r"|(?:http )?response\b)"
)
_IN_BRACKETS = re.compile(r"[(\[]([45][0-2]\d)[)\],]")
_GRPC_IN_TEXT = re.compile(
    rf"(?:\bstatus code\.|\bcode ?= ?|\bstatus runtime exception: |\b\d\d? (?=[a-z ]+:))"
    rf"({'|'.join(_GRPC)})\b"
)
_SQLSTATE_IN_TEXT = re.compile(r"\bsql ?state\W{1,4}([0-9a-z]{5})\b")
_SMTP_IN_TEXT = re.compile(
    r"\b([45]\d\d)[ -]#?[45]\.\d{1,3}\.\d{1,3}\b(?!\.\d)"  # with its enhanced code
    r"|\(([45]\d\d), b['\"]"  # as smtplib prints it
    r"|\bsmtp(?: (?:error|code|reply|response|status))*\W{1,3}([45][0-5]\d)\b"
)


def of_http(code: int) -> Status:
    if code < 400:
        return SUCCESS
    if code < 500 and code not in _LEFT_HANGING:
        return _refusal(_HTTP.get(code), code in _OWN_FAULT)._replace(is_conflict=code == 409)
    return Status(_HTTP.get(code, Event.OUTAGE), code not in _TURNED_AWAY)


def _of_smtp(code: int) -> Status:
    """What an SMTP code tells. A 4xx ends with time, and one under 550 may follow a sent mail."""
    if code < 500:
        return Status(Event.OUTAGE, True)
    if code < 550:
        return Status(Event.AUTH if code in _SMTP_AUTH else None, True, is_exact=True)
    return _DECLINED._replace(is_exact=True)


def _of_sqlstate(code: str) -> Status | None:
    status = _SQLSTATES.get(code) or _SQLSTATES.get(code[:2])
    return status and status._replace(is_exact=True)


@functools.lru_cache(maxsize=1024)
def read_status(status: str) -> Status | None:
    """What a status in any form tells. None if it is no status, though its words may tell."""
    status = status.strip().lower().replace("_", " ")
    status = re.sub(r"^(grpc\.)?status ?code[. ]", "", status)
    if status in _SUCCESS_WORDS or status == "true":
        return SUCCESS
    if status in _FAILURE_WORDS or status == "false":
        return FAILURE
    if found := _SQLSTATE_IN_TEXT.match(status):
        return _of_sqlstate(found[1])
    if re.fullmatch(r"smtp [45]\d\d", status):
        return _of_smtp(int(status[-3:]))
    if len(status) == 5 and (status in _SQLSTATES or re.match(r"23[05p]", status)):
        # Some services number their own errors from 40001, so there the words may know better.
        return _SQLSTATES[status] if status.startswith("400") else _of_sqlstate(status)
    if number := _NUMBER.fullmatch(status):
        code = int(number[1])
        if code < len(_GRPC):
            return _GRPC_BY_NUMBER[code]
        return of_http(code) if 100 <= code < 600 else None
    return _GRPC_BY_NAME.get(status.replace(" ", ""))


def quoted_status(words: str) -> Status | None:
    """The failing status that an error's words quote."""
    return next(quoted_statuses(words), None)


def quoted_statuses(words: str) -> Iterator[Status]:
    """Every failing status that an error's words quote, the least ambiguous forms first."""
    yield from filter(None, map(_of_sqlstate, _SQLSTATE_IN_TEXT.findall(words)))
    yield from (_GRPC[name] for name in _GRPC_IN_TEXT.findall(words) if name != "ok")
    smtp = [int("".join(code)) for code in _SMTP_IN_TEXT.findall(words)]
    yield from map(_of_smtp, smtp)
    http = (int("".join(code)) for code in _HTTP_IN_TEXT.findall(words))
    yield from (of_http(code) for code in http if code not in smtp)


def guessed_statuses(words: str) -> list[Status]:
    """Statuses within a sentence, as in "we got a 429". They name a fault, but prove no refusal."""
    return [of_http(int("".join(code))) for code in _IN_SENTENCE.findall(words)]


def is_smtp(code: str, words: str) -> bool:
    """Whether the words beside a bare number show that it is SMTP's, and not HTTP's."""
    is_failing = re.fullmatch(r"[45]\d\d", code) is not None
    return is_failing and (words.startswith("smtp") or _SMTP_IN_TEXT.search(words) is not None)


def bracketed_status(words: str) -> Status | None:
    """The status that a bare number in brackets gives. Ask only if the call has surely failed."""
    code = _IN_BRACKETS.search(words)
    return of_http(int(code[1])) if code and int(code[1]) in _HTTP else None
