"""The arguments of ToolIncident, checked and resolved."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, Self, Unpack

from recov_env._util.errors import brief, one_of, unknown, whole_number
from recov_env._util.schema import Name, Schema
from recov_env.core import defaults
from recov_env.core.incidents import stakes
from recov_env.core.incidents.cases import Problem, cases_of
from recov_env.core.incidents.costs import HELPER_ROLES, CostArguments, Costs, ToolEffect, ToolSpec
from recov_env.core.incidents.rules import VERSION
from recov_env.core.noise import Noise, NoiseArgument, Seconds, load_noise

ToolArgument = Mapping[str, Any] | Literal["varied"]

VERSIONS = {f"ToolIncident-v{version}": version for version in range(VERSION + 1)}  # by env id


class IncidentArguments(CostArguments, total=False):
    """The arguments of ToolIncident, and of `evaluate` and `make_sb3_env` on it.

    Attributes:
        tool: A mapping with the tool's `effect` and its helpers; or "varied", which draws the
            tool, the costs and the noise for each episode.
        noise: The mix of faults and their lengths: a level, a mapping or a noise file.
        reward: "return" for the payoffs, or "regret" for minus each action's regret.
    """

    tool: ToolArgument
    noise: NoiseArgument
    reward: Literal["return", "regret"]


class _Tool(Schema):
    effect: ToolEffect
    name: str = ""  # for the noise's entries by tool
    fallback: Name | bool | None = None
    check: Name | bool | None = None
    reauth: Name | bool | None = None
    inspect: Name | bool | None = None
    settles_within: Seconds | None = None

    @property
    def spec(self) -> ToolSpec:
        helpers = {role: bool(getattr(self, role)) for role in HELPER_ROLES}
        return ToolSpec(self.effect, **helpers, settles_within=self.settles_within)


@dataclasses.dataclass(frozen=True)
class IncidentSettings:
    version: int
    tool: _Tool | None  # None for "varied", which ignores the noise and the costs
    noise: Noise
    costs: Costs
    reward: str

    @classmethod
    def of(
        cls,
        version: int = VERSION,
        tool: ToolArgument | None = None,
        noise: NoiseArgument | None = None,
        reward: str = "return",
        **costs: Unpack[CostArguments],
    ) -> Self:
        for name in costs.keys() - CostArguments.__annotations__.keys():
            raise TypeError(unknown("argument", name, IncidentArguments.__annotations__))
        version, checked = whole_number("version", version, 0, VERSION), Costs.of(costs)
        if isinstance(tool, str):
            _check_varied(tool, version, [*([] if noise is None else ["noise"]), *costs])
        given = {"effect": "write", "check": True} if tool is None else tool
        settings = cls(
            version,
            None if isinstance(given, str) else _Tool.parse(given, "tool"),
            load_noise(defaults.NOISE if noise is None else noise),
            checked,
            one_of("reward", reward, ("return", "regret")),
        )
        if settings.tool and not all(map(cases_of, settings.mix.shares)):
            raise ValueError("noise has no fault that this tool can meet, so there is no incident")
        return settings

    def __getstate__(self) -> dict[str, Any]:
        # A copy leaves out the mix and looks it up again, so that it shares the solves.
        return {name: value for name, value in vars(self).items() if name != "mix"}

    @property
    def env_id(self) -> str:
        return list(VERSIONS)[self.version]

    @functools.cached_property
    def mix(self) -> stakes.Mix:
        if self.tool is None:
            return stakes.varied()
        problem = Problem.of(self.tool.spec, self.costs, self.noise, self.tool.name)
        if self.version == 0:
            shapes = problem.shapes._replace(outage_landed=0, settle_seconds=((0, 1),))
            problem = problem._replace(shapes=shapes)
        return stakes.only(problem)

    def to_arguments(self) -> dict[str, Any]:
        """Arguments that give these settings again, and name no file."""
        if self.tool is None:
            return {"tool": "varied", "reward": self.reward}
        return self.to_dict() | {"noise": self.noise, "reward": self.reward}

    def to_dict(self) -> dict[str, Any]:
        """These settings as a report has them. A cost that is drawn has a list of its values."""
        if self.tool is None:
            drawn = [dataclasses.asdict(each) for each in {p.costs for p in self.mix.shares}]
            values = {name: sorted({each[name] for each in drawn}) for name in drawn[0]}
            return {"tool": "varied"} | {n: v if v[1:] else v[0] for n, v in values.items()}
        helpers = {role: True for role in HELPER_ROLES if getattr(self.tool, role)}
        tool = self.tool.model_dump(exclude=set(HELPER_ROLES), exclude_defaults=True) | helpers
        return {"tool": tool, "noise": self.noise.to_dict(()), **dataclasses.asdict(self.costs)}


def incident_env_of(
    env_id: str, arguments: Collection[str], trained_on: Iterable[str | None] = ()
) -> str | None:
    """The incident env that an id names, or that a model or a `tool` puts in place of the default.

    None for an env of plans. Any other id is refused.
    """
    if one_of("env_id", env_id, defaults.NUMERIC_ENV_IDS) != defaults.ENV_ID:
        return env_id if env_id in VERSIONS else None
    return next(filter(None, trained_on), defaults.INCIDENT_ENV_ID if "tool" in arguments else None)


def _check_varied(tool: str, version: int, also_given: list[str]) -> None:
    if tool != "varied":
        raise ValueError(
            f"tool must be \"varied\" or a mapping such as {{'effect': 'write'}}, not {brief(tool)}"
        )
    if version == 0:
        raise ValueError(f'tool="varied" needs {defaults.INCIDENT_ENV_ID}')
    if also_given:
        raise ValueError(
            f'tool="varied" draws the noise and the costs itself: leave out {also_given[0]}, '
            "or give one tool"
        )
