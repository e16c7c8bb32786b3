"""`evaluate` on ToolIncident. Each episode is stored and reported as a live one with one call."""

import functools
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from recov_env._util.errors import checked_seed, flag
from recov_env._util.hashing import fraction
from recov_env._util.workers import ALONE, Workers
from recov_env.core import defaults
from recov_env.core.actions import Action
from recov_env.core.incidents.costs import MOST_CALLS, ToolSpec
from recov_env.core.incidents.incident import Decision, Incident
from recov_env.core.incidents.rules import IncidentOutcome
from recov_env.envs.incident_settings import VERSIONS, IncidentSettings
from recov_env.envs.live.incident import LoggedAction
from recov_env.envs.live.replay import Move, oracle_timeline
from recov_env.envs.live.scoring import Record, incident_record
from recov_env.evaluation.driver import Collector, Evaluation, Progress, no_progress
from recov_env.evaluation.incidents.report import LiveReport, make_live_report
from recov_env.evaluation.run_store import Run
from recov_env.policies.incidents import IncidentPolicy, load_incident_policy
from recov_env.policies.loading import PolicyArgument

_SHARE = 256  # episodes that a worker is given at a time


@dataclass(frozen=True)
class IncidentEvaluation(Evaluation[IncidentPolicy, LiveReport]):
    """An evaluation on single failed calls, as in ToolIncident."""

    settings: IncidentSettings
    episodes: int
    seed: int

    @classmethod
    def of(
        cls,
        env_id: str,
        arguments: Mapping[str, Any],
        episodes: int,
        seed: int,
        workers: Workers = ALONE,
        resume: bool = False,
    ) -> Self:
        """Builds one from a user's arguments, which it checks."""
        settings = IncidentSettings.of(VERSIONS[env_id], **arguments)
        episodes, seed = defaults.checked_episodes(episodes), checked_seed(seed)
        return cls(settings, episodes, seed, workers=workers, resume=flag("resume", resume))

    def load(self, policy: PolicyArgument) -> IncidentPolicy:
        return load_incident_policy(policy, self.settings.version)

    def described(self, policies: Sequence[IncidentPolicy]) -> dict[str, Any]:
        return self.described_as([policy.identity() for policy in policies])

    def described_as(self, identities: Sequence[str]) -> dict[str, Any]:
        """What a stored run is bound to, in the form of a live run's."""
        return {
            "env_id": self.settings.env_id,
            "episodes": self.episodes,
            "seed": self.seed,
            "settings": self.settings.to_dict(),
            "policies": identities,
            "clocks": ["virtual"] * len(identities),
            "suite": None,
            "claims_success": None,
        }

    def report(
        self,
        policy: IncidentPolicy,
        run: Run | None = None,
        index: int = 0,
        progress: Progress = no_progress,
    ) -> LiveReport:
        play = functools.partial(_play, self.settings, policy, self.seed)
        collector = Collector(play, _SHARE, self.workers, policy.needs_replay and not self.resume)
        records = collector.records(run, f"episodes/{index}", range(self.episodes), progress)
        return make_live_report(policy.name, self.described_as([policy.name]), 0, records)


class _Episode:
    """One incident, with the moves that have been made in it."""

    def __init__(self, settings: IncidentSettings, seed: int, number: int) -> None:
        draws = (fraction("incident", seed, number, turn) for turn in range(2))
        self.incident: Incident = settings.mix.incident(draws.__next__)
        self._case, self._name = self.incident.case, settings.tool and settings.tool.name
        self.history: list[tuple[int, int]] = []
        self._moves: list[Move] = []
        self._waits: list[Decision] = []

    def act(self, action: int) -> bool:
        """Acts, and gives whether the episode goes on. One that the env would truncate gives up."""
        decision = self.incident.act(action)
        if action == Action.WAIT and decision.outcome is None:
            self._waits.append(decision)
            return True
        step = LoggedAction(action, decision.belief.tick, outcome=decision.outcome)
        self._moves.append(Move(step, self._waits, decision, is_charged=True))
        self._waits = []
        self.history.append((action, step.tick))
        if decision.outcome is None and len(self.history) == MOST_CALLS:
            return self.act(Action.GIVE_UP)
        return decision.outcome is None

    def record(self) -> Record:
        problem, case, last = self.incident.problem, self._case, self._moves[-1].step
        tool = self._name or _described(problem.spec)
        scored = incident_record(tool, problem.spec, problem, case, self._moves)
        scored["oracle"] = oracle_timeline(problem, case) if scored["regret"] else None
        has_run = case.landed or last.outcome is IncidentOutcome.SUCCESS
        writes = {
            "done": has_run and problem.spec.effect != "read",
            "duplicates": last.outcome is IncidentOutcome.DUPLICATE_WRITE,
        }
        ledger = {verdict: {tool: 1} if holds else {} for verdict, holds in writes.items()}
        return {
            "task": "incident",
            "success": None,
            "claimed": last.action == Action.FINISH,
            "calls": {tool: 1},
            "incidents": [scored],
            "ledger": ledger | {"strays": {}, "undecided": {}, "differing": {}},
        }


def _play(
    settings: IncidentSettings, policy: IncidentPolicy, seed: int, numbers: Sequence[int]
) -> Generator[tuple[int, Record], None, None]:
    for start in range(0, len(numbers), policy.width):
        batch = {n: _Episode(settings, seed, n) for n in numbers[start : start + policy.width]}
        running = list(batch.values())
        memory = policy.blank_memory(len(running))
        while running:
            known = [(each.incident.belief, each.history) for each in running]
            actions, memory = policy.decide(known, memory)
            left = [place for place, each in enumerate(running) if each.act(actions[place])]
            running, memory = [running[place] for place in left], memory[left]
        yield from ((number, episode.record()) for number, episode in batch.items())


def _described(spec: ToolSpec) -> str:
    """A name for a tool that has none, such as "write with a check"."""
    helpers = " and ".join(f"a {role}" for role in ("check", "fallback") if getattr(spec, role))
    return f"{spec.effect} with {helpers}" if helpers else spec.effect
