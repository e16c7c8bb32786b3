"""Evaluation with no sampling: carry probability forward through every state a policy reaches.

Each action that does not end an episode spends a unit. So states can be taken in order of units
left, and each is complete when its turn comes. A state includes what the last action showed only if
the policy sees that, as it does in the observation "raw".
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from recov_env.core.fault_kinds import Event
from recov_env.core.outcomes import Outcome
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import LANE, Floats, Ints, Records
from recov_env.core.plans.tables import rule_tables
from recov_env.evaluation.plans import turn_stats
from recov_env.policies.batch import SMALL_MEMORIES, BatchPolicy
from recov_env.policies.callables import CallablePolicy

_CHUNK = 8192  # states expanded at a time, to bound memory
_LEAST_REPEATS = 256  # so that a policy that seldom samples is caught on a small task too


class _Mass(NamedTuple):
    """States with the same units left, and the weight on each."""

    keys: Ints  # (tail, state, latest fault, shown, memory), as one number
    weights: Floats  # a row for each of turn_stats.Weights

    @classmethod
    def merged(cls, parts: list[Self]) -> Self:
        keys, where = np.unique(np.concatenate([part.keys for part in parts]), return_inverse=True)
        weights = np.concatenate([part.weights for part in parts], axis=1)
        return cls(keys, np.array([np.bincount(where, row) for row in weights]))


def has_small_memory(policy: BatchPolicy) -> bool:
    return bool(policy.blank_memory(1).dtype == np.int64)


def require_small_memory(policy: BatchPolicy) -> None:
    if not has_small_memory(policy):
        raise ValueError(
            f"exact evaluation needs a function of the observation, and {policy.name} has memory"
        )


def expected_sums(
    engine: Engine, policy: BatchPolicy
) -> tuple[dict[str, Floats], turn_stats.Breakdown]:
    """The mean of each of `turn_stats.SUMS` on a random task, as an array of one."""
    starts = engine.begin(0, tasks=np.arange(len(engine.problem.plans)))
    sums = {name: np.zeros(1) for name in turn_stats.SUMS}
    sums["played"] += 1
    breakdown = turn_stats.Breakdown()
    for group in engine.cache_groups(starts):
        sums["value"] += engine.q_values(group).max(axis=1).sum() / len(starts)
        for turns, weights in _weighted_turns(engine, policy, group, 1 / len(starts)):
            for name, term in turn_stats.terms(turns, weights).items():
                sums[name] += term.sum()
            breakdown.add(turns, weights)
    return sums, breakdown


def _weighted_turns(
    engine: Engine, policy: BatchPolicy, starts: Records, chance: float
) -> Iterator[tuple[Records, turn_stats.Weights]]:
    """Every turn that can follow these starts, each of which has that chance."""
    waiting: dict[int, list[_Mass]] = defaultdict(list)
    share = np.outer([1, 1, 1, 0, 0], np.full(len(starts), chance))
    _enqueue(engine, waiting, starts, policy.blank_memory(len(starts)), share)
    while waiting:
        units = max(waiting)
        mass = _Mass.merged(waiting.pop(units))
        for start in range(0, len(mass.keys), _CHUNK):
            part = slice(start, start + _CHUNK)
            chunk = _Mass(mass.keys[part], mass.weights[:, part])
            after, memory, turns, weights = _expand(engine, policy, chunk, units)
            yield turns, weights
            _enqueue(engine, waiting, after, memory, _next_weights(engine, turns, weights))


def _key_sizes(engine: Engine) -> tuple[int, ...]:
    rules = rule_tables()
    return len(engine.tables.tails), len(rules.states), len(Event), len(rules.shown), SMALL_MEMORIES


def _expand(
    engine: Engine, policy: BatchPolicy, mass: _Mass, units: int
) -> tuple[Records, Ints, Records, turn_stats.Weights]:
    """Every turn that the policy can take from these states, with the lane and memory after it."""
    lanes = np.zeros(len(mass.keys), LANE)
    lanes["units"] = units
    parts = np.unravel_index(mass.keys, _key_sizes(engine))
    lanes["tail"], lanes["state"], lanes["fault"], lanes["shown"], memory = parts
    choices, memory = policy.decide(engine, lanes, memory)
    if isinstance(policy, CallablePolicy):
        _require_same_again(engine, policy, lanes, choices)
    deciders, actions = (np.ascontiguousarray(index) for index in np.nonzero(choices))
    lanes = lanes.take(deciders)
    after, parents, chances = engine.successors(lanes, actions)
    turns = turn_stats.open_turns(engine, lanes, actions).take(parents)
    turn_stats.close_turns(engine, turns, np.full(len(after), units), after)
    if not (engine.tables.is_raw and policy.is_shown_observations):
        after["shown"] = 0
    origins = deciders[parents]
    weights = mass.weights[:, origins] * (choices[deciders, actions][parents] * chances)
    return after, memory[origins], turns, turn_stats.Weights(*weights)


def _require_same_again(
    engine: Engine, policy: CallablePolicy, lanes: Records, choices: Floats
) -> None:
    """Refuses a policy that acts otherwise when it is asked again."""
    count = max(len(lanes), _LEAST_REPEATS)
    # In another order, which also catches a policy that counts its calls.
    again = np.random.default_rng(0).permutation(count) % len(lanes)
    repeated, _ = policy.decide(engine, lanes.take(again), policy.blank_memory(count))
    if not np.array_equal(repeated, choices[again]):
        raise ValueError(
            f"exact evaluation needs a function of the observation, and {policy.name} gave two "
            "actions for one; evaluate it on sampled episodes, without exact"
        )


def _next_weights(engine: Engine, turns: Records, weights: turn_stats.Weights) -> Floats:
    gamma = engine.problem.gamma
    newly_exposed = turn_stats.met_fault(turns) * np.maximum(weights.plain - weights.later, 0)
    return np.array(
        [
            weights.plain,
            gamma * weights.discounted,
            gamma * weights.early_discounted * ~turn_stats.met_fault(turns),
            weights.later + newly_exposed,
            gamma * weights.later_discounted + newly_exposed,
        ]
    )


def _enqueue(
    engine: Engine, waiting: dict[int, list[_Mass]], lanes: Records, memory: Ints, weights: Floats
) -> None:
    parts = lanes["tail"], lanes["state"], lanes["fault"], lanes["shown"], memory
    keys = np.ravel_multi_index(parts, _key_sizes(engine))
    running = lanes["outcome"] == Outcome.RUNNING
    for units in np.unique(lanes["units"][running]).tolist():
        chosen = np.flatnonzero(running & (lanes["units"] == units))
        waiting[units].append(_Mass.merged([_Mass(keys[chosen], weights[:, chosen])]))
