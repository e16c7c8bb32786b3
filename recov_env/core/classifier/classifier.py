"""Weighing an error's status, words, class and headers into one diagnosis.

Words that do not speak of the fault are taken out: "No column 'rate_limit'" is no rate limit. The
rest may name a fault, but never proves a write refused, as those words could keep it in doubt.
"""

import functools
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Self

from recov_env import faults
from recov_env.core.classifier import cues, exceptions, retry_after, statuses
from recov_env.core.classifier.rules import ErrorRule, RulesArgument, load_rules
from recov_env.core.classifier.statuses import FAILURE, SUCCESS, Status
from recov_env.core.fault_kinds import FAULT_TABLE, Event

_NAMED = (
    r"column|field|table|relation|index|param(?:eter)?|argument|property|attribute|variable|option"
    r"|key|value|name|named|topic|queue|bucket|collection|object|file|folder|branch|model|function"
    r"|tool|method|user|role|job|task|selector|element|resource\w{0,12}"
)
_FAULT = (
    r"rate.?limit\w{0,3}|time.?out|timed.out|throttl\w{1,3}|expired|quota|outage"
    r"|(?:auth\w{0,10}|network) (?:error|failure|issue|problem)"
)
_ASIDES = re.compile(
    "|".join((
        r"^[ \t]{1,12}at \S.{0,300}|\bat [A-Z]\w{0,60}\.[\w.]{1,80}",  # a stack frame
        r"(?<![\w/:.])(?:[A-Z]:|\.{1,2})?(?:[/\\][\w.@~-]{1,80}){2,20}",  # a path
        r"(?<![\w-])[\w-]{1,60}\.(?:py|js|ts|go|java|rb|php|cs|json|ya?ml|csv|txt|log)\b",
        r"(?<![\w.])(?:[a-z_][a-z\d_]{0,30}\.){1,8}(?=[A-Z]\w{0,60}(?:Error|Exception))",
        r"(?<=\w\.)[a-z]{1,20}[A-Z]\w{1,40}(?=\(| failed)|(?<=calling the )\w{1,80}",  # methods
        r"\bauth/(?=[a-z]{1,20}-)",  # Firebase's prefix for any error of that product
        r"(?<=[\"'])(?!ok)\w{1,40}[\"']: ?(?:null|None|[Ff]alse)\b",  # an unset field
        r"(?i:schema(?= cache| registry))",
        rf"(?i:(?:\bnot|n't) (?:(?:been|being|due to|because of|caused by|an?) ){{0,2}}"
        rf"(?:{_FAULT}))",
    )),
    re.MULTILINE,
)  # fmt: skip
_QUOTED_NAME = re.compile(
    rf"\b((?:{_NAMED}):? )\\?[\"'`][\w .:/$-]{{1,80}}\\?[\"'`]"
    r"|[\"'`][\w.-]{1,80}[\"'`](?= (?:is |was )?(?:a required|required|must|not |does ?n))",
    re.IGNORECASE,
)
_HYPHEN = re.compile(r"(?<=[a-z])-(?=[a-z])")
# Advice lists causes that may not be this one, and some libraries have one class for many faults.
_VAGUE = re.compile(
    r"(?<=[.!;,] )(?:please )?(?:if|make sure|ensure|check|verify|see|contact|visit|to learn)\b"
    r"[^.]{0,300}|invalid request error|\b(?:io|o auth|graph method) exception"
)


def _telling_words(text: str) -> str:
    """Plain words, less paths, packages, quoted names, and the faults that the text denies."""
    text = _ASIDES.sub("~", cues.without_sources(text))
    text = _QUOTED_NAME.sub(lambda found: f"{found[1] or ''}~", text)
    return _HYPHEN.sub(" ", cues.plain_words(text))


def _specific_words(words: str) -> str:
    """The words less advice, such as "Check your API key", and less catch-all classes."""
    return _VAGUE.sub("", words)


