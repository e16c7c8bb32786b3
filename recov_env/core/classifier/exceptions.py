"""What an exception shows, read by duck typing so that no client library is imported."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from recov_env.core.classifier.cues import MOST_READ
from recov_env.core.fault_kinds import Event

_MOST_CAUSES = 8
_MOST_RELATED = 200

# What a class means where the status and the words tell nothing. The nearest base decides.
# None is a mistake in the program or its input, and then the words are not read at all.
_BY_CLASS: dict[str, Event | None] = {
    **dict.fromkeys(("TimeoutError", "Timeout", "TimeoutException"), Event.TIMEOUT),
    "NewConnectionError": Event.OUTAGE,  # urllib3 derives it from its ConnectTimeoutError
    **dict.fromkeys(
        [
            "ConnectionError",
            "APIConnectionError",
            "ClientConnectionError",
            "ClientPayloadError",
            "NetworkError",
            "ProtocolError",
            "DecodingError",
            "ContentDecodingError",
            "JSONDecodeError",
            "ContentTypeError",
            "IncompleteRead",
            "IncompleteReadError",
            "BadStatusLine",
            "HttpProcessingError",
            "SSLError",
            "AutoReconnect",
        ],
        Event.GLITCH,
    ),
    **dict.fromkeys(
        ["RequestError", "RequestException", "URLError", "HTTPClientError", "RpcError"],
        Event.OPAQUE,
    ),
    **dict.fromkeys(
        [
            "ArithmeticError",
            "AssertionError",
            "AttributeError",
            "ImportError",
            "LookupError",
            "MemoryError",
            "NameError",
            "NotImplementedError",
            "RecursionError",
            "SyntaxError",
            "TypeError",
            "ValueError",
            "FileExistsError",
            "FileNotFoundError",
            "IsADirectoryError",
            "NotADirectoryError",
            "PermissionError",
            "DataError",
            "IntegrityError",
            "ProgrammingError",
            "ParamValidationError",
            "InvalidSchema",
            "InvalidURL",
            "InvalidHeader",
            "MissingSchema",
            "LocalProtocolError",
            "TooManyRedirects",
            "UnsupportedProtocol",
        ],
        None,
    ),
}
_STATUS_PATHS = (
    *("grpc_status_code", "status_code", "status", "http_status", "code", "resp.status"),
    *("response.status_code", "response.status", "response.ResponseMetadata.HTTPStatusCode"),
)
_HEADER_PATHS = ("headers", "response.headers", "response.ResponseMetadata.HTTPHeaders", "resp")
# Unlike `text`, `_content` never reads from the network.
_BODY_PATHS = ("response._content", "response._body", "body", "stderr")
# SQLite's primary result codes, as the nearest SQLSTATE: bad SQL, busy, locked, too big,
# a constraint, and a wrong type.
_SQLITE = {1: "42000", 5: "55P03", 6: "55P03", 18: "22001", 19: "23000", 20: "22000"}


def causes(error: BaseException) -> list[BaseException]:
    """The error and those that it wraps, from the outside in, with groups of one opened."""
    chain: list[BaseException] = []
    inner: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if inner is None:
            break
        if isinstance(inner, BaseExceptionGroup):
            inner = inner.exceptions[0] if len(inner.exceptions) == 1 else None
            continue
        chain.append(inner)
        wrapped = (inner.__cause__, at(inner, "reason"), *inner.args)
        inner = next((each for each in wrapped if isinstance(each, BaseException)), None)
    return chain


def related(error: BaseException) -> list[BaseException]:
    """The error, and every cause, context and group member behind it, even those it hides."""
    found = {id(error): error}
    pending = [error]
    while pending and len(found) < _MOST_RELATED:
        each = pending.pop()
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for other in (each.__cause__, each.__context__, at(each, "reason"), *each.args, *members):
            if isinstance(other, BaseException) and id(other) not in found:
                found[id(other)] = other
                pending.append(other)
    return list(found.values())


def class_names(error: BaseException) -> list[str]:
    return [base.__name__ for base in type(error).__mro__]


def _meanings(error: BaseException) -> Iterator[Event | None]:
    return (_BY_CLASS[name] for name in class_names(error) if name in _BY_CLASS)


def is_mistake(error: BaseException) -> bool:
    return next(_meanings(error), Event.OPAQUE) is None


def event_of_class(error: BaseException) -> Event | None:
    return next(_meanings(error), None)


def status_of(error: BaseException) -> str | None:
    """An error's status as text: "429", "UNAVAILABLE", "SMTP 421" or "SQLSTATE 40001"."""
    if "SMTPException" in class_names(error):
        return _smtp_status(error)
    if state := _sqlstate(error):
        return f"SQLSTATE {state}"
    # aiohttp makes up a 400 for a reply that it cannot parse.
    if any(
        each and "HttpProcessingError" in class_names(each) for each in (error, error.__cause__)
    ):
        return None
    for path in _STATUS_PATHS:
        value = at(error, path)
        if path == "code" and "RpcError" in class_names(error):
            value = _called(value)
        if type(value).__name__ == "StatusCode":
            return str(value.name)
        if isinstance(value, int) and 100 <= value < 600 and (path != "code" or value >= 400):
            return str(int(value))
    return None


