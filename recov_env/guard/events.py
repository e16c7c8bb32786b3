"""What a guard tells of its work: to `on_event`, to the log, and to OpenTelemetry."""

import dataclasses
import importlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

log = logging.getLogger("recov_env.guard")
log.addHandler(logging.NullHandler())

Kind = Literal[
    "fault", "wait", "call", "fallback", "reauth", "inspect", "check",
    "recovered", "gave_up", "in_doubt", "held_back",
]  # fmt: skip

_ENDINGS = {
    "recovered": (logging.INFO, "recovered"),
    "gave_up": (logging.WARNING, "giving up"),
    "in_doubt": (logging.WARNING, "giving up, and it may have landed"),
    "held_back": (logging.WARNING, "refusing a resend"),
}


@dataclass(frozen=True)
class GuardEvent:
    """One thing that happened in a guarded call. It holds no argument and no error's message.

    Attributes:
        kind: "fault"; a step: "wait", "call", "fallback", "reauth", "inspect" or "check"; or how
            the call ended: "recovered", "gave_up", "in_doubt" or "held_back".
        tool: The tool's name.
        call_id: The same in all the events of one call.
        elapsed: The seconds since the call's first error.
        role: Which function it is about: "function", or a helper such as "check".
        fault: The kind of that function's latest fault, such as "outage".
        error: The name of that error's class.
        seconds: The length of a wait.
        finding: What a check showed: "landed", "not_seen" or "unclear".
        doubt_id: The journal's record, if the write is in doubt or held back.

    Example:
        >>> from recov_env import live
        >>> errors, events = [ConnectionResetError()], []
        >>> def weather() -> None:
        ...     if errors:
        ...         raise errors.pop()
        >>> live.guard(live.Tool(weather, "read"), on_event=events.append)()
        >>> [event.kind for event in events]
        ['fault', 'call', 'recovered']
    """

    kind: Kind
    tool: str
    call_id: str
    elapsed: float
    role: str = "function"
    fault: str | None = None
    error: str | None = None
    seconds: float | None = None
    finding: str | None = None
    doubt_id: str | None = None


OnEvent = Callable[[GuardEvent], object]


class Announcer:
    def __init__(self, on_event: OnEvent | None) -> None:
        self._on_event = on_event
        self._trace: Any = None
        with suppress(ImportError):
            self._trace = importlib.import_module("opentelemetry.trace")

    def __call__(self, event: GuardEvent) -> None:
        _log(event)
        try:
            if self._trace and (span := self._trace.get_current_span()).is_recording():
                fields = dataclasses.asdict(event).items()
                attributes = {f"recov.{name}": each for name, each in fields if each is not None}
                span.add_event(f"recov.{event.kind}", attributes)
            if self._on_event:
                self._on_event(event)
        except Exception:  # telling of a write must not lose its result
            log.exception("%s: on_event raised", event.tool)


def _log(event: GuardEvent) -> None:
    name = event.tool if event.role == "function" else f"the {event.role} of {event.tool}"
    if event.kind in _ENDINGS:
        level, words = _ENDINGS[event.kind]
        doubt = f" (doubt {event.doubt_id})" if event.doubt_id else ""
        log.log(level, "%s: %s after %.1f s%s", name, words, event.elapsed, doubt)
    elif event.kind == "check":
        log.info("%s: its check, at %.1f s: %s", name, event.elapsed, event.finding)
    elif event.kind != "fault":
        step = event.kind.upper() + ("" if event.seconds is None else f" {event.seconds:.1f} s")
        cause = f"{event.fault} ({event.error})" if event.error else "an earlier call's fault"
        log.info("%s: %s, at %.1f s: %s", name, cause, event.elapsed, step)
