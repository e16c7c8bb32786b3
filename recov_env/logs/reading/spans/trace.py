"""From the spans of one trace, in any order, to a run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from recov_env._util.errors import brief
from recov_env.core.tools.schemas import ToolSchema
from recov_env.logs.reading import transcripts
from recov_env.logs.reading.calls import LoggedRun, first_of, without_traceback
from recov_env.logs.reading.messages import UserTurn
from recov_env.logs.reading.spans.span import Given, Span, named_arguments
from recov_env.logs.reading.times import TimeReader
from recov_env.logs.reading.values import decoded, parsed, schemas_of
from recov_env.logs.reading.verdicts import failure_of

_PROMPTS = ("input", "question", "query", "prompt", "task", "message", "user_input", "request")


class Trace:
    """Gathers spans. Each model call repeats the history, so only what it adds is kept."""

    def __init__(self) -> None:
        self._clock = TimeReader(None)
        self._spans: dict[object, tuple[float, Span]] = {}
        self._turns: dict[object, list[str]] = {}
        self._tools: dict[str, ToolSchema] = {}
        self._scores: dict[str, Any] = {}
        self.problem: str | None = None  # a span that could not be read may be a missing step

    def add(self, span: Span, given: Given) -> None:
        key = span.id or len(self._spans)  # exports that overlap repeat spans
        if not span.is_tool:
            span.call.arguments = None
            with suppress(AttributeError, LookupError, TypeError, ValueError):  # any input at all
                self._turns[key] = _user_turns(decoded(given.input), is_root=not span.parent)
                self._tools |= {tool.name: tool for tool in schemas_of(given.tools)}
        self._spans[key] = self._clock.seconds(span.call.start), span
        self._scores |= {} if span.parent else given.scores

    def run(self, name: str) -> LoggedRun:
        if self.problem:
            raise ValueError(self.problem)
        ordered = sorted(self._spans.items(), key=lambda item: item[1][0])
        own = {key: span for key, (_, span) in ordered if not self._is_within_a_call(span)}
        calls = []
        for call in (span.call for span in own.values() if span.is_tool):
            if not call.tool:
                raise ValueError("a tool span does not name its tool")
            tool = self._tools.get(call.tool)
            if call.arguments is not None:
                named = named_arguments(call.arguments, tool.parameters if tool else {})
                call = replace(call, arguments=named)
            calls.append(replace(call, result=parsed(call.result)))
        turns = next(filter(None, map(self._turns.get, own)), None)
        failure = next(self._failures(), None) or failure_of({"scores": self._scores})
        return LoggedRun(name, turns, calls, list(self._tools.values()), failure=failure)

    def _is_within_a_call(self, span: Span) -> bool:
        """Whether a span is a tool's inner work, such as its own agent's, and so no step."""
        for _ in self._spans:  # bounded, in case the parents form a ring
            if span.parent not in self._spans:
                break
            if (span := self._spans[span.parent][1]).is_tool:
                return True
        return False

    def _failures(self) -> Iterator[str]:
        for _, span in self._spans.values():
            call = span.call
            if not span.is_tool and span.parent not in self._spans:
                if call.failed:
                    cause = without_traceback(call.error or call.message or "an error")
                    yield f"{brief(call.tool)} ended in {brief(cause)}"
                elif not call.is_answered:
                    yield f"{brief(call.tool)} has not ended"


def _user_turns(given: Any, is_root: bool) -> list[str]:
    """The user's messages. Only at the root is a plain text sure to be the user's."""
    match given:
        case {"args": [first, *_]} | {"kwargs": dict(first)} if "lc" not in given:
            return _user_turns(first, is_root)
        case {"messages": inner} | [[dict(), *_] as inner]:
            return _user_turns(inner, is_root)
        case [[str(), _], *_]:
            return [text for role, text in given if role in ("user", "human")]
        case list() if transcripts.is_messages(given):
            return [part.text for part in transcripts.parts_of(given) if isinstance(part, UserTurn)]
        case dict() if transcripts.is_message(given):
            return _user_turns([given], is_root)
        case dict():
            only = next(iter(given.values())) if len(given) == 1 else None
            return _user_turns(first_of(given, _PROMPTS) or only, is_root)
    return [given] if is_root and given and isinstance(given, str) else []
