"""The rules as arrays, found by running `rules.act` against each possible answer of the world.

Each (state, action) pair has two views of the same paths. The simulator walks a tree of questions
and answers them from its hidden draws. The oracle sums over branches, the distinct results, each
weighted by its probability given what the agent has seen.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import ACTIONS, UNITS, Action, Slot
from recov_env.core.fault_kinds import Event
from recov_env.core.noise import Rates
from recov_env.core.plans.rules import ActionResult, act
from recov_env.core.plans.shown import UNBRANCHED, Shown, shown_by
from recov_env.core.plans.world import FRESH, Draw, Fact, State, chances

# Facts and draws share one numbering. A fact is a question whose answer is certain.
FIRST_FACT = len(Draw) * len(Slot)
QUESTIONS = FIRST_FACT + len(Fact)

_ANSWERS = {draw: tuple(range(len(chances(Rates(), draw)))) for draw in Draw}
MOST_ANSWERS = max(map(len, _ANSWERS.values()))

# A reference to a node is its index, and a reference to a branch is the complement of its index.
NODE = np.dtype(
    [("question", "u1"), ("begins_attempt", "?"), ("children", "i4", MOST_ANSWERS)], align=True
)
BRANCH = np.dtype(
    [
        *((name, "u2") for name in ("odds", "state")),
        *((name, "u1") for name in ("event", "step_change", "outcome", "shown")),
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("called", "u1"),  # 1 if the pending step needs no more calls
        ("depth", "u1"),  # the fewest units that lead to it from a fresh step
    ]
)


def question_of(slot: Slot, draw: Draw) -> int:
    return draw * len(Slot) + slot


class Answer(NamedTuple):
    """One question that the rules asked, and the answer that they got."""

    question: int
    among: tuple[int, ...]
    answer: int
    begins_attempt: bool = False


class _Explorer:
    """A World that repeats the answers in `path`, and takes the first of any further ones."""

    def __init__(self) -> None:
        self.path: list[Answer] = []
        self._depth = 0

    def fact(self, fact: Fact) -> bool:
        return bool(self._ask(FIRST_FACT + fact, (0, 1)))

    def attempt(self, slot: Slot) -> Event:
        question = question_of(slot, Draw.FAULT)
        return Event(self._ask(question, _ANSWERS[Draw.FAULT], begins_attempt=True))

    def draw(self, slot: Slot, draw: Draw, among: tuple[int, ...] = ()) -> int:
        return self._ask(question_of(slot, draw), among or _ANSWERS[draw])

    def _ask(self, question: int, among: tuple[int, ...], begins_attempt: bool = False) -> int:
        if self._depth == len(self.path):
            self.path.append(Answer(question, among, among[0], begins_attempt))
        self._depth += 1
        return self.path[self._depth - 1].answer

    def backtrack(self) -> bool:
        """Move on to the next untried path, if there is one."""
        self._depth = 0
        while self.path:
            question, among, answer, begins_attempt = self.path.pop()
            if answer != among[-1]:
                following = among[among.index(answer) + 1]
                self.path.append(Answer(question, among, following, begins_attempt))
                return True
        return False


def explore(state: State, action: Action) -> Iterator[tuple[tuple[Answer, ...], ActionResult]]:
    """Each path of answers through the rules, with the result at its end."""
    explorer = _Explorer()
    while True:
        result = act(state, action, explorer)
        yield tuple(explorer.path), result
        if not explorer.backtrack():
            return


def draw_chances(profiles: Sequence[Rates]) -> NDArray[np.float64]:
    """The chance of each answer to each draw of a tool: (profiles, Draw, MOST_ANSWERS)."""
    table = np.zeros((len(profiles), len(Draw), MOST_ANSWERS))
    for draw in Draw:
        table[:, draw, : len(_ANSWERS[draw])] = [chances(rates, draw) for rates in profiles]
    normalised: NDArray[np.float64] = table / table.sum(axis=-1, keepdims=True)
    return normalised


def answer_chances(draws: NDArray[np.float64], facts: NDArray[np.int64]) -> NDArray[np.float64]:
    """(QUESTIONS, MOST_ANSWERS, steps), from each step's `draw_chances` by slot, and its facts."""
    table = np.zeros((QUESTIONS, MOST_ANSWERS, len(facts)))
    table[:FIRST_FACT] = draws.transpose(2, 1, 3, 0).reshape(FIRST_FACT, MOST_ANSWERS, -1)
    holds = facts >> np.arange(len(Fact))[:, None] & 1
    table[FIRST_FACT:, 0], table[FIRST_FACT:, 1] = 1 - holds, holds
    return table


Path = tuple[Answer, ...]

_HAS_FALLBACK = Answer(FIRST_FACT + Fact.HAS_FALLBACK, (0, 1), 1)