class Diagnosis(NamedTuple):
    event: Event  # OK, a fault, or OPAQUE for a failure of unknown cause
    retry_after: float | None  # in seconds
    may_have_landed: bool  # False only if the request surely was refused, or was never sent


class Finding(NamedTuple):
    """An exception's diagnosis, with what it rests on."""

    fault: Diagnosis | None
    rule: ErrorRule | None = None  # the user's rule that decided
    code: str = ""  # the status that it carries, as `exceptions.status_of` gives it
    words: str = ""  # its plain words, without echoes
    telling: str = ""  # those of them that speak of the fault

    @property
    def status(self) -> Status | None:
        """The failing status that it carries, or else one that its words quote."""
        return _failing_status(self.code, self.words)


class _Verdict(NamedTuple):
    event: Event | None
    may_have_landed: bool


_WORKED = Diagnosis(Event.OK, None, True)
_NEVER_FAULTS = {"InvalidCallError", "WriteInDoubtError"}
_OUR_EVENTS = {row.exception: event for event, row in FAULT_TABLE.items()}
_IN_DOUBT = (Event.GLITCH, Event.TIMEOUT, Event.OPAQUE)
# These statuses are exact already, and yield only to the words of these faults.
_YIELDS_TO = {
    None: (Event.RATE_LIMIT,),
    Event.RATE_LIMIT: (Event.GONE,),
    Event.AUTH: (Event.GONE, Event.RATE_LIMIT),
    Event.TIMEOUT: (Event.RATE_LIMIT,),
}


class Classifier:
    """Tells what a call met. The first of the user's rules that matches comes before all else."""

    def __init__(self, rules: tuple[ErrorRule, ...] = ()) -> None:
        self._rules, self.has_rules = rules, bool(rules)

    @classmethod
    def of(cls, rules: RulesArgument = None) -> Self:
        """A classifier with the user's rules: None, a list of mappings, or a YAML file of one."""
        return cls(load_rules(rules))

    def classify(
        self,
        *,
        failed: bool | None = None,
        status: object = None,
        text: str = "",
        exception_type: str | None = None,
        headers: Mapping[str, Any] | None = None,
        now: float | None = None,
    ) -> Diagnosis | None:
        """What a logged call met. None if nothing tells, or for a refusal such as a 409.

        Args:
            failed: The record's own flag. A failing status overrules False.
            status: HTTP's, gRPC's by name or number, or a word such as "ok" or "error".
            text: The error's message. It never turns a success into a failure.
            exception_type: The name of the exception's class. It implies `failed`.
            headers: The reply's headers, with names in either case.
            now: When the call was made, for a Retry-After that is a date. The default is now.
        """
        code = "" if status is None else str(status)
        name = "" if _is_blank(exception_type or "") else str(exception_type)
        text = "" if _is_blank(text) else text
        failed = True if name and failed is None else failed
        verdict = _of_record(failed, code, name, text)
        rule = self._rule_for(verdict, code, [name.rpartition(".")[2]], text)
        return _diagnose(verdict, rule, code, text, headers or {}, now)

    def classify_exception(self, error: BaseException) -> Diagnosis | None:
        """An exception's fault. None for a bug, a cancellation, or a refusal such as a 409."""
        return self.examine(error).fault

    def examine(self, error: BaseException, without_echoes: Callable[[str], str] = str) -> Finding:
        """Diagnoses an exception. `without_echoes` takes the call's arguments out of a text."""
        if isinstance(error, BaseExceptionGroup):
            members = [self.examine(each, without_echoes).fault for each in error.exceptions]
            return Finding(_agreed(members))
        chain = exceptions.causes(error)
        classes = {name for each in chain for name in exceptions.class_names(each)}
        if not isinstance(error, Exception) or classes & _NEVER_FAULTS:
            return Finding(None)
        code = next(filter(None, map(exceptions.status_of, chain)), "")
        texts = [without_echoes(exceptions.text_of(each)) for each in chain]
        named = [
            f"{text} ({type(each).__name__})"
            for each, text in zip(chain, texts, strict=True)
            if not exceptions.is_mistake(each)
        ]
        words = " ".join(map(cues.plain_words, named))
        telling = " ".join(map(_telling_words, named))
        verdict, text = _of_exceptions(chain, code, words, telling), "\n".join(texts)
        rule = self._rule_for(verdict, code, classes, text)
        headers = {k: v for each in chain[::-1] for k, v in exceptions.headers_of(each).items()}
        found = _diagnose(verdict, rule, code, text, headers, None)
        return Finding(None if found is _WORKED else found, rule, code, words, telling)

    def _rule_for(
        self, verdict: _Verdict, status: str, classes: Collection[str], text: str
    ) -> ErrorRule | None:
        for rule in self._rules:
            applies = verdict.event is not Event.OK or rule.status is not None
            if applies and rule.matches(status, classes, text):
                return rule
        return None


