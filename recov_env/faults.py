"""The exceptions that an episode's tools raise. Each tells no more than the error's text does."""

__all__ = [
    "AuthError",
    "GlitchError",
    "GoneError",
    "InvalidCallError",
    "OutageError",
    "RateLimitError",
    "SchemaDriftError",
    "ToolError",
    "ToolTimeoutError",
    "WriteInDoubtError",
]


class ToolError(Exception):
    """Any failed call. An opaque error, one that hides its cause, is of this very class.

    Args:
        message: The error's text.
        retry_after: The seconds to wait, if the error says.

    Attributes:
        status: The HTTP status, also as `status_code`, or None if this kind has none.
        retry_after: As above.

    Example:
        >>> from recov_env import faults
        >>> try:
        ...     raise faults.OutageError("HTTP 502 Bad Gateway")
        ... except faults.ToolError as error:
        ...     print(error.status)
        502
    """

    statuses: tuple[int, ...] = ()  # the HTTP statuses of this kind, the usual one first

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # in seconds
        named = [status for status in self.statuses if str(status) in message]
        self.status = self.status_code = next(iter(named or self.statuses), None)


class GlitchError(ToolError, ConnectionError):
    """The connection was reset, or the reply was malformed or cut off.

    Example:
        >>> from recov_env import faults
        >>> isinstance(faults.GlitchError("reset"), ConnectionError)
        True
    """


class ToolTimeoutError(ToolError, TimeoutError):
    """No reply came. A write may have landed all the same.

    Example:
        >>> from recov_env import faults
        >>> isinstance(faults.ToolTimeoutError("no reply"), TimeoutError)
        True
    """

    statuses = (504, 408)


class OutageError(ToolError):
    """The service is down, for a time that it does not tell.

    Example:
        >>> from recov_env import faults
        >>> faults.OutageError("down").status
        503
    """

    statuses = (503, 500, 502)


class RateLimitError(ToolError):
    """Too many calls. They fail until `retry_after` seconds have passed.

    Example:
        >>> from recov_env import faults
        >>> faults.RateLimitError("slow down", retry_after=2).retry_after
        2
    """

    statuses = (429,)


class AuthError(ToolError):
    """The credentials have expired. Refreshing them helps, unless access was revoked.

    Example:
        >>> from recov_env import faults
        >>> faults.AuthError("expired").status
        401
    """

    statuses = (401,)


class SchemaDriftError(ToolError):
    """The tool's schema has changed. Calls fail until it is read again.

    Example:
        >>> from recov_env import faults
        >>> faults.SchemaDriftError("HTTP 422: unknown field").status
        422
    """

    statuses = (400, 422)


class GoneError(ToolError):
    """The tool is gone or forbidden. Only a fallback helps.

    Example:
        >>> from recov_env import faults
        >>> faults.GoneError("HTTP 410 Gone").status
        410
    """

    statuses = (404, 403, 410)


class InvalidCallError(ToolError):
    """The agent's own slip, such as a `finish` that names an unknown tool as failed.

    Example:
        >>> from recov_env import faults
        >>> faults.InvalidCallError("failed must be a list").status is None
        True
    """


class WriteInDoubtError(ToolError):
    """From `live.guard`: a write may have landed, so it was not sent again.

    Args:
        message: The error's text.
        retry_after: As for any `ToolError`.
        id: The doubt's id in the journal.

    Attributes:
        id: As above. `recov doubts` lists and settles doubts by it.

    Example:
        >>> from recov_env import faults, live
        >>> def pay(bill: str) -> None:
        ...     raise TimeoutError
        >>> try:
        ...     live.guard(live.Tool(pay, "write"))("B-7")
        ... except faults.WriteInDoubtError as error:
        ...     print(repr(error.__cause__))
        TimeoutError()
    """

    def __init__(
        self, message: str = "", retry_after: float | None = None, *, id: str | None = None
    ) -> None:
        super().__init__(message, retry_after)
        self.id = id
