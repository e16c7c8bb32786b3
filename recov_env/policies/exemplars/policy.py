"""A policy that follows the retrieved recovery, with no language model."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Literal, cast

from recov_env._util.files import file_digest
from recov_env._util.schema import NearbyPath, Schema
from recov_env.core.actions import Action, Slot
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.chat.transcript import Transcript
from recov_env.policies.chat import ReplyFn, TurnPolicy, at_once
from recov_env.policies.exemplars.retrieval import PARAPHRASES, Method, Retriever, load_bank
from recov_env.policies.llm.backend import Reply

_UNADVISED = ("call", "fallback")


class ExemplarConfig(Schema):
    agent: Literal["exemplar"] = "exemplar"
    retrieval: Method = "lexical"
    bank: NearbyPath | None = None


class ExemplarPolicy(TurnPolicy):
    needs_plan, needs_replay = True, False

    def __init__(self, name: str, method: Method = "lexical", bank: Path | None = None) -> None:
        self.name, self._retriever = name, Retriever(load_bank(bank), method)

    def identity(self) -> str:
        digest = hashlib.sha256(repr(self._retriever.bank).encode())
        if self._retriever.method == "hybrid":
            digest.update(file_digest(PARAPHRASES).encode())
        return f"exemplar {self._retriever.method} {digest.hexdigest()[:16]}"

    def join(self, transcript: Transcript) -> ReplyFn:
        conversation = cast(Conversation, transcript)
        follower = _Follower(conversation, self._retriever)

        def ask() -> Future[Reply]:
            return at_once(conversation.resolver.call_for(follower.choose()).to_json())

        return ask


class _Follower:
    """Follows the retrieved recoveries in one episode, knowing each fault only by its text."""

    def __init__(self, conversation: Conversation, retriever: Retriever) -> None:
        self._conversation, self._retriever = conversation, retriever
        self._step = 0
        self._plans: dict[Slot, tuple[str, Iterator[str]]] = {}  # the latest to fail comes last

    def choose(self) -> Action:
        resolver = self._conversation.resolver
        if resolver.step != self._step or resolver.state.held is not None:
            self._step, self._plans = resolver.step, {}
        if self._conversation.trouble() is None:
            return Action.FINISH if resolver.all_called else Action.CALL
        last = self._conversation.turns[-1]
        if complaint := last.response.complaint:
            self._note(Slot(last.action), complaint)
        for slot, (_, plan) in reversed(self._plans.items()):
            for remedy in plan:
                if (action := self._action(remedy, slot)) is not None:
                    return action
        return Action.GIVE_UP

    def _note(self, slot: Slot, error: str) -> None:
        """Retrieves a recovery for a tool's error. The same error again keeps its place in it."""
        known = self._plans.pop(slot, None)
        if known is None or known[0] != error:
            exemplar = self._retriever.find(error)
            known = error, iter(exemplar.recovery if exemplar else _UNADVISED)
        self._plans[slot] = known

    def _action(self, remedy: str, slot: Slot) -> Action | None:
        """A remedy's action. None if it has nothing to act on, or would resend a write in doubt."""
        resolver = self._conversation.resolver
        state, step = resolver.state, resolver.chat_task.task.steps[resolver.step]
        in_doubt = state.in_doubt is not None
        if remedy == "verify":
            return Action.VERIFY if state.held is not None or (in_doubt and step.check) else None
        if remedy not in ("call", "fallback"):
            return Action[remedy.upper()]
        if state.held is not None:  # the advice is to go on with the result
            return Action.FINISH if resolver.all_called else Action.CALL
        if in_doubt:
            return Action.VERIFY if step.check else None
        if remedy == "call":
            return Action(slot)
        return Action.FALLBACK if step.fallback and Slot.FALLBACK not in self._plans else None
