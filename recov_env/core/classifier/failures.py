"""What a failed call proves: which fault it met, and whether a write is sure not to have landed."""

from typing import NamedTuple

from recov_env import faults
from recov_env.core.calls.arguments import Arguments
from recov_env.core.classifier import cues, exceptions, retry_after
from recov_env.core.classifier.classifier import Classifier, Diagnosis, Finding
from recov_env.core.classifier.echoes import Echoes
from recov_env.core.classifier.refusals import Refusal, leaves_doubt, refusal_of
from recov_env.core.classifier.returned import ReturnedError, as_error, is_response
from recov_env.core.fault_kinds import Event

__all__ = ["FailureReader", "Reading", "Refusal", "is_control_flow", "is_response"]

_KEY_WAIT = 1.0  # seconds, for a key in use, if the server tells none
_SHOULD_RETRY = {"true": True, "false": False}
# By package and class. Pydantic AI's ModelRetry is not among them: tools raise it after failures.
_CONTROL_FLOW = {
    ("langgraph", "GraphBubbleUp"),
    ("mcp", "UrlElicitationRequiredError"),
    *(("pydantic_ai", name) for name in ("ApprovalRequired", "CallDeferred")),
    *(("pydantic_ai", name) for name in ("SkipToolExecution", "SkipToolValidation")),
}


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
        """`is_keyed_retry`: an earlier send under the same key may still be running."""
        finding = self._classifier.examine(error, Echoes(arguments).removed)
        return self._read(error, finding, is_keyed_retry)

    def of_result(
        self, result: object, arguments: Arguments, is_keyed_retry: bool = False
    ) -> Reading | None:
        """For a failure that is returned and not raised. None if the result is a success."""
        may_match_rule = self._classifier.has_rules and isinstance(result, str)
        if (known := as_error(result)) is None and not may_match_rule:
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