class Odds:
    """Turns steps' answer chances into the probability of each group of paths."""

    def __init__(self, groups: list[tuple[Path, ...]]) -> None:
        paths = [path for group in groups for path in group]
        asked = list(dict.fromkeys(asked for path in paths for asked in path))
        self._question = np.array([each.question for each in asked])
        self._answer = np.array([each.answer for each in asked])
        self._among = np.array([[n in each.among for n in range(MOST_ANSWERS)] for each in asked])
        number = {each: index for index, each in enumerate(asked)}
        self._paths = np.full((max(map(len, paths)), len(paths)), -1)  # -1 pads with certainty
        for column, path in zip(self._paths.T, paths, strict=True):
            column[: len(path)] = [number[each] for each in path]
        self._group_starts = np.cumsum([0, *map(len, groups[:-1])])

    def __len__(self) -> int:
        return len(self._group_starts)

    def at(self, answer_chances: NDArray[np.float64]) -> NDArray[np.float64]:
        """The probability of each group of paths at each step, as (steps, groups)."""
        among = self._among[..., None]
        possible = (answer_chances[self._question] * among).sum(axis=1)
        chance = np.ones((len(possible) + 1, possible.shape[1]))
        # Where no answer is possible the state cannot arise, and any distribution will do.
        chance[:-1] /= among.sum(axis=1)
        given = answer_chances[self._question, self._answer]
        np.divide(given, possible, out=chance[:-1], where=possible > 0)
        by_path = chance.take(self._paths, axis=0).prod(axis=0)
        return np.add.reduceat(by_path, self._group_starts).T


class RuleTables(NamedTuple):
    states: tuple[State, ...]  # FRESH comes first
    states_without_fallback: int  # a step with no fallback reaches only so many of the first
    state_rows: NDArray[np.void]
    shown: tuple[Shown, ...]  # behind a branch's `shown` index
    roots: NDArray[np.int32]  # (state, action) -> reference
    nodes: NDArray[np.void]
    first_branch: NDArray[np.int32]  # state * ACTIONS + action -> index, and a closing entry
    branches: NDArray[np.void]
    odds: Odds  # the probability behind a branch's `odds` index


@functools.cache
def rule_tables() -> RuleTables:
    explored: dict[State, list[dict[ActionResult, list[Path]]]] = {}
    without_fallback = _depths(explored, with_fallback=False)
    depths = _depths(explored, with_fallback=True)
    states = tuple(without_fallback | depths)
    state_index = {state: index for index, state in enumerate(states)}

    odds_index: dict[tuple[Path, ...], int] = {}
    shown_index = {shown: index for index, shown in enumerate(UNBRANCHED)}
    forest = _Forest()
    roots, first_branch = [], []
    branches: list[tuple[int, ...]] = []
    for state in states:
        for action, results in zip(Action, explored[state], strict=True):
            first_branch.append(len(branches))
            leaves = []
            for result, paths in results.items():
                leaves += [(path, ~len(branches)) for path in paths]
                odds = odds_index.setdefault(tuple(paths), len(odds_index))
                shown = shown_index.setdefault(shown_by(state, action, result), len(shown_index))
                branches.append((odds, state_index[result.state], *result[1:], shown))
            roots.append(forest.plant(leaves))
    return RuleTables(
        states,
        len(without_fallback),
        np.array([(each.done or each.held is not None, depths[each]) for each in states], STATE),
        tuple(shown_index),
        np.array(roots, np.int32).reshape(-1, ACTIONS),
        np.array(forest.nodes, NODE),
        np.array([*first_branch, len(branches)], np.int32),
        np.array(branches, BRANCH),
        Odds(list(odds_index)),
    )


def _depths(
    explored: dict[State, list[dict[ActionResult, list[Path]]]], with_fallback: bool
) -> dict[State, int]:
    """The states that a step can reach, in order of the fewest units that lead to each."""
    depths: dict[State, int] = {}
    reached = {0: [FRESH]}
    for depth in itertools.takewhile(lambda _: reached, itertools.count()):
        for state in reached.get(depth, ()):
            if state in depths:
                continue
            depths[state] = depth
            if state not in explored:
                explored[state] = [_paths_by_result(state, action) for action in Action]
            for units, results in zip(UNITS, explored[state], strict=True):
                reached.setdefault(depth + units, []).extend(
                    result.state
                    for result, paths in results.items()
                    if with_fallback or _HAS_FALLBACK not in paths[0]
                )
        reached.pop(depth, None)
    return depths


def _paths_by_result(state: State, action: Action) -> dict[ActionResult, list[Path]]:
    results: dict[ActionResult, list[Path]] = {}
    for path, result in explore(state, action):
        results.setdefault(result, []).append(path)
    return results


class _Forest:
    """Trees of questions, stored in one list of nodes."""

    def __init__(self) -> None:
        self.nodes: list[tuple[int, bool, list[int]]] = []

    def plant(self, leaves: list[tuple[Path, int]], depth: int = 0) -> int:
        """The root of a tree that leads each path to its reference."""
        path, reference = leaves[0]
        if depth == len(path):
            return reference
        by_answer: dict[int, list[tuple[Path, int]]] = {}
        for leaf in leaves:
            by_answer.setdefault(leaf[0][depth].answer, []).append(leaf)
        children = [reference] * MOST_ANSWERS
        for answer, subtree in by_answer.items():
            children[answer] = self.plant(subtree, depth + 1)
        self.nodes.append((path[depth].question, path[depth].begins_attempt, children))
        return len(self.nodes) - 1
