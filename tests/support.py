"""Builders and strategies that several test modules use."""

import json
import runpy
import struct
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import strategies as st

import recov_env

ROOT = Path(recov_env.__file__).parent.parent
EXAMPLES = Path(__file__).parent / "examples"

READ = {"tool": "get", "effect": "read"}
WRITE = {"tool": "pay", "effect": "write"}
CHECKED_WRITE = {**WRITE, "check": "status"}
SET = {"tool": "set", "effect": "idempotent"}
FAULTS = ("glitch", "timeout", "outage", "rate_limit", "auth", "schema_drift", "gone")


def shared(relative):
    path = Path(__file__).parents[2] / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs {relative} in a folder `shared` beside the checkout")
    return path


def one_task(*steps):
    return [{"id": "t", "steps": list(steps)}]


def started(*steps, seed=0, budget=10, **noise):
    """An env on one task, just reset. Errors are not opaque unless the noise says so."""
    arguments = {"tasks": one_task(*steps), "noise": {"opaque": 0, **noise}, "budget": budget}
    env = gym.make("ToolRecovery-v0", **arguments).unwrapped
    env.reset(seed=seed)
    return env


def events(env, *actions):
    """What each action shows: its event, or the outcome if it ends the episode."""
    infos = [env.step(action)[4] for action in actions]
    return [info.get("outcome", info["event"]) for info in infos]


_chances = st.sampled_from([0.0, 0.1, 0.5, 0.9, 1.0])


def _shares(count):
    weights = st.lists(st.integers(0, 3), min_size=count, max_size=count).filter(any)
    return weights.map(lambda drawn: [weight / sum(drawn) for weight in drawn])


@st.composite
def noises(draw):
    rates = dict(zip(FAULTS, draw(_shares(len(FAULTS) + 2)), strict=False))
    shapes = ("stale", "opaque", "landed", "revoked", "flagged", "false_alarm")
    optional = dict.fromkeys(shapes, _chances)
    optional |= {"outage_waits": _shares(5), "retry_after": _shares(3)}
    return rates | draw(st.fixed_dictionaries({}, optional=optional))


@st.composite
def steps(draw):
    step = dict(draw(st.sampled_from([READ, WRITE, CHECKED_WRITE, SET])))
    if draw(st.booleans()):
        step["fallback"] = "backup"
        if draw(st.booleans()):
            step["fallback_noise"] = draw(noises())
    return step


env_arguments = st.fixed_dictionaries(
    {
        "tasks": st.lists(steps(), min_size=1, max_size=4).map(lambda drawn: one_task(*drawn)),
        "noise": noises(),
        "budget": st.integers(1, 9),
        "effort": st.sampled_from([0.0, 0.5, 2.0]),
        "harm": st.sampled_from([0.0, 1.0, 3.0]),
        "gamma": st.sampled_from([0.8, 1.0]),
    }
)


def wandb_records(folder):
    """The records of the one offline W&B run under `folder`, read from its LevelDB-framed file."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = folder.glob("wandb/offline-run-*/run-*.wandb")
    data, position, pending, records = path.read_bytes(), 7, b"", []
    while position + 7 <= len(data):
        if (room := -position % 32768) and room < 7:
            position += room
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pending += data[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # a whole record, or the last piece of one
            records.append(Record.FromString(pending))
            pending = b""
    return records


def wandb_history(folder):
    rows = [record.history.item for record in wandb_records(folder) if record.HasField("history")]
    return [
        {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in row} for row in rows
    ]


def text_rule():
    return runpy.run_path(str(ROOT / "policies/text_rule.py"))["TextRule"]()
