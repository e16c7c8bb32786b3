"""What a back end is asked, and what it answers."""

from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

RECOVERY = "Recovery:"  # begins a turn that diagnoses a failure
CUT = "max_tokens"  # the reason for losing a reply that was cut off


def diagnosis_in(message: dict[str, Any]) -> str:
    """The Recovery: line that an assistant message opens with, if any, without its call."""
    content: str = message.get("content") or ""
    line = content.partition("\n")[0].partition("{")[0].partition("<")[0].rstrip()
    return line if line.startswith(RECOVERY) else ""


class Request(NamedTuple):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None
    choices: tuple[str, ...] = ()  # a back end that can do so answers with one of these
    seed: int = 0
    max_tokens: int | None = None  # in place of the configuration's
    is_aside: bool = False  # nothing is done on its reply alone, so the start of one will do


class Reply(NamedTuple):
    text: str
    tokens: tuple[int, int] | None = None  # in the prompt and in the completion, if known
    is_cut: bool = False  # by the limit on tokens
    message: dict[str, Any] | None = None  # as its server sent it


class NoReplyError(Exception):
    """The model could not answer. The episode is left out, and is never scored."""

    def __init__(self, reason: str, detail: str, passing: bool) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason, self._detail = reason, detail
        self.passing = passing  # the trouble is with the server, not with this episode
        self.record: dict[str, Any] = {}  # what a live episode had done by then

    def after(self, record: dict[str, Any]) -> "NoReplyError":
        """The same error, for the episode that this record is of."""
        error = NoReplyError(self.reason, self._detail, self.passing)
        error.record = record
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        return NoReplyError, (self.reason, self._detail, self.passing), self.__dict__


class Backend(Protocol):
    def submit(self, request: Request) -> Future[Reply]:
        """Asks for a reply. The future fails with NoReplyError, or OSError if none can come."""

    def flush(self) -> None:
        """Answer the requests that have been waiting for a batch."""

    def close(self) -> None: ...
