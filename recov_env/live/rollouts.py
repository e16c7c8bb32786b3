"""Playing live episodes, several at a time."""

import functools
import logging
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from recov_env._util.errors import printable
from recov_env._util.masking import without_secrets
from recov_env.core.tools.functions import is_async
from recov_env.envs.live import event_loop, scoring
from recov_env.envs.live.conversation import ClaimsSuccess, LiveConversation
from recov_env.envs.live.episode import HOW_TO_END, LiveEpisode, as_text
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.evaluation.driver import Played, TurnTokens, ask_in_turn
from recov_env.live.agent_thread import AgentThread, crash_mishap, hang_mishap, lent_event_loop
from recov_env.live.agents import Agent, OwnLoopPolicy, RecoveryAgent, needs_stated_calls
from recov_env.policies.chat import TurnPolicy
from recov_env.policies.llm.backend import NoReplyError
from recov_env.policies.llm.concurrency import Asking, run_jobs, while_served
from recov_env.tasks.live.sources import TaskSource

_LEAST_TO_JUDGE = 60  # seconds
_log = logging.getLogger("recov_env.live")


@dataclass(frozen=True)
class Rollouts:
    """Plays one agent's live episodes, given their numbers."""

    source: TaskSource
    settings: LiveSettings
    agent: Agent
    claims_success: ClaimsSuccess | None
    width: int  # episodes at a time
    on_write: Callable[[int], object] = int  # told an episode's number, before its first write

    def __call__(self, numbers: Iterable[int]) -> Generator[Played, None, None]:
        """Each episode's number as it ends, with its record or with why it is left out."""
        if isinstance(self.agent, RecoveryAgent) and self.source.suite:
            return ((number, self._in_place(self.agent, number)) for number in numbers)
        running: dict[int, Callable[[], scoring.Record]] = {}  # each gives its record, if lost
        if isinstance(agent := self.agent, TurnPolicy):

            def chat(number: int) -> tuple[int, LiveConversation]:
                conversation = self._conversation(number, agent.max_replies)
                running[number] = conversation.record_of_lost
                return number, conversation

            endings = ask_in_turn(agent, map(chat, numbers), _chat_record, self.width)
        else:
            logged = set[str]()

            def loop(number: int) -> tuple[int, Asking[scoring.Record]]:
                own = _OwnLoop(self, agent, number, logged)
                running[number] = own.record_of_lost
                return number, own.job()

            endings = run_jobs(map(loop, numbers), self.width, flush=lambda: None)
        return while_served(_with_lost_records(endings, running), self.width, "episodes")

    def tracker(self, number: int) -> Tracker:
        return Tracker(self.settings, number, functools.partial(self.on_write, number))

    def _in_place(self, agent: RecoveryAgent, number: int) -> scoring.Record:
        """Plays an episode with no thread, since neither this agent nor a suite can hang."""
        episode = LiveEpisode(self.source.task(self.settings.seed, number), self.tracker(number))
        agent.policy.for_episode()(episode)
        return scoring.record_of(episode.tracker, episode.task.id, episode.is_done())

    def _conversation(self, number: int, max_replies: int) -> LiveConversation:
        if not (task := self.source.task(self.settings.seed, number)).prompt:
            raise ValueError(f"{self.agent.name} must be told what to do: give prompts")
        episode = LiveEpisode(task, self.tracker(number))
        return LiveConversation(episode, self.claims_success, max_replies)


def _with_lost_records(
    endings: Generator[Played, None, None], running: dict[int, Callable[[], scoring.Record]]
) -> Generator[Played, None, None]:
    """The endings, where a lost episode's error says what it had written."""
    with closing(endings):
        for number, ending in endings:
            record = running.pop(number)
            yield number, ending.after(record()) if isinstance(ending, NoReplyError) else ending


def _chat_record(conversation: LiveConversation, tokens: TurnTokens) -> scoring.Record:
    known = [count for count in tokens if count]
    totals = [sum(each) for each in zip(*known, strict=True)] if len(known) == len(tokens) else None
    return conversation.record() | {"tokens": totals}


