"""The simulator's entry points, each over an array of lanes."""

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import ACTIONS
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.outcomes import OUTCOME_NAMES, Outcome
from recov_env.core.plans.engine import oracle, simulator
from recov_env.core.plans.engine.compiled import compiled, copy_words
from recov_env.core.plans.engine.records import NONE, Flags, Floats, Ints, Record, Tables
from recov_env.core.plans.observation import Observation


@compiled
def begin(tables: Tables, lanes: Record, episodes: Ints, tasks: Ints) -> None:
    for index in range(len(lanes)):
        simulator.begin(tables, lanes[index], episodes[index], tasks[index])


@compiled
def act(tables: Tables, lanes: Record, actions: Ints) -> None:
    for index in range(len(lanes)):
        simulator.act(tables, lanes[index], actions[index])


@compiled
def observe(tables: Tables, lanes: Record, out: Observation) -> None:
    for index in range(len(lanes)):
        simulator.observe(tables, lanes[index], out[index])


@compiled
def action_masks(tables: Tables, lanes: Record, out: Flags) -> None:
    for index in range(len(lanes)):
        for action in range(ACTIONS):
            out[index, action] = simulator.is_useful(tables, lanes[index], action)


@compiled
def reset_one(tables: Tables, lanes: Record, episode: int, task: int, obs: Observation) -> int:
    """`begin` and `observe` for a single env in one call, since calls are most of its cost."""
    simulator.begin(tables, lanes[0], episode, task)
    simulator.observe(tables, lanes[0], obs)
    return int(lanes[0]["task"])


@compiled
def step_one(
    tables: Tables, lanes: Record, action: int, obs: Observation
) -> tuple[float, float, float, int, int]:
    lane = lanes[0]
    simulator.act(tables, lane, action)
    simulator.observe(tables, lane, obs)
    return lane["reward"], lane["regret"], lane["episode_regret"], lane["event"], lane["outcome"]


@compiled
def act_one(
    tables: Tables, lanes: Record, action: int
) -> tuple[float, float, float, int, int, int, int]:
    lane = lanes[0]
    simulator.act(tables, lane, action)
    numbers = lane["reward"], lane["regret"], lane["episode_regret"]
    return (*numbers, lane["event"], lane["outcome"], lane["state"], lane["step"])


@compiled
def answer(tables: Tables, lanes: Record, question: int) -> int:
    return simulator.answer(tables, lanes[0], question)


REWARD, REGRET, EPISODE_REGRET = range(3)
ACTED, TERMINATED, TRUNCATED, SUCCEEDED = range(4)

# Names as rows of code points, which NumPy can view as strings without a copy.
NAME_LENGTH = 16
_EVENT_NAMES, _OUTCOME_NAMES = (
    np.array(names, f"U{NAME_LENGTH}").view(np.uint32).reshape(-1, NAME_LENGTH)
    for names in (EVENT_NAMES, ("", *OUTCOME_NAMES[1:]))
)

_KINDS = 3  # of state: fresh, called, and any other
_RESET = ACTIONS * _KINDS  # the queue after those of each action in each kind of state
QUEUES = _RESET + 1
_LOOKAHEAD = 6  # lanes, which take about as long as a read from memory


@compiled
def step_many(
    tables: Tables,
    lanes: Record,
    actions: Ints,
    most_turns: int,
    queues: NDArray[np.uint32],
    task_ids: NDArray[np.uint32],
    numbers: Floats,
    flags: Flags,
    names: NDArray[np.uint32],
    obs: Observation,
    final_obs: Observation,
    begun: NDArray[np.uint32],
) -> int:
    """Step a vector env, or change nothing and give the index of an action out of range.

    `numbers` and `flags` get the rows named above, and `names`, if it has room, the events and the
    outcomes. Lanes that end are reset at once if `final_obs` has room, and otherwise next time.
    `begun` gets the row of `task_ids` for each lane that is reset.
    """
    # Lanes with the same action and kind of state run together, so fewer jumps are mispredicted.
    queues[:, 0] = 0  # each row is a count, and then that many lanes
    for index in range(len(lanes)):
        if not 0 <= actions[index] < ACTIONS:
            return index
        lane = lanes[index]
        acts = (lane["outcome"] == Outcome.RUNNING.value) & (lane["turn"] < most_turns)
        flags[ACTED, index] = acts
        kind = (lane["state"] != 0) + tables.states[lane["state"]]["called"]
        queue = queues[_RESET - acts * (_RESET - actions[index] * _KINDS - kind)]
        queue[0] += 1
        queue[queue[0]] = index
    for row in range(_RESET):
        action, count = row // _KINDS, int(np.int64(queues[row, 0]))
        for place in range(1, count + 1):
            if tables.header[0]["has_oracle"]:
                oracle.foresee(tables, lanes[queues[row, min(place + _LOOKAHEAD, count)]], action)
            simulator.act(tables, lanes[queues[row, place]], action)
    for index in queues[_RESET, 1 : queues[_RESET, 0] + 1]:
        simulator.begin(tables, lanes[index], lanes[index]["episode"] + 1, NONE)
        if begun.size:
            copy_words(begun[index], task_ids[lanes[index]["task"]], begun.shape[1])

    for index in range(len(lanes)):
        lane = lanes[index]
        terminated, truncated = lane["outcome"] != Outcome.RUNNING.value, lane["turn"] >= most_turns
        numbers[REWARD, index] = lane["reward"]
        numbers[REGRET, index] = lane["regret"]
        numbers[EPISODE_REGRET, index] = lane["episode_regret"]
        flags[TERMINATED, index] = terminated
        flags[TRUNCATED, index] = truncated
        flags[SUCCEEDED, index] = lane["outcome"] == Outcome.SUCCESS.value
        if names.size:
            copy_words(names[0, index], _EVENT_NAMES[lane["event"]], NAME_LENGTH)
            copy_words(names[1, index], _OUTCOME_NAMES[lane["outcome"]], NAME_LENGTH)
        if len(final_obs) and (terminated or truncated):
            simulator.observe(tables, lane, final_obs[index])
            simulator.begin(tables, lane, lane["episode"] + 1, NONE)
            copy_words(begun[index], task_ids[lane["task"]], begun.shape[1])
        simulator.observe(tables, lane, obs[index])
    return NONE


@compiled
def successors(
    tables: Tables, lanes: Record, actions: Ints, out: Record, parents: Ints, chances: Floats
) -> int:
    """Write every lane that each action can lead to, with its chance, and return their number."""
    count = 0
    for parent in range(len(lanes)):
        action = actions[parent]
        out[count] = lanes[parent]
        chances[count] = 1.0
        first, count = count, count + 1
        unfinished = first if simulator.charge(tables, out[first], action) else NONE
        while unfinished != NONE:
            source, unfinished = unfinished, NONE
            pair = out[source]["state"] * ACTIONS + action
            odds = tables.odds[tables.tails[out[source]["tail"]]["shape_row"]]
            for index in range(tables.first_branch[pair], tables.first_branch[pair + 1]):
                branch = tables.branches[index]
                if odds[branch["odds"]] > 0.0:
                    out[count] = out[source]
                    chances[count] = chances[source] * odds[branch["odds"]]
                    if simulator.follow(tables, out[count], branch):
                        unfinished = count
                    count += 1
            chances[source] = 0.0  # its branches stand for it
        for index in range(first, count):
            parents[index] = parent
    return count
