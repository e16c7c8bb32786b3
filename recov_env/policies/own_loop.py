"""Running an agent's own loop for one episode, and scoring however it ends."""

import asyncio
import inspect
import re
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from recov_env._util.errors import real_number
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.live.episode import as_text
from recov_env.policies.agent_thread import AgentThread, crash_mishap, hang_mishap, lent_event_loop
from recov_env.policies.callables import CallablePolicy
from recov_env.policies.chat import ChatPolicy
from recov_env.policies.chat_episode import ChatEpisode

_ADMITS_FAILURE = re.compile(
    r"(?i)\b(unable|cannot|(can|could|did|was|were)\s?n[o'\u2019]t|can['\u2019]t|not able|"
    r"fail(ed|ure|s|ing)?|g[ia]v(e|ing)[ _]up|sorry|unfortunately|impossible|unavailable|"
    r"abort(ed|ing)?|error)\b"
)


class OwnLoopPolicy(ChatPolicy):
    def __init__(self, policy: CallablePolicy, timeout: float) -> None:
        self.name, self.policy = policy.name, policy
        self.timeout = real_number("agent_timeout", timeout, 0.001, 1e6)

    def identity(self) -> str:
        return self.policy.identity()

    def play(self, conversation: Conversation) -> str | None:
        """Ends the episode. Gives what went wrong with the agent, if it raised or hung."""
        episode, agent = ChatEpisode(conversation), self.policy.for_episode()
        thread = AgentThread(lambda: _completed(agent, episode))
        thread.wait(episode, self.timeout)
        with episode.lock:
            episode.is_closed = True
            if thread.answer.done():
                return _conclude(conversation, thread.answer)
            thread.interrupt()
        if conversation.ended:
            return None
        conversation.call("give_up", {"reason": "the agent hung"})
        return hang_mishap(self.timeout)


def _completed(agent: Callable[[ChatEpisode], Any], episode: ChatEpisode) -> Any:
    with lent_event_loop():
        returned = agent(episode)

    async def awaited() -> Any:
        return await returned

    return asyncio.run(awaited()) if inspect.isawaitable(returned) else returned


def _conclude(conversation: Conversation, answer: Future[Any]) -> str | None:
    if conversation.ended:
        return None
    if (error := answer.exception()) is None:
        conversation.call(*_final_call(conversation, answer.result()))
        return None
    mishap = crash_mishap(error)
    conversation.call("give_up", {"reason": f"the agent raised {type(error).__name__}"})
    return mishap


def _final_call(conversation: Conversation, answer: object) -> tuple[str, dict[str, Any]]:
    """Words of failure are no surrender once the work is done: they may tell of a retry."""
    text = as_text(answer)
    admits = answer is False or not text.strip() or _ADMITS_FAILURE.search(text)
    resolver = conversation.resolver
    if admits and (not resolver.all_called or resolver.state.flagged):
        return "give_up", {"reason": text}
    return "finish", {"answer": text}
