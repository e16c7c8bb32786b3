"""A live episode in chat, for a language model or a text agent that is asked for each reply."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import pydantic_core
from pydantic import ValidationError

from recov_env._util.errors import unknown
from recov_env.core.calls.arguments import Arguments
from recov_env.core.calls.signatures import problems_in
from recov_env.envs.chat.reader import ToolCall, split_thinking
from recov_env.envs.chat.transcript import (
    MAX_REPLIES,
    Message,
    Response,
    Transcript,
    data_response,
    error_response,
)
from recov_env.envs.live import event_loop, wrapping
from recov_env.envs.live.episode import ENDED, HOW_TO_END, LiveEpisode

ClaimsSuccess = Callable[[Any], object]  # of an agent's answer

_NO_CALL = "no tool call was found. Reply with one, and end with finish or give_up."


class LiveConversation(Transcript):
    def __init__(
        self,
        episode: LiveEpisode,
        claims_success: ClaimsSuccess | None,
        max_replies: int = MAX_REPLIES,
    ) -> None:
        super().__init__(f"{episode.instructions}\n{HOW_TO_END}", episode.prompt)
        self.episode, self._tracker, self._claims_success = episode, episode.tracker, claims_success
        self._schemas = pydantic_core.to_json(episode.schemas)
        self._turn = self._replies = 0
        self._max_replies = max_replies
        self._words = ""  # of a reply with no call, after which the agent was reminded
        self._was_reminded = False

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

    def _respond(self, call: ToolCall | None) -> Response:
        response = self._to_words() if call is None else self._to_call(call)
        self.ended = self._tracker.ended
        return response

    def _to_words(self) -> Response:
        """Words alone end the episode, after one reminder unless the user can judge them."""
        if not (self._was_reminded or self._claims_success):
            self._words, self._was_reminded = self._said(), True
            return error_response("Invalid", _NO_CALL)
        answer = self.episode.answer = self._said()
        self._tracker.halt()
        claims = self._claims_success
        self._tracker.end(bool(event_loop.settled(claims(answer))) if claims else None)
        return Response(ENDED)

    def _said(self) -> str:
        """The agent's words since its last call to a tool of the task."""
        reply = next(each for each in reversed(self._messages) if each["role"] == "assistant")
        return f"{self._words}\n{split_thinking(reply['content'])[0]}".strip()

    def _to_call(self, call: ToolCall) -> Response:
        self._was_reminded = False
        self._words = self._words if call.name in self.episode.controls else ""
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
            return self._run(call.name, args, kwargs)
        except Exception as error:
            return error_response("Error", wrapping.error_words(error))

    def _parsed(self, name: str, arguments: Arguments) -> tuple[Sequence[Any], Arguments]:
        positional = [arguments[str(n)] for n in range(len(arguments)) if str(n) in arguments]
        named = {key: value for key, value in arguments.items() if not key.isdecimal()}
        if name == "finish" and name in self.episode.controls:  # any form of answer will do
            is_second = len(positional) == 2 and isinstance(positional[1], list)
            failed = named.pop("failed", positional.pop() if is_second else None)
            given = [each for each in (*positional, *named.values()) if each not in (None, "")]
            return [given[0] if len(given) == 1 else given or self._said()], {"failed": failed}
        args, kwargs = self.episode.signatures[name].parse(positional, named)
        if name in self.episode.controls:
            return args, kwargs
        # A default that parsing has filled in must not pass for an argument that the agent gave.
        defaults = self._tracker.toolbox.parameters(name).defaults
        return args, {
            key: value
            for key, value in kwargs.items()
            if key in named or key not in defaults or defaults[key] is not value
        }

    def _run(self, name: str, args: Sequence[Any], kwargs: Arguments) -> Response:
        if control := self.episode.controls.get(name):
            return Response(control(*args, **kwargs))
        if guard := self.episode.guards.get(name):
            result = guard(*args, **kwargs)
        else:
            result = wrapping.call(self._tracker, name, args, kwargs, self._turn)
        result = event_loop.settled(result)
        plain = pydantic_core.to_jsonable_python(result, fallback=str, bytes_mode="base64")
        return data_response({"result": plain})
