"""The faults, costs and clock of a live run."""

import copy
import dataclasses
import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from recov_env._util.errors import brief, checked_seed, flag, one_of, real_number
from recov_env.core import defaults
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.incidents.stakes import TASK_COSTS, Stakes, refuse_costs
from recov_env.core.noise import IncidentRates, Noise, Rates

Clock = Literal["real", "virtual"]

_ONLY_FOR_PLANS = "stale", "flagged", "false_alarm", "outage_waits", "retry_after"


@dataclass(frozen=True)
class LiveSettings:
    costs: Costs
    noise: Noise
    seed: int
    inject: float  # the chance that a new call begins an incident
    clock: Clock | None  # None for the agent's default
    turn_seconds: float  # that each turn takes on a virtual clock
    name_remedies: bool  # whether the instructions say what each helper tool is for
    guarded: bool = False  # whether each tool has a guard around it
    priors: bool = True  # whether the instructions say how faults tend to behave
    stakes: Stakes | None = None  # of the task in hand, which `costs` then has

    def __post_init__(self) -> None:
        checked_seed(self.seed)
        real_number("inject", self.inject, 0, 1)
        if self.clock is not None:
            one_of("clock", self.clock, ("real", "virtual"))
        if real_number("turn_seconds", self.turn_seconds, 0, 1e6) and self.clock == "real":
            raise ValueError("turn_seconds is for the virtual clock: on a real one, time is real")
        flag("name_remedies", self.name_remedies)
        flag("guarded", self.guarded)
        flag("priors", self.priors)
        for tool in self.noise.tools:
            try:
                self.noise.rates(tool)
            except ValueError as error:
                raise ValueError(f"noise for the tool {brief(tool)}: {error}") from None

    @functools.cached_property
    def _rates(self) -> dict[str, tuple[Rates, IncidentRates]]:
        """The rates by tool, with "" for the tools that have no noise of their own."""
        noise = self.noise
        return {
            name: (noise.rates(name), noise.incident_rates(name)) for name in ("", *noise.tools)
        }

    def problem(self, tool: str, spec: ToolSpec) -> Problem:
        return Problem(spec, self.costs, *self._rates.get(tool, self._rates[""]))

    def at(self, stakes: Stakes) -> "LiveSettings":
        """These settings for a task with stakes of its own."""
        changed = copy.copy(self)
        own = with_stakes(self.costs, stakes.costs)
        vars(changed).update(costs=own, stakes=stakes, _rates=self._rates)
        return changed

    def described(self, episodes: int | None, tasks: Mapping[str, Any]) -> dict[str, Any]:
        """What a stored run is bound to. Runs that are compared must share its "settings"."""
        noise = self.noise.to_dict(ignored=_ONLY_FOR_PLANS)
        costs = dataclasses.asdict(self.costs)
        if own := {name: tasks[name] for name in TASK_COSTS if name in tasks}:
            refuse_costs(_changed(self.costs))
        return {
            "env_id": defaults.INCIDENT_ENV_ID,
            "episodes": episodes,
            "seed": int(self.seed),
            "settings": {**tasks, "noise": noise, "inject": float(self.inject), **costs, **own},
            "turn_seconds": float(self.turn_seconds),
            "name_remedies": self.name_remedies,
            "guarded": self.guarded,
            "priors": self.priors,
        }


@functools.lru_cache(maxsize=256)
def with_stakes(costs: Costs, own: Costs) -> Costs:
    refuse_costs(_changed(costs))
    return dataclasses.replace(costs, **{name: getattr(own, name) for name in TASK_COSTS})


def _changed(costs: Costs) -> Collection[str]:
    return [name for name in TASK_COSTS if getattr(costs, name) != getattr(Costs, name)]
