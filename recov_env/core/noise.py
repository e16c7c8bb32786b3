"""Noise: how often each fault strikes a tool and what follows from it, and its file."""

import itertools
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, cast

from pydantic import AfterValidator, Field, field_validator, model_validator

from recov_env._util.errors import brief, real_number
from recov_env._util.files import StrPath, read_document, write_json
from recov_env._util.schema import Name, Probability, Schema, without_version
from recov_env.core import defaults
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, FAULTS

Seconds = Annotated[float, Field(ge=0, le=1e9)]
Points = tuple[tuple[Seconds, Probability], ...]

_ROUNDING = 1e-9
_MOST_REPEATS = 8  # entries in `repeats`

# What a noise level of 1 means. The visible faults sum to 1.
_LEVEL_SHARES = {EVENT_NAMES[fault]: FAULT_TABLE[fault].share for fault in FAULTS} | {"stale": 0.25}

NoiseArgument = float | StrPath | Mapping[str, Any]

NOISE_VERSION = 1


class Rates(NamedTuple):
    """The complete noise of one tool. The first fields are the rates of FAULTS, in order."""

    glitch: float = 0.0
    timeout: float = 0.0
    outage: float = 0.0
    rate_limit: float = 0.0
    auth: float = 0.0
    schema_drift: float = 0.0
    gone: float = 0.0
    stale: float = 0.0
    opaque: float = 0.25
    landed: float = 0.5
    revoked: float = 0.15
    flagged: float = 0.7
    false_alarm: float = 0.05
    outage_waits: tuple[float, ...] = (0.35, 0.25, 0.15, 0.10, 0.15)
    retry_after: tuple[float, ...] = (0.5, 0.3, 0.2)

    @property
    def visible(self) -> tuple[float, ...]:
        """The rate of each of FAULTS."""
        return cast(tuple[float, ...], self[: len(FAULTS)])

    @property
    def fault_rate(self) -> float:
        """The chance that a call to the healthy tool meets a visible fault."""
        return math.fsum(self.visible)


class IncidentRates(NamedTuple):
    """What only the incident model reads of a tool's noise. It shares the rest with `Rates`."""

    repeats: tuple[float, ...] = (0.8, 0.15, 0.05)
    glitch_landed: float = 0.25
    outage_seconds: Points = ((1, 0.2), (5, 0.45), (15, 0.6), (60, 0.8))
    retry_after_seconds: Points = (
        *((1, 0.3), (2, 0.15), (5, 0.2), (10, 0.1)),
        *((30, 0.15), (60, 0.05), (300, 0.05)),
    )
    hinted: float = 0.8
    shared: float = 0.25
    outage_landed: float = 0.1
    settle_seconds: Points = ((0, 0.5), (2, 0.6), (10, 0.75), (30, 0.9), (120, 1))


def _shares(count: int, meaning: str) -> AfterValidator:
    def check(shares: tuple[float, ...]) -> tuple[float, ...]:
        if len(shares) != count or abs(math.fsum(shares) - 1) > 1e-6:
            raise ValueError(
                f"must be {count} shares that sum to 1, for {meaning}, not {list(shares)}"
            )
        return shares

    return AfterValidator(check)


def _few_shares(shares: tuple[float, ...]) -> tuple[float, ...]:
    if len(shares) > _MOST_REPEATS or abs(math.fsum(shares) - 1) > 1e-6:
        raise ValueError(
            f"must be up to {_MOST_REPEATS} shares that sum to 1, for 0, 1, 2... more failures, "
            f"not {brief(list(shares))}"
        )
    return shares


def _rising(points: Points) -> Points:
    steps = itertools.pairwise(points)
    if not points or any(later[0] <= one[0] or later[1] < one[1] for one, later in steps):
        raise ValueError(
            "must be pairs of [seconds, share by then], with seconds that rise and shares that "
            f"never fall, not {brief([list(point) for point in points])}"
        )
    return points


def _not_at_once(points: Points) -> Points:
    if points[0][0] == 0 and points[0][1] > 0:
        raise ValueError("must have seconds that rise from above 0, as no outage ends at once")
    return points


def _whole(points: Points) -> Points:
    if abs((total := math.fsum(share for _, share in points)) - 1) > 1e-6:
        raise ValueError(f"must be pairs of [seconds, share] whose shares sum to 1, not {total:g}")
    return points


def _checked(rates: Rates) -> Rates:
    if rates.fault_rate > 1 + _ROUNDING:
        visible = zip(rates._fields, rates.visible, strict=False)
        terms = " + ".join(f"{name} {rate:g}" for name, rate in visible if rate)
        raise ValueError(
            f"the visible fault rates must sum to at most 1, not {rates.fault_rate:.10g} ({terms})"
        )
    return rates


