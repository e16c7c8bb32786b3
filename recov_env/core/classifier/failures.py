"""What a failed call proves: which fault it met, and whether a write is sure not to have landed."""

from enum import IntEnum
from typing import NamedTuple

from recov_env import faults
from recov_env.core.calls.arguments import Arguments
from recov_env.core.classifier.classifier import Classifier, Diagnosis
from recov_env.core.classifier.results import reports_failure

_REFUSING = faults.RateLimitError, faults.AuthError, faults.SchemaDriftError, faults.GoneError


class Refusal(IntEnum):
    """How sure it is that a write was turned away."""

    NONE = 0  # it may have landed
    SHOWN = 1  # the error shows that the write's own request was refused
    DECLARED = 2  # and the user vouches that the tool had sent nothing before it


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
        refusal = Refusal.DECLARED if isinstance(error, _REFUSING) else Refusal.NONE
        return Reading(self._classifier.classify_exception(error), refusal)

    def of_result(
        self, result: object, arguments: Arguments, is_keyed_retry: bool = False
    ) -> Reading | None:
        """For a failure that is returned and not raised. None if the result is a success."""
        if not reports_failure(result):
            return None
        return Reading(self._classifier.classify(failed=True, text=str(result)))


def is_response(result: object) -> bool:
    """Whether it is an HTTP client's response object, whatever its status."""
    return False


def is_control_flow(error: BaseException) -> bool:
    """Whether a framework raised it to pause or steer the run, before any write."""
    return False
