"""Failures that a tool returns, as exceptions, so that they are read like those that it raises."""

import functools
import json
import subprocess
from collections.abc import Callable, Mapping
from typing import Any

from recov_env.core.classifier.results import TELLING_FIELDS, reports_failure

_GRAPHQL_FIELDS = {"data", "errors", "extensions"}
_NOT_YET_SENT_ON = 307, 308  # the redirect asks for the write to be sent elsewhere


class ReturnedError(Exception):
    """A failure's text, with the response or the fields that came with it."""

    def __init__(self, text: str, response: object = None, **fields: object) -> None:
        super().__init__(text)
        self.response = response
        vars(self).update(fields)


def as_error(result: object) -> Exception | None:
    """None if the result is a success. Nothing is read from the network."""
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
