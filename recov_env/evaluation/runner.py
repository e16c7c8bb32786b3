"""Getting a run's episodes: read from its store where it has them, or else played and stored."""

import functools
import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from recov_env._util.workers import ALONE, Workers
from recov_env.core.engine.engine import Engine
from recov_env.core.engine.records import Floats
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.settings import Settings
from recov_env.evaluation import turn_stats
from recov_env.evaluation.chat_rollouts import ChatTotals, Ending, converse
from recov_env.evaluation.replaying import require_same
from recov_env.evaluation.rollouts import Episodes, play
from recov_env.evaluation.run_store import Run, scratch_run
from recov_env.policies.batch import BatchPolicy
from recov_env.policies.chat import ChatPolicy
from recov_env.policies.llm.backend import NoReplyError
from recov_env.policies.llm.losses import refuse_too_many

Progress = Callable[[int], object]  # told how many more episodes are done
PlayFn = Callable[[Sequence[int]], Generator[Ending, None, None]]  # of the episodes' numbers
Batch = tuple[Sequence[int], Episodes]  # episodes, after their numbers

_BATCH = 1024
_STORED_AT_ONCE = 32  # numeric episodes, at least, so that commits do not dominate
_log = logging.getLogger("recov_env")


@dataclass(frozen=True)
class Player:
    """Plays the episodes that a store lacks, and stores each as it ends."""

    play: PlayFn
    share: int  # the episodes that a worker is given at a time
    workers: Workers = ALONE
    replays: bool = False  # whether stored episodes must first come out the same again

    def fill(
        self, store: Run, series: str, numbers: Sequence[int], progress: Progress
    ) -> Counter[str]:
        """Gives the count of episodes that are left out, by reason. Too many stop the run."""
        stored, lost = store.numbers(series), list[NoReplyError]()
        if stored and self.replays:
            self._replay(store, series, [n for n in numbers if n in stored], progress)
        elif stored:
            _log.warning("Read %d stored episodes from %s", len(stored), store.folder)
            progress(len(stored))
        with closing(self._endings([n for n in numbers if n not in stored])) as endings:
            for number, ending in endings:
                if isinstance(ending, NoReplyError):
                    lost.append(ending)
                    refuse_too_many(len(lost), len(numbers), "episodes", lost)
                else:
                    store.add(series, [(number, ending)])
                progress(1)
        return Counter(error.reason for error in lost)

    def records(
        self, store: Run | None, series: str, numbers: Sequence[int], progress: Progress
    ) -> Iterator[tuple[int, Any]]:
        """For a policy that loses no episode. Without a store, nothing is kept."""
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

    def _endings(self, numbers: list[int]) -> Generator[Ending, None, None]:
        if numbers and not self.workers.is_parallel:
            yield from self.play(numbers)
            return
        job = functools.partial(_all_of, self.play)
        for endings in self.workers.map(job, list(_chunks(numbers, self.share))):
            yield from endings


@dataclass(frozen=True)
class Sample:
    settings: Settings
    seed: int
    numbers: range
    series: str = ""
    progress: Progress = lambda _: None
    workers: Workers = ALONE
    resume: bool = False  # trust the stored episodes of a user's code

    def numeric(self, policy: BatchPolicy, run: Run | None) -> Iterator[Batch]:
        size = max(policy.width, _STORED_AT_ONCE)
        groups = [group for numbers in self._cache_groups() for group in _chunks(numbers, size)]
        stored = run.numbers(self.series) if run else set()
        job = functools.partial(_play, self.settings.engine, policy.under(self.settings), self.seed)
        trusted = set() if policy.needs_replay and not self.resume else stored
        missing = [group for group in groups if not trusted.issuperset(group)]
        with closing(self.workers.map(job, missing)) as played:
            for group in groups:
                if run and trusted.issuperset(group):
                    records = list(run.records(self.series, group).values())
                    episodes = Episodes.from_records(records, self.settings)
                else:
                    episodes = next(played)
                    if run:
                        self._keep(run, group, episodes)
                self.progress(len(group))
                yield group, episodes

    def _keep(self, run: Run, numbers: Sequence[int], episodes: Episodes) -> None:
        records = dict(zip(numbers, episodes.to_records(self.settings), strict=True))
        for number, stored in run.records(self.series, numbers).items():
            require_same(run, f"episode {number}", stored, records.pop(number))
        run.add(self.series, records.items())

    def in_chat(
        self, policy: ChatPolicy, chat_config: ChatConfig, run: Run | None, totals: ChatTotals
    ) -> Iterator[Batch]:
        """Episodes end in any order, so they are all stored first, and then read in order."""
        with nullcontext(run) if run else scratch_run() as store:
            numbers = [number for group in self._cache_groups() for number in group]
            job = functools.partial(converse, chat_config, policy, self.seed)
            share = max(4 * policy.width, _STORED_AT_ONCE)
            player = Player(job, share, self.workers, policy.needs_replay and not self.resume)
            totals.left_out = player.fill(store, self.series, numbers, self.progress)
            yield from self.stored_chats(store, totals)

    def stored_chats(self, run: Run, totals: ChatTotals) -> Iterator[Batch]:
        for number, record in run.each(self.series):
            totals.add(number, record)
        return self.stored(run)

    def _cache_groups(self) -> list[list[int]]:
        engine = self.settings.engine
        groups = engine.cache_groups(engine.begin(self.seed, self.numbers))
        return [lanes["episode"].tolist() for lanes in groups]

    def stored(self, run: Run) -> Iterator[Batch]:
        return stored_batches(run, self.series, self.numbers, self.settings)

    def summed(self, batches: Iterable[Batch]) -> tuple[dict[str, Floats], turn_stats.Breakdown]:
        return summed(batches, len(self.numbers), self.settings.gamma)


def stored_batches(
    run: Run, series: str, numbers: range, settings: Settings | None = None
) -> Iterator[Batch]:
    for group in _chunks(numbers, _BATCH):
        if records := run.records(series, group):
            yield list(records), Episodes.from_records(list(records.values()), settings)


def summed(
    batches: Iterable[Batch], episodes: int, gamma: float
) -> tuple[dict[str, Floats], turn_stats.Breakdown]:
    """Each episode's sums. Those of an episode that is left out stay 0."""
    sums = {name: np.zeros(episodes) for name in turn_stats.SUMS}
    breakdown = turn_stats.Breakdown()
    for numbers, batch in batches:
        weights = batch.weights(gamma)
        for name, values in batch.sums(weights).items():
            sums[name][np.asarray(numbers)] = values
        breakdown.add(batch.turns, weights)
    return sums, breakdown


def _play(engine: Engine, policy: BatchPolicy, seed: int, numbers: Sequence[int]) -> Episodes:
    return Episodes.join(
        [play(engine, policy, seed, each) for each in _chunks(numbers, policy.width)]
    )


def _all_of(play: PlayFn, numbers: Sequence[int]) -> list[Ending]:
    return list(play(numbers))


def _chunks(numbers: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))
