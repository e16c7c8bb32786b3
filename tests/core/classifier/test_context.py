"""Words and numbers that mean a fault in one place, and nothing in another."""

import pytest

from recov_env.core.classifier import Classifier
from recov_env.core.classifier.failures import FailureReader, Refusal
from recov_env.core.fault_kinds import EVENT_NAMES, Event

ATOMIC = FailureReader(Classifier(), atomic=True)


def kind_of(text, status=None):
    found = Classifier().classify(failed=True, status=status, text=text)
    return found and EVENT_NAMES[found.event]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("SessionExpired: the cluster has a new leader", "glitch"),
        ("Your session expired", "auth"),
        ("SessionExpiredError", "auth"),
        ("InvalidSessionIdException: Message: invalid session id", "glitch"),
        ("INVALID_SESSION_ID", "auth"),
        ("Could not query the database for the schema cache", "outage"),
        ("the body does not fit the schema", "schema_drift"),
        ('column "rate_limit" does not exist', "schema_drift"),
        ("'api_key_label' is a required property", "schema_drift"),
        ("queue 'throttled-mail' not found", "gone"),
        ("{'error': 'rate_limited'}", "rate_limit"),
        ("could not run /srv/timeout/job", "opaque"),
        ("it broke in throttle.py", "opaque"),
        ("it broke\n    at Socket.onTimeout (net:12:3)", "opaque"),
        ("shop.auth.errors.ShopError: it broke", "opaque"),
        ("shop.errors.AuthError: it broke", "auth"),
        ("it broke when calling the GetServiceQuota operation", "opaque"),
        ("Firebase: Error (auth/network-request-failed).", "glitch"),
        ('{"error": "it broke", "timed_out": false}', "opaque"),
        ('{"error": "it broke", "timed_out": true}', "timeout"),
        ("This is not a rate limit: the server is down", "outage"),
        ("the user is not authenticated", "auth"),
        ("Order not found. Check your API key.", "gone"),
        ("It broke. Check your API key.", "auth"),
        ("InvalidRequestError: No such invoice", "gone"),
        ("InvalidRequestError: not today", "schema_drift"),
    ],
)
def test_words_are_read_in_context(text, kind):
    assert kind_of(text) == kind


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (403, '{"code": "SessionExpired"}', "auth"),
        (403, "Sending limits exceeded", "rate_limit"),
        (400, "Size limit exceeded", "schema_drift"),
        (400, "You are not signed in", "auth"),
        (400, "This region is not supported", "gone"),
        (500, "You are not signed in", "outage"),
    ],
)
def test_words_tell_which_fault_a_vague_status_is(status, text, kind):
    assert kind_of(text, status) == kind


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("we got a 429 from the API", "rate_limit"),
        ("request failed with 429", "rate_limit"),
        ("the shop keeps returning 502s", "outage"),
        ("the server responded with a status of 401 ()", "auth"),
        ("a 504 response ended the upload", "timeout"),
        ("received 502 HTTP response", "outage"),
        ("install failed, code E401", "auth"),
        ("the upload was rejected with 409.", None),
    ],
)
def test_a_status_in_a_sentence_names_the_fault_and_clears_no_write(text, kind):
    assert kind_of(text) == kind
    assert kind is None or Classifier().classify(failed=True, text=text).may_have_landed
    fault, refusal, *_ = ATOMIC.of_error(RuntimeError(text), {})
    assert (fault and EVENT_NAMES[fault.event], refusal) == (kind, Refusal.NONE)


@pytest.mark.parametrize(
    "text",
    [
        "order 429 failed",
        "failed on line 503",
        "failed at shop.test:443",
        "failed with 429 rows left",
        "failed after 500 ms",
        "failed with 429.50 due",
        "we got a 500 dollar bill",
        "failed with 4290",
        "failed with 487",
    ],
)
def test_other_numbers_are_no_status(text):
    assert kind_of(text) == "opaque"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("locator.click: Target closed", "glitch"),
        ("the frame was detached", "glitch"),
        ("the broker is still not ready", "outage"),
        ("the coordinator is not available", "outage"),
        ("This post is unavailable", "gone"),
        ("You need more credits for this model", "gone"),
        ("Please log in", "auth"),
        ("Too many concurrent uploads", "rate_limit"),
        ("Expiring 3 record(s) for orders-0", "timeout"),
        ("this model does not support images", "schema_drift"),
        ("the invoice has already been paid", None),
    ],
)
def test_a_likely_wording_clears_no_write(text, kind):
    assert kind_of(text) == kind
    assert ATOMIC.of_error(RuntimeError(text), {}).refusal is Refusal.NONE


@pytest.mark.parametrize(
    "error",
    [
        type("SessionExpired", (Exception,), {})("the leader went away"),
        RuntimeError("the session expired: failed to read from defunct connection"),
        RuntimeError("saved, but the hook failed in /srv/throttle/hook"),
        RuntimeError("it broke, and not because of a rate limit"),
        RuntimeError("the gateway failed with 502, and then hit the rate limit"),
        RuntimeError("HTTP 429 for job 'timed out'"),
        RuntimeError("too-many-requests"),
    ],
    ids=repr,
)
def test_context_only_adds_doubt(error):
    assert ATOMIC.of_error(error, {}).refusal is Refusal.NONE


def test_a_logged_fault_that_is_read_anew_stays_in_doubt():
    found = Classifier().classify(status=400, text="bad value 'timed out'")
    assert found == (Event.SCHEMA_DRIFT, None, True)
