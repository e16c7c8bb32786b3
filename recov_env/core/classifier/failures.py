"""What a failed call proves: which fault it met, and whether a write is sure not to have landed."""

import functools
import json
import subprocess
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from recov_env import faults
from recov_env.core.classifier import cues, exceptions, retry_after
from recov_env.core.classifier.classifier import Classifier, Diagnosis, Finding
from recov_env.core.classifier.echoes import Echoes
from recov_env.core.classifier.refusals import Refusal, leaves_doubt, refusal_of
from recov_env.core.classifier.results import TELLING_FIELDS, reports_failure
from recov_env.core.fault_kinds import Event
from recov_env.core.tools.arguments import Arguments

__all__ = ["FailureReader", "Reading", "Refusal", "is_control_flow", "is_response"]


_GRAPHQL_FIELDS = {"data", "errors", "extensions"}
_NOT_YET_SENT_ON = 307, 308  # the redirect asks for the write to be sent elsewhere


_KEY_WAIT = 1.0  # seconds, for a key in use, if the server tells none
_SHOULD_RETRY = {"true": True, "false": False}
# By package and class. Pydantic AI's ModelRetry is not among them: tools raise it after failures.
_CONTROL_FLOW = {
    ("langgraph", "GraphBubbleUp"),
    ("mcp", "UrlElicitationRequiredError"),
    *(("pydantic_ai", name) for name in ("ApprovalRequired", "CallDeferred")),
    *(("pydantic_ai", name) for name in ("SkipToolExecution", "SkipToolValidation")),
}


class ReturnedError(Exception):
    """A failure's text, with the response or the fields that came with it."""

    def __init__(self, text: str, response: object = None, **fields: object) -> None:
        super().__init__(text)
        self.response = response
        vars(self).update(fields)


def _as_error(result: object) -> Exception | None:
    """A returned failure as an exception, or None for a success. It never reads the network."""
    kind: type = type(result)
    read = _reader(kind)
    return None if read is None else read(result)


def is_response(result: object) -> bool:
    """Whether it is an HTTP client's response object, whatever its status."""
    kind: type = type(result)
    return _reader(kind) is _of_response


@functools.lru_cache(maxsize=512)
def _reader(kind: type) -> Callable[[Any], Exception | None] | None:
    names = {base.__name__ for base in kind.__mro__}
    if issubclass(kind, Exception):
        return lambda error: error
    if issubclass(kind, str):
        return _of_text
    if hasattr(kind, "raise_for_status") or names & {"HTTPResponse", "BaseHTTPResponse"}:
        return _of_response
    if issubclass(kind, Mapping):
        return _of_record
    if issubclass(kind, subprocess.CompletedProcess):
        return _of_process
    if "CallToolResult" in names:  # the MCP SDK's
        return lambda result: _of_record(result.model_dump(by_alias=True, exclude_none=True))
    return None


