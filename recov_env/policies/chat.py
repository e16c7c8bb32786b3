"""Policies in the chat env, as the evaluator sees them: a reply for each conversation."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import cast

from recov_env.core.actions import Action
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.chat.transcript import MAX_REPLIES, Message, Transcript, reply_text, restored
from recov_env.policies.batch import BatchPolicy, sample_actions
from recov_env.policies.callables import CallablePolicy
from recov_env.policies.llm.backend import Reply

ReplyFn = Callable[[], Future[Reply]]  # asks for the next reply in one conversation


class ChatPolicy(ABC):
    name: str
    width = 1  # conversations at a time
    needs_replay = True  # as for a BatchPolicy
    observation: str | None = None  # likewise

    @abstractmethod
    def identity(self) -> str:
        """Tells this policy from others, so that only the same one resumes a stored run."""


class TurnPolicy(ChatPolicy):
    """A policy that is asked for each reply, and runs no loop of its own."""

    needs_plan = False  # if so, it can only join a Conversation
    max_replies = MAX_REPLIES

    @abstractmethod
    def join(self, transcript: Transcript) -> ReplyFn: ...

    @contextmanager
    def session(self) -> Iterator[Callable[[], None]]:
        """Open what the replies need. What it gives answers those that wait for a batch."""
        yield lambda: None


def at_once(text: str) -> Future[Reply]:
    future: Future[Reply] = Future()
    future.set_result(Reply(text))
    return future


class NumericChatPolicy(TurnPolicy):
    """A numeric policy, with each of its actions put into a tool call."""

    needs_plan = True

    def __init__(self, policy: BatchPolicy) -> None:
        self.name, self._policy, self.needs_replay = policy.name, policy, policy.needs_replay
        self.observation = policy.observation

    def identity(self) -> str:
        return f"{self._policy.identity()} in chat"

    def join(self, transcript: Transcript) -> ReplyFn:
        conversation = cast(Conversation, transcript)
        engine, lanes = conversation.chat_config.settings.engine, conversation.lanes
        self._policy = self._policy.under(conversation.chat_config.settings)
        memory = self._policy.blank_memory(1)

        def ask() -> Future[Reply]:
            nonlocal memory
            chances, memory = self._policy.decide(engine, lanes, memory)
            action = Action(int(sample_actions(chances, lanes)[0]))
            return at_once(conversation.resolver.call_for(action).to_json())

        return ask


class CallableChatPolicy(TurnPolicy):
    """A user's callable from `(messages, tools)` to a reply: text, a call, or a whole message."""

    def __init__(self, policy: CallablePolicy) -> None:
        self.name, self._policy = policy.name, policy

    def identity(self) -> str:
        return self._policy.identity()

    def join(self, transcript: Transcript) -> ReplyFn:
        function = self._policy.for_episode()
        originals: list[Message | None] = []  # it may pass the messages on to a server

        def ask() -> Future[Reply]:
            messages = restored(transcript.messages(), originals)
            with self._policy.blaming():
                reply = function(messages, transcript.tools())
                text = reply_text(reply, f"the reply of {self.name}")
            originals.append(None if isinstance(reply, str | list) else json.loads(text))
            return at_once(text)

        return ask
