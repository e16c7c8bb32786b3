"""Which HTTP request failed, and whether the client had sent another before it.

A connection error carries no redirect history in any client, and in some no method. The client's
own frames in the traceback have both. Where a frame is not as expected, the request is unknown.
"""

import traceback
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from recov_env.core.classifier.exceptions import at

_READS = {"GET", "HEAD", "OPTIONS"}


class Request(NamedTuple):
    method: object
    is_first: bool | None  # no redirect or retry came before it. None if the client hides that.

    @property
    def is_the_write(self) -> bool:
        is_write = isinstance(self.method, str) and self.method.upper() not in _READS
        return is_write and self.is_first is True


def requests_of(error: BaseException) -> Iterator[Request]:
    """Each account that an error gives of its request. Any one can tell of an earlier request."""
    response = at(error, "response")
    if at(error, "request_info") is not None:  # aiohttp's error stands in for its response
        response = error
    if response is not None:
        method = at(response, "request.method") or at(response, "request_info.method")
        yield Request(method, _is_first(at(response, "history")))
    # What urllib3, botocore, and the SDKs of OpenAI and Anthropic note of their own retries.
    retries = (
        at(response, "retries.history") or at(response, "raw.retries.history"),
        at(response, "ResponseMetadata.RetryAttempts"),
        at(error, "request.headers.x-stainless-retry-count") not in (None, "0"),
        at(response, "request.headers.x-stainless-retry-count") not in (None, "0"),
    )
    if any(retries):
        yield Request(None, False)
    for module, function, variables in frames(error):
        if request := _of_frame(module, function, variables):
            yield request


def frames(error: BaseException) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """The package, function and variables of each frame that an error has passed through."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _CLIENTS:
            yield package, frame.f_code.co_name, frame.f_locals


_CLIENTS = {"httpx", "httpx2", "aiohttp", "requests", "urllib", "urllib3", "smtplib", "psycopg"}


def _of_frame(package: str, function: str, variables: Mapping[str, Any]) -> Request | None:
    match package, function:
        case "httpx" | "httpx2", "_send_handling_redirects":
            return Request(at(variables, "request.method"), _is_first(variables.get("history")))
        case "aiohttp", "_request":
            return Request(variables.get("method"), _is_first(variables.get("history")))
        case "urllib3", "urlopen" if "conn" in variables:  # requests sends through it too
            return Request(variables.get("method"), _is_first(at(variables, "retries.history")))
        case "urllib", "open" if at(variables, "req.get_method"):
            return Request(variables["req"].get_method(), True)
        case ("requests", "resolve_redirects") | ("urllib", "http_error_302"):
            return Request(None, False)
    return None


def _is_first(history: object) -> bool | None:
    """A challenge for credentials, as in digest authentication, was a refusal itself."""
    if not isinstance(history, list | tuple):
        return None
    return all(at(earlier, "status_code") == 401 for earlier in history)
