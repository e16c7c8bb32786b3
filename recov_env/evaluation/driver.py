"""The one driver of every evaluation: it plays policies, stores their episodes, and reports."""

import dataclasses
import functools
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from recov_env._util import tracking
from recov_env._util.files import StrPath
from recov_env._util.workers import ALONE, Workers
from recov_env.envs.chat.transcript import Transcript
from recov_env.evaluation.report import BaseReport, names_of
from recov_env.evaluation.run_store import Run, open_run, require_same
from recov_env.policies.chat import TurnPolicy
from recov_env.policies.llm.backend import NoReplyError
from recov_env.policies.llm.concurrency import Asking, refuse_too_many, run_jobs

Played = tuple[int, dict[str, Any] | NoReplyError]  # an episode's number, and how it went
TurnTokens = Sequence[tuple[int, int] | None]  # of the prompt and the completion, for each turn
_Chat = TypeVar("_Chat", bound=Transcript)
Progress = Callable[[int], object]  # told how many more episodes are done
PlayFn = Callable[[Sequence[int]], Generator[Played, None, None]]  # of the episodes' numbers

_Policy = TypeVar("_Policy")
_Report = TypeVar("_Report", bound=BaseReport)
_log = logging.getLogger("recov_env")


def no_progress(_: int) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Evaluation(ABC, Generic[_Policy, _Report]):
    """The episodes on which policies are measured. A subclass says how one policy plays them."""

    command: ClassVar[str] = "eval"

    workers: Workers = ALONE
    resume: bool = False  # trust the episodes that a stored run holds

    @abstractmethod
    def described(self, policies: Sequence[_Policy]) -> dict[str, Any]:
        """The settings that a stored run of these policies is bound to."""

    @abstractmethod
    def report(
        self,
        policy: _Policy,
        run: Run | None = None,
        index: int = 0,
        progress: Progress = no_progress,
    ) -> _Report:
        """Plays one policy, and keeps its episodes in `run` as those of policy number `index`."""

    def prepared(self, policies: Sequence[_Policy]) -> Sequence[_Policy]:
        """The policies as they are to play. One that cannot is refused before a run is made."""
        return policies

    def reports(
        self, policies: Sequence[_Policy], run: Run | None = None, progress: Progress = no_progress
    ) -> list[_Report]:
        return [self.report(policy, run, index, progress) for index, policy in enumerate(policies)]

    def run(
        self,
        policies: Sequence[_Policy],
        out: StrPath | None = None,
        wandb: bool | str = False,
        progress: Progress = no_progress,
        names: Sequence[str] = (),
    ) -> list[_Report]:
        """Reports on each policy. `out` stores the run, and `wandb` logs its metrics."""
        described = self.described(policies := self.prepared(policies))
        tracking.check_wandb(wandb)
        folder = None if out is None else Path(out)
        with open_run(folder, self.command, described) if folder else nullcontext() as run:
            reports = self.reports(policies, run, progress)
            for index, name in enumerate(names):
                reports[index] = dataclasses.replace(reports[index], policy=name)
            if run:
                run.finish([report.to_dict() for report in reports])
        if wandb:
            with tracking.wandb_run(wandb, self.command, described, folder) as tracker:
                _track(tracker, reports)
        return reports


def _track(tracker: Any, reports: Sequence[BaseReport]) -> None:
    for report in reports:
        prefix = "" if len(reports) == 1 else f"{report.policy}/"
        names = *names_of(type(report)), "duplicates", "undecided"
        values = {prefix + name: getattr(report, name, None) for name in names}
        tracker.log({name: value for name, value in values.items() if value is not None})


@dataclass(frozen=True)
class Collector:
    """Plays the episodes that a store lacks, and stores each as it ends."""

    play: PlayFn
    share: int  # the episodes that a worker is given at a time
    workers: Workers = ALONE
    replays: bool = False  # whether stored episodes must first come out the same again
    on_loss: Callable[[int, NoReplyError], object] = lambda *_: None
    # Episodes that must not be played again, each with its error if a server lost it.
    unplayable: Mapping[int, NoReplyError | None] = dataclasses.field(default_factory=dict)

    def fill(
        self, store: Run, series: str, numbers: Sequence[int], progress: Progress
    ) -> Counter[str]:
        """Plays and stores what is missing, and counts what a server lost. Too many raise."""
        stored = store.numbers(series)
        lost = [error for error in self.unplayable.values() if error is not None]
        refuse_too_many(len(lost), len(numbers), "episodes", lost)
        if stored and self.replays:
            self._replay(store, series, [n for n in numbers if n in stored], progress)
        elif stored:
            _log.warning("Read %d stored episodes from %s", len(stored), store.folder)
            progress(len(stored))
        missing = [n for n in numbers if n not in stored and n not in self.unplayable]
        with closing(self._endings(missing)) as endings:
            for number, ending in endings:
                if isinstance(ending, NoReplyError):
                    self.on_loss(number, ending)
                    lost.append(ending)
                    refuse_too_many(len(lost), len(numbers), "episodes", lost)
                else:
                    store.add(series, [(number, ending)])
                progress(1)
        return Counter(error.reason for error in lost)

    def records(
        self, store: Run | None, series: str, numbers: Sequence[int], progress: Progress
    ) -> Iterator[tuple[int, Any]]:
        """Each episode's record, for a policy that loses none. They are kept only in a store."""
        if store:
            self.fill(store, series, numbers, progress)
            yield from store.each(series)
            return
        for ending in self._endings(list(numbers)):
            progress(1)
            yield ending

    def _replay(self, store: Run, series: str, numbers: list[int], progress: Progress) -> None:
        _log.warning(
            "Playing the %d stored episodes again, to see that the policy is unchanged. "
            "--resume (resume=True) skips this.",
            len(numbers),
        )
        with closing(self._endings(numbers)) as endings:
            for number, ending in endings:
                stored = store.records(series, [number])[number]
                require_same(store, f"episode {number}", stored, ending)
                progress(1)

    def _endings(self, numbers: list[int]) -> Generator[Played, None, None]:
        if numbers and not self.workers.is_parallel:
            yield from self.play(numbers)
            return
        job = functools.partial(_all_of, self.play)
        for endings in self.workers.map(job, list(chunks(numbers, self.share))):
            yield from endings


def ask_in_turn(
    policy: TurnPolicy,
    unplayed: Iterable[tuple[int, _Chat]],
    record: Callable[[_Chat, TurnTokens], dict[str, Any]],
    width: int,
) -> Generator[Played, None, None]:
    """Plays `width` chats at a time, asking the policy for each reply."""

    def play(transcript: _Chat) -> Asking[dict[str, Any]]:
        ask, tokens = policy.join(transcript), []
        while not transcript.ended:
            reply = yield ask()
            turns = transcript.say(reply.text)
            tokens += [reply.tokens, *[(0, 0)] * (len(turns) - 1)]
        return record(transcript, tokens)

    with policy.session() as flush:
        yield from run_jobs(((n, play(each)) for n, each in unplayed), width, flush)


def _all_of(play: PlayFn, numbers: Sequence[int]) -> list[Played]:
    return list(play(numbers))


def chunks(numbers: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))
