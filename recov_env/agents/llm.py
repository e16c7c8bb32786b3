"""A language model as a policy."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path

from recov_env.agents.speaker import Seat, Speaker
from recov_env.chat.conversation import Conversation
from recov_env.errors import require
from recov_env.llm import decision
from recov_env.llm.backend import Backend, Reply, Request
from recov_env.llm.config import LlmConfig
from recov_env.llm.prompted import prompted_messages
from recov_env.suites.hashing import fraction

_PACKAGES = {"openai": ("openai",), "transformers": ("transformers", "torch")}


class LlmSpeaker(Speaker):
    def __init__(self, path: Path) -> None:
        self._config = LlmConfig.read(path)
        self.name, self.width = str(path), self._config.concurrency
        require("llm", *_PACKAGES[self._config.backend])

    def identity(self) -> str:
        return self._config.identity()

    @contextmanager
    def session(self) -> Iterator[Callable[[], None]]:
        with closing(_open_backend(self._config)) as self._backend:
            yield self._backend.flush
        del self._backend  # frees a local model before the next policy loads

    def join(self, conversation: Conversation) -> Seat:
        def ask() -> Future[Reply]:
            lane = conversation.lanes[0]
            seed = int(fraction("sampling", int(lane["key"]), int(lane["turn"])) * 2**31)
            future = self._backend.submit(self._request(conversation)._replace(seed=seed))
            return _carried_out(future, conversation) if self._config.mode == "decision" else future

        return ask

    def _request(self, conversation: Conversation) -> Request:
        if self._config.mode == "decision":
            return Request(decision.decision_messages(conversation), choices=decision.CHOICES)
        if self._config.mode == "prompted":
            return Request(prompted_messages(conversation.messages(), conversation.tools()))
        return Request(conversation.messages(), conversation.tools())


def _open_backend(config: LlmConfig) -> Backend:
    if config.backend == "openai":
        from recov_env.llm.server import ServerBackend

        return ServerBackend(config)
    from recov_env.llm.local import LocalBackend

    return LocalBackend(config)


def _carried_out(choice: Future[Reply], conversation: Conversation) -> Future[Reply]:
    """The reply with the tool call for the action that it names."""
    future: Future[Reply] = Future()

    def forward(done: Future[Reply]) -> None:
        try:
            reply = done.result()
            if (action := decision.read_choice(reply.text)) is not None:
                calls = [conversation.desk.call_for(action)._asdict()]
                reply = reply._replace(
                    text=json.dumps({"content": reply.text, "tool_calls": calls})
                )
            future.set_result(reply)
        except Exception as error:
            future.set_exception(error)

    choice.add_done_callback(forward)
    return future
