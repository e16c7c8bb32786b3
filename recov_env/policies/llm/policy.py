"""A language model as a policy, and the ways to get one turn out of it."""

import json
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

from recov_env._util.errors import encodable
from recov_env._util.hashing import fraction
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.chat.reader import read_reply, split_thinking
from recov_env.envs.chat.transcript import Message, Transcript, fields_of, restored
from recov_env.policies.chat import ReplyFn, TurnPolicy
from recov_env.policies.exemplars.retrieval import Retriever, load_bank
from recov_env.policies.llm import decision, strict
from recov_env.policies.llm.backend import Reply, Request
from recov_env.policies.llm.backends import check_installed, open_backend
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.requests import Mode, Prompting

Exchange = Generator[Request, Reply, Reply]
Strategy = Callable[[Transcript, Prompting], Exchange]

_PROPOSAL = "Before it is carried out, here is your proposal:\n{draft}"
_DRAFT = "I propose this, and it has not been carried out:\n{draft}"
_CRITIQUE = (
    "Check it against what the tools have returned. What, if anything, is wrong with it? Be brief."
)
_FAILED = "That failed."
_REFLECT = "Why did it, and what should be done differently? Be brief."
_DECIDE = {"decision": "Now give your action.", "calls": "Now make your call."}


def plain(transcript: Transcript, prompting: Prompting) -> Exchange:
    return (yield prompting.request(transcript))


def critic(transcript: Transcript, prompting: Prompting) -> Exchange:
    """Draft, critique the draft against the tools' feedback, and revise, as CRITIC does."""
    request, mode = prompting.request(transcript), prompting.mode
    draft = yield request._replace(is_aside=True)
    if mode == "decision":
        asked = _continued(request, f"{_PROPOSAL.format(draft=_said(draft))}\n{_CRITIQUE}")
    else:
        calls = read_reply(draft.text, transcript.names).calls
        proposal = encodable("\n".join(call.to_json() for call in calls)) or _said(draft)
        asked = _exchanged(request, _DRAFT.format(draft=proposal), _CRITIQUE, draft)
    return (yield from _thinking_first(asked, mode))


def reflect(transcript: Transcript, prompting: Prompting) -> Exchange:
    """Reflect on a call that has just failed, and then correct it, as ToolReflect does."""
    request, mode = prompting.request(transcript), prompting.mode
    if not transcript.just_failed:
        return (yield request)
    if mode == "decision":
        asked = _continued(request, f"{_FAILED} {_REFLECT}")
    else:
        asked = _exchanged(request, _FAILED, _REFLECT)
    return (yield from _thinking_first(asked, mode))


def paladin(transcript: Transcript, prompting: Prompting) -> Exchange:
    """Diagnose a failure in a Recovery: line, and act. If no action follows, it is asked for."""
    request, mode = prompting.request(transcript, diagnose=True), prompting.mode
    reply = yield request._replace(is_aside=True)
    if mode == "decision" and (reply.is_cut or decision.read_choice(reply.text) is None):
        return (yield _after(request, reply, mode)._replace(choices=decision.CHOICES))
    if mode != "decision" and (reply.is_cut or not read_reply(reply.text, transcript.names).calls):
        return (yield _after(request, reply, mode))
    return reply


_STRATEGIES: dict[str, Strategy] = {
    agent.__name__: agent for agent in (plain, critic, reflect, paladin)
}


def _thinking_first(asked: Request, mode: Mode) -> Exchange:
    thought = yield asked._replace(choices=(), is_aside=True)
    return (yield _after(asked, thought, mode))


def _after(request: Request, thought: Reply, mode: Mode) -> Request:
    question = _DECIDE["decision" if mode == "decision" else "calls"]
    return _exchanged(request, _said(thought), question, thought)


def _continued(request: Request, question: str) -> Request:
    """The request with a question added to the user's last message, for decision mode."""
    messages = strict.merged([*request.messages, {"role": "user", "content": question}])
    return request._replace(messages=messages)


def _exchanged(request: Request, said: str, question: str, source: Reply | None = None) -> Request:
    """The request with an assistant's turn and then a question, as no user may follow a tool."""
    echoed = fields_of(source.message or {}) if source else {}
    more = [{"role": "assistant", "content": said, **echoed}, {"role": "user", "content": question}]
    return request._replace(messages=[*request.messages, *more])


def _said(reply: Reply) -> str:
    """A reply's words without its thinking. Never empty, since servers refuse such a message."""
    return encodable(split_thinking(reply.text)[0].strip()) or strict.NOTHING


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
            exchange = _STRATEGIES[config.agent](transcript, prompting)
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
                    request = request._replace(messages=restored(request.messages, originals))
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