def _diagnose(
    verdict: _Verdict,
    rule: ErrorRule | None,
    status: str,
    text: str,
    headers: Mapping[str, Any],
    now: float | None,
) -> Diagnosis | None:
    event, may_have_landed = verdict
    if rule is not None:
        event = rule.event
        if rule.may_have_landed is not None:
            may_have_landed = rule.may_have_landed
    if event is None or event is Event.OK:
        return None if event is None else _WORKED
    named = {str(name).lower().replace("_", "-"): str(value) for name, value in headers.items()}
    if event is Event.GONE and verdict.event is event and _is_limited(status, named):
        event = Event.RATE_LIMIT
    hints = (
        retry_after.from_headers(named, event is Event.RATE_LIMIT, now) if named else None,
        retry_after.from_text(text[: cues.MOST_READ]),
        rule.retry_after if rule else None,
    )
    return Diagnosis(event, next((s for s in hints if s is not None), None), may_have_landed)


def _agreed(members: list[Diagnosis | None]) -> Diagnosis | None:
    """The fault that all of a group's errors share. Its other tasks may have written."""
    found = [each for each in members if each is not None]
    if len(found) < len(members) or len({each.event for each in found}) > 1:
        return None
    waits = [each.retry_after for each in found if each.retry_after is not None]
    return Diagnosis(found[0].event, max(waits, default=None), True)


def _is_blank(text: str) -> bool:
    return text.strip().lower() in statuses.NO_ERROR


def _is_limited(status: str, headers: Mapping[str, str]) -> bool:
    """Whether a 403 is a rate limit, which some services show only in its headers."""
    has_hint = retry_after.seconds(headers.get("retry-after")) is not None
    left = headers.get("x-ratelimit-remaining", headers.get("ratelimit-remaining"))
    return status == "403" and (has_hint or left == "0" or bool(retry_after.spent_limits(headers)))


def _of_record(failed: bool | None, code: str, name: str, text: str) -> _Verdict:
    status = statuses.read_status(code)
    if status is SUCCESS and not failed and not (text and code in ("0", "0.0")):
        return _Verdict(Event.OK, True)
    if failed is False and status in (None, SUCCESS):
        return _Verdict(Event.OK, True)
    return _of_words(bool(failed), code, f"{name}: {text}" if name else text)


@functools.lru_cache(maxsize=1024)
def _of_words(failed: bool, code: str, text: str) -> _Verdict:
    words, telling = cues.plain_words(text), _telling_words(text)
    status = statuses.read_status(f"smtp {code}" if statuses.is_smtp(code, words) else code)
    if status is None and not _is_blank(code):
        words = f"{cues.plain_words(code)} {words}".strip()
        telling = f"{_telling_words(code)} {telling}".strip()
    elif words == "true":
        failed = True  # a flag, in the place of the error's text
    elif status is None and not failed and statuses.read_status(words) is SUCCESS:
        return _Verdict(Event.OK, True)
    guesses = statuses.guessed_statuses(words)
    otherwise = guesses[0].event if guesses else _likely_fault(telling)
    if status is SUCCESS and not failed:
        # 0 is gRPC's success, but also what HTTP clients log for no reply.
        otherwise = None if otherwise else Event.OK
    elif cues.REFUSED.search(words) or (
        otherwise is None if guesses else cues.LIKELY_REFUSED.search(telling)
    ):
        otherwise = None
    elif failed or status is FAILURE:
        otherwise = otherwise or Event.OPAQUE
    if status in (None, SUCCESS, FAILURE):
        status = statuses.quoted_status(words) or _named_status(words)
        status = status or statuses.bracketed_status(words)
    return _weigh(status, words, telling, otherwise)


