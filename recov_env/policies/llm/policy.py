"""A language model as a policy."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

from recov_env._util.hashing import fraction
from recov_env.envs.chat import echo
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.chat.transcript import Message, Transcript
from recov_env.policies.chat import ReplyFn, TurnPolicy
from recov_env.policies.exemplars.bank import load_bank
from recov_env.policies.exemplars.retrieval import Retriever
from recov_env.policies.llm import decision
from recov_env.policies.llm.backend import Reply
from recov_env.policies.llm.backends import check_installed, open_backend
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.requests import Prompting
from recov_env.policies.llm.strategies import STRATEGIES, Exchange


class LlmPolicy(TurnPolicy):
    def __init__(self, config: LlmConfig, name: str) -> None:
        check_installed(config)
        self._config, self.name, self.width = config, name, config.concurrency
        self.max_replies = config.max_replies
        self._identity, self.needs_plan = config.identity(), config.mode == "decision"
        self.needs_replay = config.backend == "transformers" and Path(config.model).is_dir()
        self._retriever = config.retrieval and Retriever(load_bank(config.bank), config.retrieval)

    def identity(self) -> str:
        return self._identity

    @contextmanager
    def session(self) -> Iterator[Callable[[], None]]:
        try:
            with closing(open_backend(self._config)) as self._backend:
                yield self._backend.flush
        finally:
            vars(self).pop("_backend", None)  # frees a local model before the next policy loads

    def join(self, transcript: Transcript) -> ReplyFn:
        config, advise = self._config, self._retriever.advise if self._retriever else None
        prompting = Prompting(config.mode, advise, config.prompt)
        originals: list[Message | None] = []

        def ask() -> Future[Reply]:
            seed = int(fraction("sampling", *transcript.sampling_key) * 2**31)
            exchange = STRATEGIES[config.agent](transcript, prompting)
            if self.needs_plan:
                exchange = _carried_out(exchange, cast(Conversation, transcript))
            return self._driven(exchange, seed, originals)

        return ask

    def _driven(
        self, exchange: Exchange, seed: int, originals: list[Message | None]
    ) -> Future[Reply]:
        """The turn's last word, with the tokens of all its requests. It joins the `originals`."""
        future: Future[Reply] = Future()
        backend = self._backend
        counts: list[tuple[int, int] | None] = []

        def go_on(answered: Future[Reply] | None = None) -> None:
            try:
                if answered is None:
                    request = next(exchange)
                else:
                    counts.append(answered.result().tokens)
                    request = exchange.send(answered.result())
                if request.tools:  # the other modes do not send the model's own messages
                    request = request._replace(messages=echo.restored(request.messages, originals))
                backend.submit(request._replace(seed=seed + len(counts))).add_done_callback(go_on)
            except StopIteration as end:
                known = [count for count in counts if count]
                total = sum(count[0] for count in known), sum(count[1] for count in known)
                originals.append(end.value.message)
                future.set_result(Reply(end.value.text, total if known == counts else None))
            except Exception as error:
                future.set_exception(error)

        go_on()
        return future


def _carried_out(exchange: Exchange, conversation: Conversation) -> Exchange:
    """The reply, with the tool call for the action that it names."""
    reply = yield from exchange
    if (action := decision.read_choice(reply.text)) is None:
        return reply
    calls = [conversation.resolver.call_for(action)._asdict()]
    return reply._replace(text=json.dumps({"content": reply.text, "tool_calls": calls}))
