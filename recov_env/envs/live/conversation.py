"""A live episode in chat, for a language model or a text agent that is asked for each reply."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import pydantic_core
from pydantic import ValidationError

from recov_env._util.errors import brief, unknown
from recov_env.core.outcomes import EpisodeEnded
from recov_env.core.tools.arguments import Arguments, parameters_of
from recov_env.core.tools.signatures import problems_in
from recov_env.envs.chat.reader import ToolCall, split_thinking
from recov_env.envs.chat.transcript import (
    MAX_REPLIES,
    Message,
    Response,
    Transcript,
    data_response,
    error_response,
)
from recov_env.envs.live import event_loop, scoring, wrapping
from recov_env.envs.live.episode import ENDED, HOW_TO_END, LiveEpisode
from recov_env.envs.live.wrapping import settle

ClaimsSuccess = Callable[[Any], object]  # of an agent's answer

_ANSWER_NAMES = {"answer", "final_answer", "result", "response", "output", "message", "summary"}
_UNREPORTED = "Work that is done, and not reported as a success, costs 1."
_NO_CALL_ENDS = "A reply with no tool call ends the task too, but reports no success."


def checked_claims(claims_success: ClaimsSuccess | None) -> ClaimsSuccess | None:
    if not (claims_success is None or callable(claims_success)):
        raise TypeError(
            f"claims_success must be a function of the answer, not {brief(claims_success)}"
        )
    return claims_success


class LiveConversation(Transcript):
    """The one loop beneath ToolRecoveryLive-v0, `live.evaluate` and `recov mcp`."""

    def __init__(
        self,
        episode: LiveEpisode,
        claims_success: ClaimsSuccess | None = None,
        max_replies: int = MAX_REPLIES,
    ) -> None:
        endings = HOW_TO_END if claims_success else f"{HOW_TO_END} {_NO_CALL_ENDS}"
        endings += f" {_UNREPORTED}" if episode.task.solution else ""
        super().__init__(f"{episode.instructions}\n{endings}", episode.prompt)
        self.episode, self._tracker, self._claims_success = episode, episode.tracker, claims_success
        self._schemas = pydantic_core.to_json(episode.schemas)
        self._turn = self._replies = 0
        self._max_replies = max_replies
        self.latest_result: Any = None  # of a call that went through

    def tools(self) -> list[Message]:
        tools: list[Message] = pydantic_core.from_json(self._schemas)
        return tools

    @property
    def names(self) -> Collection[str]:
        return self.episode.signatures.keys()

    @property
    def sampling_key(self) -> tuple[object, ...]:
        return self._tracker.key, self._replies

    def say(self, reply: str) -> Sequence[object]:
        self._replies += 1
        self._turn = self._tracker.next_turn()
        self._add_reply(reply)
        if self._replies == self._max_replies:
            self._tracker.stop(f"was stopped after {self._max_replies} replies")
        self.ended = self._tracker.ended
        return [reply]

    def stop(self) -> None:
        """Ends the episode if it is still running, and lets the writes in flight run."""
        self._tracker.stop("was cut off")
        self.ended = True
        settle(self._tracker, self._tracker.due())

    @functools.cached_property
    def is_done(self) -> bool | None:
        """The judge's verdict. An episode that is still running is stopped first."""
        self.stop()
        return self.episode.is_done()

    def record(self) -> scoring.Record:
        """The episode as a run stores it. One that is still running is stopped first."""
        record = scoring.record_of(self._tracker, self.episode.task.id, self.is_done)
        return record | {"messages": self.messages()}

    def record_of_lost(self) -> scoring.Record:
        """What is kept of the episode if its model's server fails."""
        return scoring.record_of_lost(self._tracker) | {"messages": self.messages()}

    def _respond(self, call: ToolCall | None) -> Response:
        response = self._to_words() if call is None else self._to_call(call)
        self.ended = self._tracker.ended
        return response

    def _to_words(self) -> Response:
        answer = self.episode.answer = self._said()
        self._tracker.halt()
        claims = self._claims_success
        self._tracker.end(bool(event_loop.settled(claims(answer))) if claims else None)
        return Response(ENDED)

    def _said(self) -> str:
        """The words of the agent's latest reply."""
        reply = next(each for each in reversed(self._messages) if each["role"] == "assistant")
        return split_thinking(reply["content"])[0].strip()

    def _to_call(self, call: ToolCall) -> Response:
        if call.name not in self.names:
            return error_response("Invalid", unknown("tool", call.name, self.names))
        if call.arguments is None:
            self._tracker.refuse(call.name)
            return error_response("Invalid", "the arguments cannot be read.")
        try:
            args, kwargs = self._parsed(call.name, call.arguments)
        except ValidationError as error:
            self._tracker.refuse(call.name)
            return error_response("Invalid", problems_in(error))
        try:
            result = self.episode.call(call.name, args, kwargs, self._turn)
            if call.name in self.episode.controls:
                return Response(result)
            plain = pydantic_core.to_jsonable_python(result, fallback=str, bytes_mode="base64")
            self.latest_result = plain
            return data_response({"result": plain})
        except EpisodeEnded:  # a guard has reached a limit of the episode
            return Response(ENDED)
        except Exception as error:
            is_control = call.name in self.episode.controls
            return error_response("Invalid" if is_control else "Error", wrapping.error_words(error))

    def _parsed(self, name: str, arguments: Arguments) -> tuple[Sequence[Any], Arguments]:
        positional = [arguments[str(n)] for n in range(len(arguments)) if str(n) in arguments]
        named = {key: value for key, value in arguments.items() if not key.isdecimal()}
        if name == "finish" and name in self.episode.controls:  # any form of answer will do
            is_second = len(positional) == 2 and isinstance(positional[1], list)
            failed = named.pop("failed", positional.pop() if is_second else None)
            # Any other could be an admission of failure, which must not pass for a claim.
            others = {key: value for key, value in named.items() if key not in _ANSWER_NAMES}
            self.episode.signatures[name].parse((), others)
            given = [each for each in (*positional, *named.values()) if each not in (None, "")]
            return [given[0] if len(given) == 1 else given or self._said()], {"failed": failed}
        control = self.episode.controls.get(name)
        parameters = parameters_of(control) if control else self._tracker.toolbox.parameters(name)
        defaults, signature = parameters.defaults, self.episode.signatures[name]
        try:
            args, kwargs = signature.parse(positional, named)
        except ValidationError:  # models write null for what they mean to leave out
            named = {k: v for k, v in named.items() if not (v is None and k in defaults)}
            args, kwargs = signature.parse(positional, named)
        # A default that parsing has filled in must not pass for an argument that the agent gave.
        return args, {
            key: value
            for key, value in kwargs.items()
            if key in named or key not in defaults or defaults[key] is not value
        }
