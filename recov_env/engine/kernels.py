"""The simulator's entry points, each over an array of lanes."""

import numpy as np
from numpy.typing import NDArray

from recov_env.engine import simulator
from recov_env.engine.compiled import compiled
from recov_env.engine.records import NONE, Flags, Floats, Ints, Record, Tables
from recov_env.model.observation import Observation
from recov_env.model.vocabulary import ACTIONS, Outcome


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


REWARD, REGRET, EPISODE_REGRET = range(3)
EVENT, OUTCOME, ACTED = range(3)


@compiled
def step_many(
    tables: Tables,
    lanes: Record,
    actions: Ints,
    same_step: bool,
    obs: Observation,
    final_obs: Observation,
    numbers: Floats,
    codes: NDArray[np.uint8],
) -> None:
    """Step a vector env, with autoreset. `numbers` and `codes` have the rows named above."""
    for index in range(len(lanes)):
        lane = lanes[index]
        acts = lane["outcome"] == Outcome.RUNNING.value
        if acts:
            simulator.act(tables, lane, actions[index])
        else:
            simulator.begin(tables, lane, lane["episode"] + 1, NONE)
        ended = lane["outcome"] != Outcome.RUNNING.value
        numbers[REWARD, index] = lane["reward"]
        numbers[REGRET, index] = lane["regret"]
        numbers[EPISODE_REGRET, index] = lane["episode_regret"] * ended
        codes[EVENT, index] = lane["event"]
        codes[OUTCOME, index] = lane["outcome"]
        codes[ACTED, index] = acts
        if ended and same_step:
            simulator.observe(tables, lane, final_obs[index])
            simulator.begin(tables, lane, lane["episode"] + 1, NONE)
        simulator.observe(tables, lane, obs[index])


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
