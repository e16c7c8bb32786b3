"""An observation read back into named fields, for policies written by hand."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recov_env.model.noise import Rates
from recov_env.model.observation import (
    EFFECTS, ERRORS, FIELDS, RATES, SCALAR_RATES, SIZE, STEPS_SCALE, UNITS_SCALE, unsquash,
)
from recov_env.model.task import Effect
from recov_env.model.vocabulary import EVENT_NAMES, OPAQUE_CAUSES
from recov_env.model.world import FOR_EVER


@dataclass(frozen=True, slots=True)
class ToolStatus:
    """What is known of one of the pending step's tools."""

    error: str | None  # outage, rate_limit, auth, schema_drift, gone or opaque; None if healthy
    may_deliver: bool  # whether a call now has any chance
    waited: int  # outage: WAITs since it began, up to 3
    at_least: int  # outage: the fewest WAITs it can last; 4 means for ever
    retry_after: int  # rate limit: WAITs to go
    causes: tuple[str, ...]  # opaque error: the faults not yet ruled out
    rates: Rates

    @property
    def healthy(self) -> bool:
        return self.error is None


@dataclass(frozen=True, slots=True)
class LaterStep:
    effect: Effect
    has_fallback: bool
    has_check: bool


@dataclass(frozen=True, slots=True)
class Situation:
    """An observation in named fields. While a result is held, its step is the pending one."""

    effect: Effect
    has_check: bool
    primary: ToolStatus
    fallback: ToolStatus | None
    faulted: bool  # the pending step has met a fault, even one since repaired
    in_doubt: bool
    held: bool
    flagged: bool
    via_fallback: bool  # the held result, or the write in doubt, came from the fallback
    steps_left: int  # with the pending one; 0 once all are done
    units_left: int
    budget: int
    next_steps: tuple[LaterStep, ...]  # up to two
    effort: float
    harm: float
    gamma: float

    @property
    def calls_left(self) -> int:
        """Steps still to call. At 0, only `FINISH` remains."""
        return self.steps_left - self.held

    @property
    def spare_units(self) -> int:
        """Units left over if every remaining call gets through at once."""
        return self.units_left - self.calls_left


def describe(obs: ArrayLike) -> Situation:
    """Turn one observation into named fields."""
    array = np.asarray(obs, np.float32)
    if array.shape != (SIZE,):
        raise ValueError(f"obs must be one observation, of shape ({SIZE},), not {array.shape}")
    return _describe(array.tobytes())


@functools.lru_cache(maxsize=1 << 14)
def _describe(raw: bytes) -> Situation:
    entry: dict[str, float] = dict(zip(FIELDS, np.frombuffer(raw, "f4").tolist(), strict=True))
    steps = [
        LaterStep(effect, bool(entry[f"{name}.has_fallback"]), bool(entry[f"{name}.has_check"]))
        for name in ("step", "next1", "next2")
        for effect in EFFECTS
        if entry[f"{name}.{effect}"]
    ]
    if not steps or not (entry["steps_left"] and entry["budget"] and entry["units_left"]):
        raise ValueError("obs is not an observation of ToolRecovery-v0")
    step = steps[0]
    return Situation(
        effect=step.effect,
        has_check=step.has_check,
        primary=_describe_tool(entry, "primary"),
        fallback=_describe_tool(entry, "fallback") if step.has_fallback else None,
        faulted=bool(entry["faulted"]),
        in_doubt=bool(entry["in_doubt.primary"] or entry["in_doubt.fallback"]),
        held=bool(entry["held.primary"] or entry["held.fallback"]),
        flagged=bool(entry["flagged"]),
        via_fallback=bool(entry["in_doubt.fallback"] or entry["held.fallback"]),
        steps_left=0 if entry["done"] else round(unsquash(entry["steps_left"], STEPS_SCALE)),
        units_left=round(unsquash(entry["units_left"], UNITS_SCALE)),
        budget=round(unsquash(entry["budget"], UNITS_SCALE)),
        next_steps=tuple(steps[1:]),
        effort=round(unsquash(entry["effort"], 1), 6),
        harm=round(unsquash(entry["harm"], 1), 6),
        gamma=round(entry["gamma"], 6),
    )


def _describe_tool(entry: dict[str, float], slot: str) -> ToolStatus:
    errors = [EVENT_NAMES[error] for error in ERRORS]
    causes = [EVENT_NAMES[cause] for cause in OPAQUE_CAUSES]
    return ToolStatus(
        error=next((error for error in errors if entry[f"{slot}.{error}"]), None),
        may_deliver=bool(entry[f"{slot}.may_deliver"]),
        waited=round(entry[f"{slot}.waited"] * FOR_EVER),
        at_least=round(entry[f"{slot}.at_least"] * FOR_EVER),
        retry_after=round(entry[f"{slot}.retry_after"] * FOR_EVER),
        causes=tuple(cause for cause in causes if entry[f"{slot}.may_be_{cause}"]),
        rates=_describe_rates(tuple(entry[f"{slot}.rate.{name}"] for name in RATES)),
    )


@functools.lru_cache(maxsize=256)
def _describe_rates(entries: tuple[float, ...]) -> Rates:
    values = tuple(round(entry, 7) for entry in entries)
    scalars = dict(zip(SCALAR_RATES, values, strict=False))
    return Rates(**scalars, outage_waits=values[-8:-3], retry_after=values[-3:])  # type: ignore[arg-type]
