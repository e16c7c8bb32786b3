"""An observation read back into named fields, for policies written by hand."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recov_env.core.fault_kinds import EVENT_NAMES, OPAQUE_CAUSES
from recov_env.core.noise import Rates
from recov_env.core.plans import full, observation, raw
from recov_env.core.plans.task import Effect
from recov_env.core.plans.world import FOR_EVER


@dataclass(frozen=True, slots=True)
class ToolStatus:
    """What is known of one of the pending step's tools.

    Attributes:
        error: "outage", "rate_limit", "auth", "schema_drift", "gone" or "opaque". None if healthy.
        may_deliver: Whether a call now has any chance.
        waited: In an outage, the WAITs since it began, up to 3.
        at_least: In an outage, the fewest WAITs that it can last. 4 means for ever.
        retry_after: Under a rate limit, the WAITs to go.
        causes: After an opaque error, the faults that are not yet ruled out.
        rates: The tool's chance of each fault.
    """

    error: str | None
    may_deliver: bool
    waited: int
    at_least: int
    retry_after: int
    causes: tuple[str, ...]
    rates: Rates

    @property
    def healthy(self) -> bool:
        return self.error is None


@dataclass(frozen=True, slots=True)
class LaterStep:
    effect: Effect
    has_fallback: bool
    has_check: bool


@dataclass(slots=True)
class Situation:
    """What `describe` returns: an observation in named fields.

    The pending step is the one that the agent is working on. A result that has arrived is held
    until the agent moves on, and until then its step is still the pending one.

    Attributes:
        effect: What the pending step does: "read", "write" or "idempotent" (safe to repeat).
        has_check: Whether it has a tool that tells if a write landed.
        primary: The `ToolStatus` of its own tool.
        fallback: That of its fallback tool, or None if it has none.
        faulted: Whether it has met a fault, even one since repaired.
        in_doubt: Whether a write may or may not have landed.
        held: Whether a result is held.
        flagged: Whether that result came with a warning that it may be stale.
        via_fallback: Whether the held result, or the write in doubt, came from the fallback.
        steps_left: The steps to go, with the pending one. 0 once all are done.
        units_left: What remains of the budget.
        budget: The units that the episode began with.
        next_steps: Up to two later steps, each with `effect`, `has_fallback` and `has_check`.
        effort: What spending the whole budget costs.
        harm: The penalty for a harmful outcome.
        gamma: The discount per action.

    Example:
        >>> obs, info = gymnasium.make("ToolRecovery-v0", budget=30).reset(seed=0)
        >>> now = describe(obs)
        >>> now.units_left, now.faulted, now.primary.healthy
        (30, False, True)
    """

    effect: Effect
    has_check: bool
    primary: ToolStatus
    fallback: ToolStatus | None
    faulted: bool
    in_doubt: bool
    held: bool
    flagged: bool
    via_fallback: bool
    steps_left: int
    units_left: int
    budget: int
    next_steps: tuple[LaterStep, ...]
    effort: float
    harm: float
    gamma: float

    @property
    def calls_left(self) -> int:
        """The steps still to call. At 0, only `FINISH` remains.

        Example:
            >>> now = describe(gymnasium.make("ToolRecovery-v0").reset(seed=0)[0])
            >>> now.calls_left == now.steps_left
            True
        """
        return self.steps_left - self.held

    @property
    def spare_units(self) -> int:
        """The units left over if every remaining call gets through at once.

        Example:
            >>> now = describe(gymnasium.make("ToolRecovery-v0", budget=30).reset(seed=0)[0])
            >>> now.spare_units + now.calls_left
            30
        """
        return self.units_left - self.calls_left


def describe(obs: ArrayLike) -> Situation:
    """Read an observation into named fields, for a policy written by hand.

    Args:
        obs: One observation of ToolRecovery-v0, "summary" or "full", and not a batch.

    Returns:
        A `Situation`, which holds nothing that the observation does not.

    Example:
        >>> env = gymnasium.make("ToolRecovery-v0", noise={"auth": 1.0})
        >>> obs, info = env.reset(seed=0)
        >>> obs, reward, terminated, truncated, info = env.step(Action.CALL)
        >>> describe(obs).primary.error
        'auth'
    """
    array = np.asarray(obs, np.float32)
    if array.shape == (len(full.FIELDS),):
        array = array[: observation.SIZE]
    if array.shape == (len(raw.FIELDS),):
        raise ValueError(
            "obs is a 'raw' observation, which does not hold the situation; "
            "use the observation 'summary' or 'full'"
        )
    if array.shape != (shape := (observation.SIZE,)):
        raise ValueError(f"obs must be one observation, of shape {shape}, not {array.shape}")
    data = array.tobytes()
    state, steps = _state_fields(data[_STATE]), _steps_fields(data[_STEPS])
    primary, fallback = (_tool(data[condition], data[rates]) for condition, rates in _TOOLS)
    return Situation(
        **state.fields,
        **steps.fields,
        primary=primary,
        fallback=fallback if steps.has_fallback else None,
        steps_left=0 if state.done else steps.steps,
        units_left=round(observation.unsquash(float(array[-1]), observation.UNITS_SCALE)),
    )


# Observations are many, but are made of few distinct parts. Each part is read once.


def _span(names: Sequence[str], prefix: str = "") -> slice:
    start = observation.FIELDS.index(prefix + names[0])
    return slice(4 * start, 4 * (start + len(names)))


_STATE, _STEPS = _span(observation.STATE_BLOCK), _span(observation.STEPS_BLOCK)
_TOOLS = [
    (_span(observation.CONDITION, f"{slot}."), _span(observation.RATES, f"{slot}.rate."))
    for slot in observation.SLOTS
]


class _StatePart(NamedTuple):
    fields: dict[str, Any]
    done: bool


class _StepsPart(NamedTuple):
    fields: dict[str, Any]
    has_fallback: bool
    steps: int


def _named(names: Sequence[str], data: bytes) -> dict[str, float]:
    return dict(zip(names, np.frombuffer(data, np.float32).tolist(), strict=True))


@functools.lru_cache(maxsize=1024)
def _state_fields(data: bytes) -> _StatePart:
    entry = _named(observation.STATE_BLOCK, data)
    fields = {
        "faulted": bool(entry["faulted"]),
        "in_doubt": bool(entry["in_doubt.primary"] or entry["in_doubt.fallback"]),
        "held": bool(entry["held.primary"] or entry["held.fallback"]),
        "flagged": bool(entry["flagged"]),
        "via_fallback": bool(entry["in_doubt.fallback"] or entry["held.fallback"]),
    }
    return _StatePart(fields, bool(entry["done"]))


@functools.lru_cache(maxsize=4096)
def _steps_fields(data: bytes) -> _StepsPart:
    entry = _named(observation.STEPS_BLOCK, data)
    steps = [
        LaterStep(effect, bool(entry[f"{name}.has_fallback"]), bool(entry[f"{name}.has_check"]))
        for name in observation.PREVIEWED
        for effect in observation.EFFECTS
        if entry[f"{name}.{effect}"]
    ]
    if not steps or entry["steps_left"] <= 0 or entry["budget"] <= 0:
        raise ValueError("obs is not an observation of ToolRecovery-v0")
    fields = {
        "effect": steps[0].effect,
        "has_check": steps[0].has_check,
        "next_steps": tuple(steps[1:]),
        "budget": round(observation.unsquash(entry["budget"], observation.UNITS_SCALE)),
        "effort": _tidy(observation.unsquash(entry["effort"], 1)),
        "harm": _tidy(observation.unsquash(entry["harm"], 1)),
        "gamma": _tidy(entry["gamma"]),
    }
    count = round(observation.unsquash(entry["steps_left"], observation.STEPS_SCALE))
    return _StepsPart(fields, steps[0].has_fallback, count)


@functools.lru_cache(maxsize=4096)
def _tool(condition: bytes, rates: bytes) -> ToolStatus:
    entry = _named(observation.CONDITION, condition)
    errors = [EVENT_NAMES[error] for error in observation.ERRORS]
    causes = [EVENT_NAMES[cause] for cause in OPAQUE_CAUSES]
    return ToolStatus(
        error=next((error for error in errors if entry[error]), None),
        may_deliver=bool(entry["may_deliver"]),
        waited=round(entry["waited"] * FOR_EVER),
        at_least=round(entry["at_least"] * FOR_EVER),
        retry_after=round(entry["retry_after"] * FOR_EVER),
        causes=tuple(cause for cause in causes if entry[f"may_be_{cause}"]),
        rates=_rates(rates),
    )


@functools.lru_cache(maxsize=4096)
def _rates(data: bytes) -> Rates:
    entry = {name: _tidy(value) for name, value in _named(observation.RATES, data).items()}

    def shares(field: str) -> tuple[float, ...]:
        return tuple(value for name, value in entry.items() if name.startswith(f"{field}."))

    return Rates._make(entry[field] if field in entry else shares(field) for field in Rates._fields)


def _tidy(value: float) -> float:
    """Rounds away the digits that float32 made up."""
    return round(value, 6)