class _OwnLoop:
    """One episode of an agent that runs its own loop.

    Some clients work in one thread or loop only. So the tools are made where the agent runs, and
    that is also where the last writes land and the task is judged.
    """

    def __init__(
        self, rollouts: Rollouts, agent: OwnLoopPolicy, number: int, logged: set[str]
    ) -> None:
        self._rollouts, self._number, self._logged = rollouts, number, logged
        self._agent, self._timeout = agent.policy.for_episode(), agent.timeout
        self._tracker = rollouts.tracker(number)
        self._episode: LiveEpisode | None = None
        self._ending = threading.Lock()  # held by the one who ends it: its thread, or the watcher

    def job(self) -> Asking[scoring.Record]:
        try:
            is_done = yield AgentThread(self._supervise).answer
        finally:
            self._tracker.halt()  # after Ctrl-C, no agent goes on writing
            self._tracker.drop_late_writes()
        assert self._episode
        for live in self._tracker.incidents:
            if error := live.raised:
                self._log_once(f"a tool itself raised {type(error).__name__}", error)
        return scoring.record_of(self._tracker, self._episode.task.id, is_done)

    def record_of_lost(self) -> scoring.Record:
        return scoring.record_of_lost(self._tracker)

    def _supervise(self) -> bool | None:
        """Runs the agent in a thread, stops it if it hangs, and gives the judge's verdict."""
        thread = AgentThread(self._play)
        thread.wait(self._tracker, self._timeout)
        if not self._ending.acquire(blocking=False):
            return self._verdict(thread)
        self._tracker.stop(hang_mishap(self._timeout))
        thread.interrupt()
        event_loop.replace_if_stuck()
        if self._episode is None:
            raise TimeoutError(f"making the tools took over agent_timeout, {self._timeout:g} s")
        try:
            return self._verdict(AgentThread(self._episode.is_done))
        except Exception:  # the judge may need the thread that hung
            return False if self._episode.task.is_done else None

    def _verdict(self, thread: AgentThread) -> bool | None:
        seconds = max(self._timeout, _LEAST_TO_JUDGE)
        if not wait([thread.answer], seconds).done:
            raise TimeoutError(f"a late write, claims_success or is_done took over {seconds:g} s")
        is_done: bool | None = thread.answer.result()
        return is_done

    def _play(self) -> bool | None:
        answer: Future[Any] = Future()
        with lent_event_loop():
            try:
                returned = self._start_async() if is_async(self._agent) else self._start()
                answer.set_result(event_loop.settled(returned))
            except BaseException as error:
                answer.set_exception(error)
            self._tracker.halt()
            return self._end(answer) if self._ending.acquire(blocking=False) else None

    def _start(self) -> Any:
        task = self._rollouts.source.task(self._rollouts.settings.seed, self._number)
        if isinstance(self._rollouts.agent, RecoveryAgent) and task.solution is None:
            raise ValueError(needs_stated_calls(self._rollouts.agent.name))
        self._episode = LiveEpisode(task, self._tracker)
        if not self._rollouts.claims_success and "finish" in self._episode.controls:
            self._episode.instructions += f"\n{HOW_TO_END}"  # there is no other way to claim
        return self._agent(self._episode)

    async def _start_async(self) -> Any:
        return await self._start()

    def _end(self, answer: Future[Any]) -> bool | None:
        episode, tracker, claims = self._episode, self._tracker, self._rollouts.claims_success
        if episode is None:
            answer.result()  # the tools could not be made, which is not the agent's doing
        assert episode
        if error := answer.exception():
            self._crashed(error)
        else:
            episode.answer = episode.answer or as_text(answer.result())
            if not tracker.is_settled:
                tracker.end(bool(event_loop.settled(claims(answer.result()))) if claims else None)
        if not is_async(self._agent):
            return episode.is_done()
        is_done: bool | None = event_loop.complete(episode.is_done_async())
        return is_done

    def _crashed(self, error: BaseException) -> None:
        if self._tracker.is_settled:
            return
        self._tracker.stop(mishap := crash_mishap(error))
        self._log_once(f"the agent {mishap}", error)

    def _log_once(self, event: str, error: BaseException) -> None:
        # A run stores no error's message, so this is the user's only sight of it.
        if event not in self._logged:
            self._logged.add(event)
            _log.warning(
                "Episode %d: %s: %s", self._number, event, printable(without_secrets(str(error)))
            )
