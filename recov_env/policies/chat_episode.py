"""A conversation as plain functions, for an agent that runs its own loop."""

import copy
import functools
import math
import re
import threading
import time
from typing import Any

import pydantic_core

from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.core.outcomes import EpisodeEnded
from recov_env.core.tools import ToolSchema
from recov_env.envs.chat.conversation import ChatTurn, Conversation
from recov_env.envs.live.interface import Episode, Function
from recov_env.faults import InvalidCallError
from recov_env.policies.functions import as_function, schema_as_bound


class ChatEpisode(Episode):
    """Calls are taken one at a time, as they arrive."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.lock = threading.RLock()
        self.last_call = time.monotonic()
        self.refused_at: float | None = None
        self.is_closed = False
        self.instructions, self.prompt = (each["content"] for each in conversation.messages()[:2])
        self._schemas = conversation.tools()
        # A framework checks calls against the signatures that it read at the start, and would
        # refuse a model that took up new names.
        conversation.bound_schema = schema_as_bound

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return self._schemas

    def _functions(self, raises: bool, is_async: bool) -> dict[str, Function]:
        call = functools.partial(self._call, raises=raises)
        tools = map(ToolSchema.from_openai, self.schemas)
        return {tool.name: as_function(tool, call, is_async) for tool in tools}

    def _pass_time(self, seconds: float) -> None:
        periods = seconds / self._conversation.chat_config.wait_seconds
        for _ in range(math.ceil(round(periods, 9))):
            self._call("wait", {}, raises=False)

    def _call(self, name: str, arguments: dict[str, Any], raises: bool) -> Any:
        with self.lock:
            if self.is_closed or self._conversation.ended:
                self.refused_at = self.refused_at or time.monotonic()
                raise EpisodeEnded
            self.last_call = time.monotonic()
            plain = pydantic_core.to_jsonable_python(arguments, fallback=str)
            turn = self._conversation.call(name, self._current(name, plain))
            if raises and turn.response.error:
                raise self._exception(turn, turn.response.error)
            return copy.deepcopy(turn.response.data) or turn.response.text

    def _current(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Once a changed schema has been read, the chat env's new names will do as well."""
        if name not in self._conversation.inspected:
            return arguments
        parameters = self._conversation.resolver.tool(name).parameters
        return {
            key if key in parameters else re.sub(r"_v\d+$", "", key): value
            for key, value in arguments.items()
            if value is not None and (key != "api_version" or key in parameters)
        }

    def _exception(self, turn: ChatTurn, words: str) -> Exception:
        if turn.slip:
            return InvalidCallError(words)
        event, retry_after = Event(turn.transition.event), None
        if event is Event.RATE_LIMIT:
            waits = self._conversation.resolver.state.tools[turn.action].retry_after
            retry_after = waits * self._conversation.chat_config.wait_seconds
        return FAULT_TABLE[event].exception(words, retry_after)
