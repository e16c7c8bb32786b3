"""Playing live episodes, several at a time."""

import inspect
import logging
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

from recov_env._util.errors import printable
from recov_env.envs.live import scoring
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.evaluation.chat_rollouts import Ending, Tokens, ask_in_turn
from recov_env.live import event_loop
from recov_env.live.agents import Agent
from recov_env.live.conversation import ClaimsSuccess, LiveConversation
from recov_env.live.episode import HOW_TO_END, LiveEpisode
from recov_env.live.task import TaskSource
from recov_env.live.wrapping import is_async
from recov_env.policies.agent_thread import AgentThread, crash_mishap, hang_mishap, lent_event_loop
from recov_env.policies.chat import TurnPolicy
from recov_env.policies.llm.concurrency import Job, run_jobs, while_served
from recov_env.policies.own_loop import OwnLoopPolicy, as_text

_log = logging.getLogger("recov_env.live")


@dataclass(frozen=True)
class Rollouts:
    source: TaskSource
    settings: LiveSettings
    agent: Agent
    claims_success: ClaimsSuccess | None
    width: int  # episodes at a time

    def __call__(self, numbers: Iterable[int]) -> Generator[Ending, None, None]:
        """Each episode's number as it ends, with its record or with why it is left out."""
        if isinstance(self.agent, TurnPolicy):
            max_replies = self.agent.max_replies
            unplayed = ((n, self._conversation(n, max_replies)) for n in numbers)
            endings = ask_in_turn(self.agent, unplayed, _chat_record, self.width)
        else:
            agent, logged = self.agent, set[str]()
            jobs = ((n, _OwnLoop(self, agent, n, logged).job()) for n in numbers)
            endings = run_jobs(jobs, self.width, flush=lambda: None)
        return while_served(endings, self.width, "episodes")

    def _conversation(self, number: int, max_replies: int) -> LiveConversation:
        task = self.source.task(self.settings.seed, number)
        episode = LiveEpisode(task, Tracker(self.settings, number))
        return LiveConversation(episode, self.claims_success, max_replies)


def _record(episode: LiveEpisode) -> scoring.Record:
    task = episode.task
    success = task.is_done(episode.answer) if task.is_done else None
    return scoring.record_of(episode.tracker, task.id, success)


def _chat_record(conversation: LiveConversation, tokens: Tokens) -> scoring.Record:
    known = [count for count in tokens if count]
    totals = [sum(each) for each in zip(*known, strict=True)] if len(known) == len(tokens) else None
    return _record(conversation.episode) | {"tokens": totals, "messages": conversation.messages()}


class _OwnLoop:
    """One episode of an agent that runs its own loop."""

    def __init__(
        self, rollouts: Rollouts, agent: OwnLoopPolicy, number: int, logged: set[str]
    ) -> None:
        self._rollouts, self._number, self._logged = rollouts, number, logged
        self._agent, self._timeout = agent.policy.for_episode(), agent.timeout
        self._tracker = Tracker(rollouts.settings, number)
        self._episode: LiveEpisode | None = None

    def job(self) -> Job[scoring.Record]:
        try:
            episode = yield AgentThread(self._supervise).answer
        finally:
            self._tracker.halt()  # after Ctrl-C, no agent goes on writing
        return _record(episode)

    def _supervise(self) -> LiveEpisode:
        tracker, thread = self._tracker, AgentThread(self._play)
        thread.wait(tracker, self._timeout)
        if not thread.answer.done():
            tracker.stop(hang_mishap(self._timeout))
            thread.interrupt()
            event_loop.replace_if_stuck()
        elif self._episode is None:
            thread.answer.result()  # the tools could not be made, which is not the agent's doing
        elif error := thread.answer.exception():
            self._crashed(error)
        elif not tracker.is_settled:
            answer, claims = thread.answer.result(), self._rollouts.claims_success
            self._episode.answer = as_text(answer)
            tracker.end(bool(claims(answer)) if claims else None)
        if self._episode is None:
            raise TimeoutError(f"making the tools took over agent_timeout, {self._timeout:g} s")
        for live in tracker.incidents:
            if error := live.raised:
                self._log_once(f"a tool itself raised {type(error).__name__}", error)
        return self._episode

    def _play(self) -> Any:
        """The tools are made where the agent runs, as some clients work in one thread only."""
        try:
            with lent_event_loop():
                returned = self._start_async() if is_async(self._agent) else self._start()
            return event_loop.complete(returned) if inspect.isawaitable(returned) else returned
        finally:
            self._tracker.halt()

    def _start(self) -> Any:
        task = self._rollouts.source.task(self._rollouts.settings.seed, self._number)
        self._episode = LiveEpisode(task, self._tracker)
        if not self._rollouts.claims_success and "finish" in self._episode.controls:
            self._episode.instructions += f"\n{HOW_TO_END}"  # there is no other way to claim
        return self._agent(self._episode)

    async def _start_async(self) -> Any:
        return await self._start()

    def _crashed(self, error: BaseException) -> None:
        if self._tracker.is_settled:
            return
        self._tracker.stop(mishap := crash_mishap(error))
        self._log_once(f"the agent {mishap}", error)

    def _log_once(self, event: str, error: BaseException) -> None:
        """A run stores no error's message, so this is the user's only sight of it."""
        if event not in self._logged:
            self._logged.add(event)
            _log.warning("Episode %d: %s: %s", self._number, event, printable(str(error)))