def _smtp_status(error: BaseException) -> str | None:
    """The lowest failing code of any recipient, since a 4xx says that one may yet be accepted."""
    codes = [at(error, "smtp_code"), at(error, "code")]
    with suppress(AttributeError, LookupError, TypeError):
        codes += [reply[0] for reply in at(error, "recipients").values()]
    failing = [code for code in codes if isinstance(code, int) and 400 <= code < 600]
    return f"SMTP {min(failing)}" if failing else None


def _sqlstate(error: BaseException) -> str | None:
    if isinstance(code := at(error, "sqlite_errorcode"), int):
        return _SQLITE.get(code & 0xFF)
    state = at(error, "sqlstate") or at(error, "pgcode")
    return state if isinstance(state, str) and len(state) == 5 else None


def text_of(error: BaseException) -> str:
    message = _called(error.__str__)
    if message and "SubprocessError" in class_names(error):  # its command says nothing of the fault
        message = message.replace(str(at(error, "cmd")), "")
    parts = [message, *(at(error, path) for path in _BODY_PATHS)]
    return "\n".join(
        part[:MOST_READ].decode(errors="replace") if isinstance(part, bytes) else str(part)
        for part in parts
        if isinstance(part, str | bytes | dict) and part
    )


def headers_of(error: BaseException) -> dict[str, Any]:
    """An error's headers and gRPC trailers, with any wait in an attribute as a Retry-After."""
    headers: dict[str, Any] = {}
    sources = [_called(at(error, f"{path}.items")) for path in _HEADER_PATHS]
    for pairs in (*sources, _called(at(error, "trailing_metadata"))):
        with suppress(TypeError, ValueError):
            headers |= {str(name).lower(): value for name, value in pairs}
    details = at(error, "details")
    waits = [at(each, "retry_delay") for each in details] if isinstance(details, list) else []
    waits += [_retry_info(headers.get("grpc-status-details-bin")), at(error, "retry_after")]
    for wait in waits:
        if isinstance(wait, timedelta):
            headers["retry-after"] = wait.total_seconds()
        elif isinstance(nanos := at(wait, "nanos"), int):
            headers["retry-after"] = wait.seconds + nanos / 1e9
        elif wait is not None:
            headers["retry-after"] = wait
    return headers


def _retry_info(status: object) -> float | None:
    """The delay in a serialised google.rpc.Status, which is too small a job to need protobuf."""
    if not isinstance(status, bytes):
        return None
    # After the type's name come two tags with their lengths, and then a Duration.
    _, _, rest = status.partition(b"google.rpc.RetryInfo")
    if len(rest) < 4:
        return None
    duration, delay = iter(rest[4 : 4 + rest[3]]), 0.0
    for tag in duration:
        number = 0
        for place, byte in enumerate(duration):
            number |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        delay += number if tag == 0x08 else number / 1e9
    return delay


def at(value: Any, path: str) -> Any:
    """The value at a dotted path. None if there is none, or if a property on the way raises."""
    try:
        for name in path.split("."):
            is_key = isinstance(value, Mapping) and name != "items"
            value = value.get(name) if is_key else getattr(value, name, None)
    except Exception:
        return None
    return value


def _called(method: Any) -> Any:
    try:
        return method()
    except Exception:
        return None
