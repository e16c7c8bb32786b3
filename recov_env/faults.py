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
]


class ToolError(Exception):
    """Any failed call. An opaque error is of this very class."""

    statuses: tuple[int, ...] = ()  # the HTTP statuses of this kind, the usual one first

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # in seconds
        named = [status for status in self.statuses if str(status) in message]
        self.status = self.status_code = next(iter(named or self.statuses), None)


class GlitchError(ToolError, ConnectionError):
    """Nothing happened."""


class ToolTimeoutError(ToolError, TimeoutError):
    """A write may have landed."""

    statuses = (504, 408)


class OutageError(ToolError):
    statuses = (503, 500, 502)


class RateLimitError(ToolError):
    statuses = (429,)


class AuthError(ToolError):
    statuses = (401,)


class SchemaDriftError(ToolError):
    statuses = (400, 422)


class GoneError(ToolError):
    statuses = (404, 403, 410)


class InvalidCallError(ToolError):
    """The agent's own slip, such as bad arguments or a step out of order."""
