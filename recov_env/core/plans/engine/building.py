"""Lays out the rules and a set of tasks as the arrays that the compiled code reads."""

import functools
from typing import NamedTuple

import numpy as np

from recov_env.core.actions import ACTIONS, Slot
from recov_env.core.plans import full, observation, raw
from recov_env.core.plans.engine.records import HEADER, NONE, TAIL, Floats, Ints, Records, Tables
from recov_env.core.plans.observation import Observation
from recov_env.core.plans.tables import answer_chances, draw_chances, rule_tables
from recov_env.core.plans.tails import Plan, Tails

CACHE_BYTES = 256 * 2**20
_GROUPS_IN_CACHE = 8  # a full cache is emptied, which makes about one group be solved twice
_SHAPES_AT_ONCE = 32  # so that the arrays behind their odds stay in the processor's cache


class PlanProblem(NamedTuple):
    """All that decides the dynamics and the values."""

    plans: tuple[Plan, ...]
    effort: float
    harm: float
    gamma: float
    has_oracle: bool = True


def build_tables(problem: PlanProblem, tails: Tails, cache_bytes: int = CACHE_BYTES) -> Tables:
    """All the arrays of one problem, with the blocks of the summary observation."""
    rules = rule_tables()
    chances = draw_chances(tails.profiles)
    facts = np.array([shape.facts for shape in tails.shapes])
    tables = Tables(
        header=np.array([(problem.harm, problem.gamma, 0, problem.has_oracle)], HEADER),
        roots=rules.roots,
        nodes=rules.nodes,
        first_branch=rules.first_branch,
        branches=rules.branches,
        states=rules.state_rows,
        thresholds=_thresholds(chances),
        tails=_tail_records(tails, facts, problem.effort),
        first_tail=tails.first.astype(np.int32),
        odds=np.empty((0, 0)),
        entry_values=np.empty((0, 0)),
        values=np.empty(0),
        row_starts=np.empty((0, 0), np.int64),
        is_raw=False,
        first_blocks=_state_blocks(),
        tail_blocks=observation.encode_steps(tails, problem.effort, problem.harm, problem.gamma),
    )
    if not problem.has_oracle:
        return tables
    return _with_oracle(tables, _odds(chances, tails.profile_rows, facts), cache_bytes)


def with_view(summary: Tables, view: str, problem: PlanProblem, tails: Tails) -> Tables:
    """The same tables, with the blocks of "full" or of "raw"."""
    if view == "full":
        later = full.encode_later_steps(tails)
        return summary._replace(tail_blocks=np.hstack([summary.tail_blocks, later]))
    shown = np.array([raw.encode_shown(each) for each in rule_tables().shown], np.float32)
    tasks = raw.encode_task(tails, problem.effort, problem.harm, problem.gamma)
    return summary._replace(
        is_raw=True, first_blocks=shown, tail_blocks=np.ascontiguousarray(tasks)
    )


def task_groups(tables: Tables) -> Ints:
    """Each task's group. The tables of one group fit the cache, unless a single task's do not."""
    sizes = tables.tails["values_size"].copy()
    if sizes.sum() <= len(tables.values):
        return np.zeros(len(tables.first_tail), np.int64)
    for tail, following in enumerate(tables.tails["following"].tolist()):
        if following != NONE:  # laid out earlier, so its size already runs to the task's end
            sizes[tail] += sizes[following]
    groups: Ints = np.cumsum(sizes[tables.first_tail]) * _GROUPS_IN_CACHE // len(tables.values)
    return groups


def _tail_records(tails: Tails, facts: Ints, effort: float) -> Records:
    records = np.zeros(len(tails.following), TAIL)
    profile_rows = tails.profile_rows[tails.shape_rows]
    columns = {
        "shape_row": tails.shape_rows,
        "profile_rows": np.maximum(profile_rows, 0),  # a missing fallback is never drawn for
        "following": tails.following,
        "steps_left": tails.steps_left,
        "budget": tails.budgets,
        "most_units": tails.most_units,
        "facts": facts[tails.shape_rows],
        "has_fallback": profile_rows[:, Slot.FALLBACK] != NONE,
        "unit_price": effort / tails.budgets,
    }
    for name, column in columns.items():
        records[name] = column
    return records


def _odds(chances: Floats, profile_rows: Ints, facts: Ints) -> Floats:
    rules = rule_tables()
    odds = np.empty((len(facts), len(rules.odds)))
    for start in range(0, len(facts), _SHAPES_AT_ONCE):
        some = slice(start, start + _SHAPES_AT_ONCE)
        odds[some] = rules.odds.at(answer_chances(chances[profile_rows[some]], facts[some]))
    return odds


def _with_oracle(tables: Tables, odds: Floats, cache_bytes: int) -> Tables:
    tails = tables.tails
    entry_rows = tails["most_units"].astype(np.int64) + 1
    row_starts = _row_starts(int(entry_rows.max()))
    kept_rows = np.maximum(entry_rows - (tails["steps_left"] - 1), 0)
    tails["entry_row"] = np.cumsum(entry_rows) - entry_rows
    tails["values_at"] = NONE
    tails["values_size"] = sizes = row_starts[tails["has_fallback"], kept_rows]
    return tables._replace(
        odds=odds,
        entry_values=np.empty((entry_rows.sum(), ACTIONS + 1)),
        # The system gives it pages only as they are written.
        values=np.empty(max(sizes.max(), min(sizes.sum(), cache_bytes // 8))),
        row_starts=row_starts,
    )


def _row_starts(rows: int) -> Ints:
    widths = _row_widths()
    starts = np.zeros((len(widths), rows + 1), np.int64)
    starts[:, 1:] = widths.take(np.arange(rows), axis=1, mode="clip").cumsum(axis=1)
    return starts


@functools.cache
def _row_widths() -> Ints:
    """(has_fallback, units spent) -> how many of the first states include all that they reach."""
    rules = rule_tables()
    depths = rules.state_rows["depth"]
    return np.array(
        [
            [np.flatnonzero(depths[:count] <= spent)[-1] + 1 for spent in range(depths.max() + 1)]
            for count in (rules.states_without_fallback, len(depths))
        ]
    )


def _thresholds(chances: Floats) -> Floats:
    cumulative = np.cumsum(chances, axis=-1)
    # Rounding must not let a draw slip past the last answer that is possible.
    return np.where(cumulative >= cumulative[..., -1:], np.inf, cumulative)


@functools.cache
def _state_blocks() -> Observation:
    return np.array([observation.encode_state(state) for state in rule_tables().states], np.float32)
