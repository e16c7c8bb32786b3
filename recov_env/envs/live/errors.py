"""Injected errors, made from what is visible alone, as the exceptions that users catch."""

import io
import json
import math
from http import HTTPStatus

from recov_env import faults
from recov_env.core.fault_kinds import FAULT_TABLE, Event

_URL = "https://tool.invalid/"
# None says that nothing happened, since after a reset or a timeout something may have.
_WORDS = {
    Event.GLITCH: "The connection was reset before a reply came",
    Event.TIMEOUT: "The request timed out with no reply",
    Event.AUTH: "the access token has expired",
    Event.SCHEMA_DRIFT: "the request does not match the current schema",
    Event.OPAQUE: "Something went wrong",
}
_NOT_FOUND = 404  # to an agent, it would say that the record is missing, and not the tool


def tool_error(
    kind: Event, retry_after: float | None, reads: bool, draw: float
) -> faults.ToolError:
    """The error that an injected fault shows. `draw` picks its HTTP status."""
    row = FAULT_TABLE[kind]
    statuses = [status for status in row.exception.statuses if status != _NOT_FOUND]
    parts = [_WORDS[kind]] if kind in _WORDS else []
    if row.lasts and statuses:
        # Only a read gets a 500 or a 502, after which a write may have landed.
        status = statuses[int(draw * len(statuses)) if reads or kind is not Event.OUTAGE else 0]
        parts.insert(0, f"HTTP {status} {HTTPStatus(status).phrase}")
    hint = "" if retry_after is None else f". Retry-After: {math.ceil(retry_after)}"
    return _sent_by("GET" if reads else "POST", row.exception(": ".join(parts) + hint, retry_after))


def _sent_by(method: str, error: faults.ToolError) -> faults.ToolError:
    # A guard trusts a hook's HTTP error as a refusal only if the request was the write.
    vars(error)["_method"] = method
    return error


def _method_of(error: faults.ToolError) -> str:
    return str(vars(error).get("_method", "GET"))


def revoked_error() -> faults.AuthError:
    """What an auth fault shows if it outlasts fresh credentials."""
    return faults.AuthError("HTTP 401 Unauthorized: the token is new, but access has been revoked")


def _headers(error: faults.ToolError) -> dict[str, str]:
    return {} if error.retry_after is None else {"Retry-After": str(math.ceil(error.retry_after))}


def httpx_errors(error: faults.ToolError) -> Exception:
    """A Tool's `errors` hook, for a tool that uses httpx and calls `raise_for_status()`.

    Args:
        error: The injected fault.

    Returns:
        The same fault as an `httpx.HTTPError`, with the response and its Retry-After if it has one.

    Example:
        >>> from recov_env import faults, live
        >>> live.httpx_errors(faults.RateLimitError("slow down", 5)).response.headers["Retry-After"]
        '5'
    """
    import httpx

    request = httpx.Request(_method_of(error), _URL)
    if isinstance(error, TimeoutError):
        return httpx.ReadTimeout(str(error), request=request)
    if error.status is None:
        kind = httpx.ReadError if isinstance(error, ConnectionError) else httpx.RequestError
        return kind(str(error), request=request)
    body = {"error": str(error)}
    response = httpx.Response(error.status, headers=_headers(error), json=body, request=request)
    return httpx.HTTPStatusError(str(error), request=request, response=response)


def requests_errors(error: faults.ToolError) -> Exception:
    """A Tool's `errors` hook, for a tool that uses requests and calls `raise_for_status()`.

    Args:
        error: The injected fault.

    Returns:
        The same fault as a `requests.RequestException`, with the response if it has one.

    Example:
        >>> from recov_env import faults, live
        >>> live.requests_errors(faults.OutageError("down")).response.status_code
        503
    """
    import requests

    if isinstance(error, TimeoutError):
        return requests.ReadTimeout(str(error))
    if error.status is None:
        is_reset = isinstance(error, ConnectionError)
        return (requests.ConnectionError if is_reset else requests.RequestException)(str(error))
    response = requests.Response()
    response.status_code, response.reason = error.status, HTTPStatus(error.status).phrase
    response.url, response.raw = _URL, io.BytesIO(json.dumps({"error": str(error)}).encode())
    response.headers.update(_headers(error))
    response.request = requests.Request(_method_of(error), _URL).prepare()
    return requests.HTTPError(str(error), response=response)