def _of_text(text: str) -> Exception | None:
    if '"errors"' in text and (record := _parsed(text)) is not None:
        return _of_record(record)
    if not reports_failure(text):
        return None
    return _of_record(_parsed(text) or {}) or ReturnedError(text)


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        record = json.loads(text)
    except (RecursionError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def _of_record(record: Mapping[Any, Any]) -> Exception | None:
    if TELLING_FIELDS.isdisjoint(record):
        return None
    errors = record.get("errors")
    is_graphql = isinstance(errors, list) and errors and _GRAPHQL_FIELDS.issuperset(record)
    if not is_graphql and not reports_failure(record):
        return None
    fields = {name: record.get(name) for name in ("status", "status_code", "code", "retry_after")}
    data = record.get("data") or None
    return ReturnedError(str(dict(record)), errors=errors, data=data, **fields)


def _of_response(response: Any) -> Exception | None:
    status = getattr(response, "status_code", None) or getattr(response, "status", None)
    if not isinstance(status, int):
        return None
    if status >= 400 or status in _NOT_YET_SENT_ON:
        return ReturnedError("", response)
    body = getattr(response, "_content", None) or getattr(response, "_body", None)
    if not isinstance(body, bytes) or not body.startswith(b"{"):
        return None
    error = _of_text(body.decode(errors="replace"))  # GraphQL and Slack fail under a 200
    if isinstance(error, ReturnedError):
        # A status in the body is no proof that the request was refused, so only words count.
        vars(error).update(response=response, status=None, status_code=None, code=None)
    return error


def _of_process(process: subprocess.CompletedProcess[Any]) -> Exception | None:
    if not process.returncode:
        return None
    said = process.stderr or process.stdout
    return subprocess.CalledProcessError(process.returncode, process.args, stderr=said)


class Reading(NamedTuple):
    """One failure, as the guard needs to know it."""

    fault: Diagnosis | None  # None if no retry or remedy could help, so it goes to the caller
    refusal: Refusal = Refusal.NONE
    is_declined: bool = False  # the request itself is at fault, so no fallback should take it
    should_retry: bool | None = None  # if the server says


class FailureReader:
    """Reads the failures of one tool. `atomic` says that it makes one request, with no retries."""

    def __init__(self, classifier: Classifier, atomic: bool = False) -> None:
        self._classifier, self._atomic = classifier, atomic

    def of_error(
        self, error: Exception, arguments: Arguments, is_keyed_retry: bool = False
    ) -> Reading:
        """Reads a raised error. With `is_keyed_retry`, a send under its key may be running."""
        finding = self._classifier.examine(error, Echoes(arguments).removed)
        return self._read(error, finding, is_keyed_retry)

    def of_result(
        self, result: object, arguments: Arguments, is_keyed_retry: bool = False
    ) -> Reading | None:
        """Reads a failure that was returned and not raised. None if the result is a success."""
        may_match_rule = self._classifier.has_rules and isinstance(result, str)
        if (known := _as_error(result)) is None and not may_match_rule:
            return None
        error = known or ReturnedError(str(result))
        finding = self._classifier.examine(error, Echoes(arguments).removed)
        if known is None and finding.rule is None:
            return None
        if finding.rule is not None and finding.rule.event is Event.OK:
            return None
        return self._read(error, finding, is_keyed_retry)

    def _read(self, error: Exception, finding: Finding, is_keyed_retry: bool) -> Reading:
        chain = exceptions.causes(error)
        headers = {k: str(v) for e in chain[::-1] for k, v in exceptions.headers_of(e).items()}
        should_retry = _SHOULD_RETRY.get(headers.get("stripe-should-retry", "").lower())
        if finding.rule is None and _is_key_in_use(finding, is_keyed_retry):
            wait = retry_after.from_headers(headers, False, None) or _KEY_WAIT
            return Reading(Diagnosis(Event.RATE_LIMIT, wait, True), should_retry=should_retry)
        refusal = refusal_of(error, finding, self._atomic)
        # An argument must not hide words that keep the write in doubt.
        with_echoes = self._classifier.examine(error)
        ruled = with_echoes.rule.may_have_landed if with_echoes.rule else None
        if ruled or (ruled is None and _is_key_in_use(with_echoes, is_keyed_retry)):
            refusal = Refusal.NONE
        fault, is_declined = finding.fault, _is_declined(chain, finding)
        if is_declined and finding.rule is None and cues.REFUSED.search(finding.words):
            fault = None  # a 400 for a failed condition is no change of schema
        if fault is not None:
            fault = fault._replace(may_have_landed=refusal is Refusal.NONE)
        return Reading(fault, refusal, is_declined, should_retry)


def _is_key_in_use(finding: Finding, is_keyed_retry: bool) -> bool:
    status = finding.status
    if status is None:
        return cues.KEY_IN_USE.search(finding.words) is not None
    says_so = cues.KEY_IN_USE.search(finding.words) or cues.STILL_RUNNING.search(finding.words)
    return status.is_conflict and (is_keyed_retry or says_so is not None)


def _is_declined(chain: list[BaseException], finding: Finding) -> bool:
    if ours := [each for each in chain if isinstance(each, faults.ToolError)]:
        return isinstance(ours[0], faults.InvalidCallError)  # the rest name a fault of the tool
    fault, status = finding.fault, finding.status
    if fault and fault.event not in (Event.SCHEMA_DRIFT, Event.GONE, status and status.event):
        return False  # such as a 400 that says "throttled"
    return (
        (status is not None and status.is_declined)
        or any("IntegrityError" in exceptions.class_names(each) for each in chain)
        or cues.REFUSED.search(finding.words) is not None
    )


def is_control_flow(error: BaseException) -> bool:
    """Whether a framework raised it to pause or steer the run, before any write."""
    classes = {(base.__module__.partition(".")[0], base.__name__) for base in type(error).__mro__}
    return not classes.isdisjoint(_CONTROL_FLOW) and not any(
        leaves_doubt(each) or Classifier().classify_exception(each)
        for each in exceptions.related(error)[1:]
    )