def _likely_fault(telling: str) -> Event | None:
    """The fault that the loose cues name. Advice and catch-all classes are tried last."""
    event = cues.first_match(cues.LOOSE, _specific_words(telling))
    return event or cues.first_match(cues.LOOSE, telling)


def _named_status(words: str) -> Status | None:
    """The status that a text consists of, or opens with before a colon."""
    head = words.partition(":")[0]
    status = None if head.isdigit() else statuses.read_status(head)
    return None if status in (SUCCESS, FAILURE) else status


def _failing_status(code: str, words: str) -> Status | None:
    status = statuses.read_status(code)
    return statuses.quoted_status(words) if status in (None, SUCCESS) else status


def _of_exceptions(chain: list[BaseException], code: str, words: str, telling: str) -> _Verdict:
    for error in chain:
        if isinstance(error, faults.ToolError):
            kind = next(_OUR_EVENTS[base] for base in type(error).__mro__ if base in _OUR_EVENTS)
            return _Verdict(kind, kind in _IN_DOUBT or error.status in (500, 502))
    failures = [error for error in chain if not exceptions.is_mistake(error)]
    status = _failing_status(code, words)
    if not failures and not (status and status.is_exact):
        return _Verdict(None, True)
    by_class = min(filter(None, map(exceptions.event_of_class, failures)), default=None)
    otherwise = by_class  # `min` has left OPAQUE for the last resort
    if by_class in (None, Event.OPAQUE) and (guesses := statuses.guessed_statuses(words)):
        otherwise = guesses[0].event or by_class
    verdict = _weigh(status, words, telling, otherwise)
    if verdict.event is Event.GONE and status is None and by_class is None:
        return _Verdict(None, True)  # "no longer available" is as likely a tool's own answer
    return verdict


def _weigh(status: Status | None, words: str, telling: str, otherwise: Event | None) -> _Verdict:
    """Picks the fault by an exact status, or else exact words, any status, or `otherwise`."""
    if status is not None and status.is_exact:
        return _Verdict(status.event, status.may_have_landed is not False)
    event = cues.first_match(cues.EXACT, telling)
    is_reread = event is not cues.first_match(cues.EXACT, words)
    if status is not None and status.event in (Event.SCHEMA_DRIFT, Event.GONE):
        event = event or cues.first_match(cues.BESIDE_A_STATUS, _specific_words(telling))
    if status is None or status.event is Event.OPAQUE:
        event = event or (otherwise if status is None else otherwise or Event.OPAQUE)
    elif event is None or (status.event in _YIELDS_TO and event not in _YIELDS_TO[status.event]):
        event = status.event
    return _Verdict(event, is_reread or _may_have_landed(event, status, words))


def _may_have_landed(event: Event | None, status: Status | None, words: str) -> bool:
    by_status = None if status is None else status.may_have_landed
    if by_status or event is Event.OPAQUE or cues.INTERRUPTED.search(words):
        return True
    if status is None and any(guess.may_have_landed for guess in statuses.guessed_statuses(words)):
        return True
    if cues.NEVER_SENT.search(words):
        return False
    if event in _IN_DOUBT:
        return True  # a proxy may send a 503 for a request that it did pass on
    if status is not None:
        return by_status is None
    if "timed out" in words:
        return True
    is_refused = event in (Event.RATE_LIMIT, Event.AUTH) and cues.first_match(cues.EXACT, words)
    return not (is_refused or cues.TURNED_AWAY.search(words))