class NoiseEntries(Schema):
    """Some of a tool's rates. Those left out come from a more general level."""

    glitch: Probability | None = None
    timeout: Probability | None = None
    outage: Probability | None = None
    rate_limit: Probability | None = None
    auth: Probability | None = None
    schema_drift: Probability | None = None
    gone: Probability | None = None
    stale: Probability | None = None
    opaque: Probability | None = None
    landed: Probability | None = None
    revoked: Probability | None = None
    flagged: Probability | None = None
    false_alarm: Probability | None = None
    outage_waits: (
        Annotated[tuple[Probability, ...], _shares(5, "0, 1, 2 or 3 waits, or for ever")] | None
    ) = None
    retry_after: Annotated[tuple[Probability, ...], _shares(3, "1, 2 or 3 waits")] | None = None
    repeats: Annotated[tuple[Probability, ...], AfterValidator(_few_shares)] | None = None
    glitch_landed: Probability | None = None
    outage_seconds: (
        Annotated[Points, AfterValidator(_rising), AfterValidator(_not_at_once)] | None
    ) = None
    retry_after_seconds: Annotated[Points, AfterValidator(_whole)] | None = None
    hinted: Probability | None = None
    shared: Probability | None = None
    outage_landed: Probability | None = None
    settle_seconds: Annotated[Points, AfterValidator(_rising)] | None = None

    @field_validator(*Rates._fields, *IncidentRates._fields, mode="before")
    @classmethod
    def _refuse_null(cls, value: object) -> object:
        if value is None:
            raise ValueError("has no value; give one, or leave the entry out")
        return value

    def entries(self, names: Iterable[str] = Rates._fields) -> dict[str, Any]:
        values = ((name, getattr(self, name)) for name in names)
        return {name: value for name, value in values if value is not None}

    @model_validator(mode="after")
    def _fit_in_one(self) -> Self:
        _checked(Rates(**self.entries()))
        return self


class Noise(NoiseEntries):
    """An environment's noise: general entries, and entries per tool name."""

    tools: Mapping[Name, NoiseEntries] = {}
    # The seconds of one WAIT, for which `outage_waits` and `retry_after` were fitted.
    wait_seconds: (
        Annotated[float, Field(strict=True), AfterValidator(defaults.checked_wait_seconds)] | None
    ) = None

    @classmethod
    def at_level(cls, level: float) -> Self:
        return cls.model_validate({name: share * level for name, share in _LEVEL_SHARES.items()})

    def rates(self, tool: str, own: NoiseEntries | None = None) -> Rates:
        """The rates of `tool`, where a step's `own` entries replace the tool's and the general."""
        entries: dict[str, Any] = {}
        for layer in (self, self.tools.get(tool), own):
            if layer is not None:
                entries |= layer.entries()
        return _checked(Rates(**entries))

    def seconds_per_wait(self, given: float | None) -> float:
        """The seconds of one WAIT: as given, or else those that the profile was fitted for."""
        usual = self.wait_seconds or defaults.WAIT_SECONDS
        return defaults.checked_wait_seconds(usual if given is None else given)

    def to_dict(self, ignored: Iterable[str]) -> dict[str, Any]:
        """The noise as JSON, without the `ignored` entries or `wait_seconds`."""
        names = dict.fromkeys(ignored, True)
        exclude: dict[str, Any] = names | {"tools": {"__all__": names}, "wait_seconds": True}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=exclude)

    def incident_rates(self, tool: str) -> IncidentRates:
        names, own = IncidentRates._fields, self.tools.get(tool, self)
        return IncidentRates(**self.entries(names) | own.entries(names))


def load_noise(noise: NoiseArgument) -> Noise:
    if isinstance(noise, str | os.PathLike):
        if not Path(noise).exists():
            raise ValueError(
                f"noise must be a level from 0 to 1, a mapping or a file's path, "
                f"and there is no file {str(noise)!r}"
            )
        return _parse_noise(read_document(Path(noise)), str(noise))
    return _parse_noise(noise, "noise")


def write_noise(path: Path, entries: Mapping[str, Any]) -> None:
    """Write a noise file, unless it would be refused when it is used."""
    noise = Noise.parse(entries, f"cannot write {path}")
    for tool in noise.tools:
        try:
            noise.rates(tool)
        except ValueError as error:
            raise ValueError(f"cannot write {path}: for the tool {brief(tool)}, {error}") from None
    write_json(path, {"version": NOISE_VERSION, **entries})


def _parse_noise(noise: object, where: str) -> Noise:
    if isinstance(noise, Mapping | Noise):
        return Noise.parse(without_version(noise, NOISE_VERSION, where), where)
    if not isinstance(noise, numbers.Real):
        raise ValueError(f"{where} must be a level from 0 to 1 or a mapping, not {brief(noise)}")
    return Noise.at_level(real_number(where, noise, 0, 1))
