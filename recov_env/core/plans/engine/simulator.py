"""The simulator: one episode, one action at a time, with each draw keyed by what it is for."""

import numpy as np

from recov_env.core.fault_kinds import IS_FAULT, Event
from recov_env.core.outcomes import Outcome
from recov_env.core.plans import shown
from recov_env.core.plans.engine import oracle
from recov_env.core.plans.engine.compiled import compiled, copy_words, inlined
from recov_env.core.plans.engine.oracle import cost, payoff, settle, spare_units
from recov_env.core.plans.engine.records import NONE, Floats, Record, Tables
from recov_env.core.plans.observation import (
    MOST_SPARE,
    SIZE,
    STATE_SIZE,
    STEPS_SIZE,
    UNITS_SCALE,
    Observation,
    encode_spare,
)
from recov_env.core.plans.raw import SHOWN_SIZE, TASK_SIZE
from recov_env.core.plans.rules import StepChange
from recov_env.core.plans.tables import FIRST_FACT, MOST_ANSWERS

# Streams apart from the tools' draws, whose purposes are the numbers of their questions.
_TASK_CHOICE, POLICY = 255, 254

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)

_SPARE_BLOCKS = np.array([encode_spare(spare) for spare in range(-1, MOST_SPARE + 1)], np.float32)
_SPARE_SIZE = _SPARE_BLOCKS.shape[1]


