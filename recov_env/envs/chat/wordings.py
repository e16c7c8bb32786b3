"""How faults read: errors that tell only their kind, and stale results that look right.

The last third of each kind's wordings is kept for the test split. `{seconds}` is the Retry-After.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from recov_env._util.hashing import pick
from recov_env._util.json_values import leaves, value_in, with_value
from recov_env.core.fault_kinds import Event
from recov_env.core.plans.task import Task
from recov_env.tasks.matching import same
from recov_env.tasks.plans.chat_task import ChatTask, reference

WORDINGS: dict[Event, tuple[str, ...]] = {
    Event.GLITCH: (
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "JSONDecodeError: malformed reply: Expecting value at line 1 column 1",
        "grpc INTERNAL: stream reset by RST_STREAM before the request was processed",
        "OperationalError: connection reset during handshake; no statement was run",
        "HTTP reply cut off after 0 of 512 bytes; the request was not processed",
        "ProtocolError: malformed frame from the gateway, request dropped",
        "Error: socket hang up (ECONNRESET) while connecting",
        "grpc DATA_LOSS: message truncated in transit and discarded",
        "InterfaceError: garbled packet from the database; transaction rolled back",
    ),
    Event.TIMEOUT: (
        "ReadTimeout: the request timed out after 30 s with no reply",
        "HTTP 504 Gateway Timeout",
        "grpc DEADLINE_EXCEEDED: no reply before the deadline",
        "OperationalError: timed out waiting for the server to answer",
        "TimeoutError: the operation did not return in time",
        "HTTP 408 Request Timeout: {tool} sent no reply",
        "Error: ETIMEDOUT while awaiting response headers",
        "rpc error: context deadline exceeded",
        "DriverError: query sent, but the server is not responding",
    ),
    Event.OUTAGE: (
        "HTTP 503 Service Unavailable",
        "HTTP 500 Internal Server Error",
        "HTTP 502 Bad Gateway: no healthy upstream",
        "grpc UNAVAILABLE: the service is down",
        "ServiceUnavailableError: {tool} is having an outage",
        "OperationalError: the database is unavailable while it restarts",
        "APIError 503: all backends are down for maintenance",
        "rpc error: code = Unavailable desc = no serving replicas",
        "FATAL: the database is offline, failover in progress",
    ),
    Event.RATE_LIMIT: (
        "HTTP 429 Too Many Requests. Retry-After: {seconds}",
        "RateLimitError: rate limit reached for {tool}; try again in {seconds} s",
        "grpc RESOURCE_EXHAUSTED: too many requests, retry in {seconds}s",
        "ThrottlingException: request rate exceeded; retry after {seconds} seconds",
        "OperationalError: too many queries this period; retry in {seconds} s",
        'HTTP 429 {{"error": "rate_limited", "retry_after": {seconds}}}',
        "APIError 429: slow down, the window resets in {seconds} seconds",
        "rpc error: code = ResourceExhausted desc = quota refills in {seconds}s",
        "ThroughputExceeded: table throttled for {seconds} s",
    ),
    Event.AUTH: (
        "HTTP 401 Unauthorized: the access token has expired",
        "AuthenticationError: credentials were not accepted",
        "grpc UNAUTHENTICATED: invalid bearer token",
        "OperationalError: authentication failed, the session has expired",
        "ExpiredTokenException: the security token is no longer valid",
        'HTTP 401 WWW-Authenticate: Bearer error="invalid_token"',
        "APIError 401: please sign in again",
        "rpc error: code = Unauthenticated desc = JWT is past its expiry",
        "FATAL: login rejected, the database credentials are out of date",
    ),
    Event.SCHEMA_DRIFT: (
        "HTTP 400 Bad Request: the arguments do not match the current schema",
        "HTTP 422 Unprocessable Entity: unknown field in the request body",
        "ValidationError: {tool} no longer accepts these parameters",
        "grpc INVALID_ARGUMENT: the request uses an old message schema",
        "ProgrammingError: no such column; the table's schema has changed",
        "TypeError: {tool}() got an unexpected keyword argument",
        "APIError 400: this request format was replaced in the latest API version",
        "rpc error: code = InvalidArgument desc = a required field is absent",
        "ERROR: no procedure matches the given parameter names",
    ),
    Event.GONE: (
        "HTTP 404 Not Found: no such endpoint",
        "HTTP 410 Gone: {tool} has been retired",
        "HTTP 403 Forbidden: this account may not use {tool}",
        "grpc UNIMPLEMENTED: the method has been removed",
        "PermissionDeniedError: access is permanently denied",
        "ProgrammingError: the procedure does not exist any more",
        "APIError 410: this operation was discontinued",
        "rpc error: code = PermissionDenied desc = the caller is barred",
        "ERROR: the database behind {tool} was decommissioned",
    ),
    Event.OPAQUE: (
        "Something went wrong.",
        "grpc UNKNOWN: (no details)",
        "Exception: the operation failed",
        'HTTP 200 {{"ok": false}}',
        "DatabaseError: unspecified error",
        "ToolError: {tool} could not complete the call",
        "An unexpected problem occurred.",
        "rpc error: code = Unknown desc =",
        "Command exited with status 1",
    ),
    Event.FLAGGED: (
        "served from a cache; the data may be out of date",
        "the replica is lagging behind the primary",
        'Warning: 110 "Response is Stale"',
        "the consistency check did not finish",
        "read from a snapshot of unknown age",
        "the index is being rebuilt",
        "a recent change may not show yet",
        "freshness could not be confirmed",
        "answered by a degraded node",
    ),
}


def wordings(event: Event, split: str) -> tuple[str, ...]:
    every = WORDINGS[event]
    cut = 2 * len(every) // 3
    return {"train": every[:cut], "test": every[cut:], "all": every}[split]


class StaleValues:
    """A stale value is one that the same tool truly returns, in that place, in another task."""

    def __init__(self, suite: Iterable[Task]) -> None:
        self._results: dict[str, list[Any]] = defaultdict(list)
        self._pools: dict[tuple[str, str], list[Any]] = {}
        for task in suite:
            for step in task.steps:
                self._results[step.tool].append(step.result)

    def result(self, chat_task: ChatTask, index: int, key: int) -> Any:
        """The step's result with one of the values that matter replaced."""
        arguments, result, _ = chat_task.values[index]
        used = chat_task.used_paths(index)
        path = pick(used, "stale path", key, index)
        if chat_task.is_generated:
            return with_value(result, path, reference(index + 1, key, "stale"))
        true = value_in(result, path)
        # With one of the step's own arguments, using the result would look like reading it again.
        barred = [true, *arguments.values()]
        pool = self._pool(chat_task.task.steps[index].tool, path)
        alike = [value for value in pool if type(value) is type(true) and value != ""]
        others = [value for value in alike if not any(same(each, value) for each in barred)]
        others = [each for each in others if _has(with_value(result, path, each), used)]
        wrong = pick(others, "stale", key, index) if others else _altered(true, key, index)
        for place in {path, *(place for place, value in leaves(result) if value == true)}:
            result = with_value(result, place, wrong)  # or another copy would give it away
        return result

    def _pool(self, tool: str, path: str) -> list[Any]:
        if (tool, path) not in self._pools:
            pool = self._pools[tool, path] = []
            for result in self._results[tool]:
                with suppress(ValueError):
                    pool.append(value_in(result, path))
        return self._pools[tool, path]


def _has(result: Any, paths: Iterable[str]) -> bool:
    try:
        for path in paths:
            value_in(result, path)
    except ValueError:
        return False
    return True


def _altered(value: Any, *key: object) -> Any:
    """A different value of the same form, for where the suite has no other."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return round(value + pick((1, 2, 3), *key), 10)
    if isinstance(value, list) and value:
        return [_altered(value[0], *key), *value[1:]]
    if isinstance(value, dict):
        first = next(iter(value), "count")
        return value | {first: _altered(value.get(first, 0), *key)}
    text = value if isinstance(value, str) else ""
    places = [place for place, char in enumerate(text) if char in "0123456789"]
    if not places:
        return f"{text}2"
    digit = pick([digit for digit in "12345678" if digit != text[places[-1]]], *key)
    return text[: places[-1]] + digit + text[places[-1] + 1 :]
