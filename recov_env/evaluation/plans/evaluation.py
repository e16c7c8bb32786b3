"""Evaluation in the plan model: exact, or on a sample of episodes that are played or stored."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recov_env._util.errors import checked_seed, flag
from recov_env._util.workers import ALONE, Workers
from recov_env.core import defaults
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import Floats
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.settings import EnvArguments, Settings, preset
from recov_env.evaluation.driver import Collector, Evaluation, Progress, chunks, no_progress
from recov_env.evaluation.plans import turn_stats
from recov_env.evaluation.plans.exact import expected_sums, require_small_memory
from recov_env.evaluation.plans.report import Report, make_report
from recov_env.evaluation.plans.rollouts import ChatTotals, Episodes, converse, play
from recov_env.evaluation.run_store import Run, require_same, scratch_run
from recov_env.policies.batch import BatchPolicy, require_observation
from recov_env.policies.chat import ChatPolicy

Batch = tuple[Sequence[int], Episodes]  # episodes, after their numbers

_BATCH = 1024
_STORED_AT_ONCE = 32  # numeric episodes, at least, so that commits do not dominate


@dataclass(frozen=True)
class PlanEvaluation(Evaluation[BatchPolicy | ChatPolicy, Report]):
    """An evaluation on whole tasks with a plan, played in numbers or in chat."""

    settings: Settings
    episodes: int = 0  # 0 for exact evaluation
    seed: int = 0
    guided: bool = True
    wait_seconds: float | None = None
    env_id: str = defaults.ENV_ID
    observation_is_asked_for: bool = True

    @classmethod
    def of(
        cls,
        arguments: EnvArguments,
        episodes: int,
        seed: int,
        exact: bool = False,
        env_id: str = defaults.ENV_ID,
        **fields: Any,
    ) -> Self:
        """Builds one from a user's arguments, which it checks. The default split is "test"."""
        episodes, seed = defaults.checked_episodes(episodes), checked_seed(seed)
        arguments = EnvArguments(split="test") | preset(env_id) | arguments
        settings = Settings.of(**arguments)
        if not settings.regret:
            raise ValueError("regret=False is for training: an evaluation needs the oracle")
        made = cls(settings) if flag("exact", exact) else cls(settings, episodes, seed, **fields)
        return replace(made, env_id=env_id, observation_is_asked_for="observation" in arguments)

    def suited_to(self, policies: Sequence[BatchPolicy | ChatPolicy]) -> Self:
        """This evaluation on the policies' own observation, unless another was asked for."""
        trained_on = {policy.observation for policy in policies if policy.observation}
        if len(trained_on) > 1:
            raise ValueError(
                f"the policies were trained on different observations, {sorted(trained_on)}; "
                "evaluate each with an --out of its own, and recov report compares them"
            )
        if self.observation_is_asked_for or trained_on <= {self.settings.observation}:
            return self
        return replace(self, settings=replace(self.settings, observation=trained_on.pop()))

    @functools.cached_property
    def chat_config(self) -> ChatConfig:
        return ChatConfig(self.settings, self.guided, self.wait_seconds)

    def prepared(
        self, policies: Sequence[BatchPolicy | ChatPolicy]
    ) -> Sequence[BatchPolicy | ChatPolicy]:
        _ = self.settings.engine  # building it refuses a budget that is too small
        for policy in policies:
            require_observation(policy.name, policy.observation, self.settings.observation)
        return policies if self.episodes else list(map(self._for_exact, policies))

    def _for_exact(self, policy: BatchPolicy | ChatPolicy) -> BatchPolicy:
        if isinstance(policy, ChatPolicy):
            raise ValueError(f"exact evaluation cannot run in chat, where {policy.name} plays")
        policy = policy.under(self.settings, exact=True)
        require_small_memory(policy)
        return policy

    def described(self, policies: Sequence[BatchPolicy | ChatPolicy]) -> dict[str, Any]:
        chat = self.chat_config if any(isinstance(each, ChatPolicy) for each in policies) else None
        return {
            "policies": [policy.identity() for policy in policies],
            "exact": not self.episodes,
            "episodes": self.episodes,
            "seed": self.seed,
            **self.settings.to_dict(),
            **({"guided": chat.guided, "wait_seconds": chat.wait_seconds} if chat else {}),
            "env_id": defaults.CHAT_ENV_ID if chat else self.env_id,
            "observation": self.settings.observation,
        }

    def report(
        self,
        policy: BatchPolicy | ChatPolicy,
        run: Run | None = None,
        index: int = 0,
        progress: Progress = no_progress,
    ) -> Report:
        if isinstance(policy, BatchPolicy) and not self.episodes:
            sums, breakdown = expected_sums(self.settings.engine, policy)
            progress(1)
            return make_report(policy.name, self.settings, None, sums, breakdown)
        sample = Sample(
            self.settings,
            self.seed,
            range(self.episodes),
            f"episodes/{index}",
            progress,
            self.workers,
            self.resume,
        )
        if isinstance(policy, BatchPolicy):
            totals, batches = None, sample.numeric(policy, run)
        else:
            batches = sample.in_chat(policy, self.chat_config, run, totals := ChatTotals())
        return make_report(policy.name, self.settings, self.seed, *sample.summed(batches), totals)


@dataclass(frozen=True)
class Sample:
    """Numbered episodes of one seed, read from a store where it has them, or else played."""

    settings: Settings
    seed: int
    numbers: range
    series: str = ""
    progress: Progress = no_progress
    workers: Workers = ALONE
    resume: bool = False  # trust the stored episodes of a user's code

    def numeric(self, policy: BatchPolicy, run: Run | None) -> Iterator[Batch]:
        size = max(policy.width, _STORED_AT_ONCE)
        groups = [group for numbers in self._cache_groups() for group in chunks(numbers, size)]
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
        # Episodes end in any order, so they are all stored first, and then read in order.
        with nullcontext(run) if run else scratch_run() as store:
            numbers = [number for group in self._cache_groups() for number in group]
            job = functools.partial(converse, chat_config, policy, self.seed)
            share = max(4 * policy.width, _STORED_AT_ONCE)
            player = Collector(job, share, self.workers, policy.needs_replay and not self.resume)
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
    for group in chunks(numbers, _BATCH):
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
        [play(engine, policy, seed, each) for each in chunks(numbers, policy.width)]
    )