@inlined
def _mix(key: np.uint64, counter: int) -> np.uint64:
    bits = key + _GOLDEN * np.uint64(counter + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


@inlined
def _episode_key(seed: np.uint64, episode: int) -> np.uint64:
    return _mix(_mix(seed, 0), episode)


@inlined
def _uniform(key: np.uint64, step: int, attempt: int, purpose: int) -> float:
    bits = _mix(key, (step << 32) | (attempt << 8) | purpose)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@compiled
def policy_draws(lanes: Record, out: Floats) -> None:
    """One number in [0, 1) for each lane's turn, for policies that act at random."""
    for index in range(len(lanes)):
        out[index] = _uniform(lanes[index]["key"], 0, lanes[index]["turn"], POLICY)


@inlined
def begin(tables: Tables, lane: Record, episode: int, task: int) -> None:
    """Start the given episode of the lane's seed, on `task`, or on a random one if NONE."""
    lane["episode"] = episode
    lane["key"] = _episode_key(lane["seed"], episode)
    if task == NONE:
        task = int(_uniform(lane["key"], 0, 0, _TASK_CHOICE) * len(tables.first_tail))
    lane["task"] = task
    lane["tail"] = tables.first_tail[task]
    lane["units"] = tables.tails[lane["tail"]]["budget"]
    lane["step"] = lane["turn"] = lane["state"] = 0
    lane["attempts"][0] = lane["attempts"][1] = 0
    lane["fault"] = lane["event"] = Event.OK.value
    lane["shown"] = shown.START
    lane["outcome"] = Outcome.RUNNING.value
    lane["reward"] = lane["regret"] = lane["episode_regret"] = 0.0
    lane["discount"] = 1.0


@inlined
def charge(tables: Tables, lane: Record, action: int) -> bool:
    """Open a turn: score the action and spend its units. False if that ends the episode."""
    lane["action"] = action
    if tables.header[0]["has_oracle"]:
        lane["regret"] = oracle.regret(tables, lane, action)
        lane["episode_regret"] += lane["discount"] * lane["regret"]
    lane["discount"] *= tables.header[0]["gamma"]
    lane["turn"] += 1
    if cost(action) > lane["units"]:
        lane["event"] = Event.IDLE.value
        lane["shown"] = shown.FIRST_UNAFFORDABLE + action
        lane["outcome"] = Outcome.OUT_OF_BUDGET.value
        lane["reward"] = payoff(tables, lane["outcome"])
        return False
    lane["units"] -= cost(action)
    lane["reward"] = -cost(action) * tables.tails[lane["tail"]]["unit_price"]
    return True


@inlined
def follow(tables: Tables, lane: Record, branch: Record) -> bool:
    """Take one branch of the rules. True if the action goes on to act on the next step."""
    outcome = settle(tables, lane["tail"], lane["state"], lane["units"], branch["outcome"])
    lane["reward"] += payoff(tables, outcome)
    lane["outcome"] = outcome
    lane["state"] = branch["state"]
    lane["event"] = branch["event"]
    lane["shown"] = branch["shown"]
    if IS_FAULT[branch["event"]]:
        lane["fault"] = branch["event"]
    if branch["step_change"] != StepChange.STAY.value:
        lane["tail"] = tables.tails[lane["tail"]]["following"]
        lane["step"] += 1
        lane["attempts"][0] = lane["attempts"][1] = 0
        lane["fault"] = Event.OK.value
    return bool(branch["step_change"] == StepChange.CARRY_OVER.value)


@inlined
def answer(tables: Tables, lane: Record, question: int) -> int:
    """The hidden truth about the pending step. Asking again gives the same answer."""
    this, slot = tables.tails[lane["tail"]], question & 1
    if question >= FIRST_FACT:
        return int(this["facts"] >> (question - FIRST_FACT) & 1)
    draw = _uniform(lane["key"], lane["step"], lane["attempts"][slot], question)
    found = 0
    for option in range(MOST_ANSWERS):  # counting is faster than a search that stops at random
        found += draw >= tables.thresholds[this["profile_rows"][slot], question >> 1, option]
    return found


@inlined
def _draw_branch(tables: Tables, lane: Record, action: int) -> Record:
    reference = tables.roots[lane["state"], action]
    while reference >= 0:
        node = tables.nodes[reference]
        lane["attempts"][node["question"] & 1] += node["begins_attempt"]
        reference = node["children"][answer(tables, lane, node["question"])]
    return tables.branches[~reference]


@inlined
def act(tables: Tables, lane: Record, action: int) -> None:
    acting = charge(tables, lane, action)
    while acting:
        acting = follow(tables, lane, _draw_branch(tables, lane, action))


@inlined
def is_useful(tables: Tables, lane: Record, action: int) -> bool:
    """Whether an action is affordable and not idle. No hidden draw bears on that."""
    facts, reference = tables.tails[lane["tail"]]["facts"], tables.roots[lane["state"], action]
    while reference >= 0:
        node = tables.nodes[reference]
        fact = node["question"] - FIRST_FACT
        reference = node["children"][facts >> fact & 1 if fact >= 0 else 0]
    idle = tables.branches[~reference]["event"] == Event.IDLE.value
    return bool(cost(action) <= lane["units"] and not idle)


@inlined
def observe(tables: Tables, lane: Record, out: Observation) -> None:
    tail, state, units = lane["tail"], lane["state"], lane["units"]
    block = tables.tail_blocks[tail]
    if tables.is_raw:
        copy_words(out, tables.first_blocks[lane["shown"]], SHOWN_SIZE)
        copy_words(out[SHOWN_SIZE:], block, TASK_SIZE)
        # Counting calls in place of steps would give away whether a result is held.
        end, spare = SHOWN_SIZE + TASK_SIZE, units - tables.tails[tail]["steps_left"]
    else:
        copy_words(out, tables.first_blocks[state], STATE_SIZE)
        copy_words(out[STATE_SIZE:], block, STEPS_SIZE)
        if len(block) > STEPS_SIZE:
            copy_words(out[SIZE:], block[STEPS_SIZE:], len(block) - STEPS_SIZE)
        end, spare = STATE_SIZE + STEPS_SIZE, spare_units(tables, tail, state, units)
    copy_words(out[end:], _SPARE_BLOCKS[min(max(spare, -1), MOST_SPARE) + 1], _SPARE_SIZE)
    out[end + _SPARE_SIZE] = UNITS_SCALE / (UNITS_SCALE + units)
