"""ToolIncident-v1, and its preset ToolIncident-v0."""

import functools
from collections.abc import Mapping
from typing import Any, Literal, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from recov_env._util.errors import brief, checked_seed, one_of, unknown, whole_number
from recov_env._util.schema import Name, Schema
from recov_env.core import defaults
from recov_env.core.actions import ACTIONS, TIE, Action, checked_action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.cases import Case, Problem, cases_of, draw_case
from recov_env.core.incidents.incident import Incident
from recov_env.core.incidents.oracle import Belief, Floats
from recov_env.core.incidents.rules import VERSION, IncidentOutcome
from recov_env.core.incidents.terms import (
    HELPER_ROLES,
    MOST_CALLS,
    Means,
    Terms,
    TermsArguments,
    ToolEffect,
)
from recov_env.core.noise import Seconds
from recov_env.core.noise_files import NoiseArgument, load_noise
from recov_env.envs import display
from recov_env.envs.incident_observation import observe, observed

Observation = NDArray[np.float32]
_RESET_OPTIONS = ("error", "retry_after")


class _Tool(Schema):
    effect: ToolEffect
    name: str = ""  # for the noise's entries by tool
    fallback: Name | bool | None = None
    check: Name | bool | None = None
    reauth: Name | bool | None = None
    inspect: Name | bool | None = None
    settles_within: Seconds | None = None

    @property
    def means(self) -> Means:
        helpers = {role: bool(getattr(self, role)) for role in HELPER_ROLES}
        return Means(self.effect, **helpers, settles_within=self.settles_within)


class ToolIncidentEnv(gym.Env[Observation, Any]):
    """A call has just failed. Get its result before the deadline, at the least cost.

    ## Actions
    `Discrete(8)`: see `recov_env.Action`. Only `WAIT` passes time, by one tick.

    ## Observations
    A float32 vector in [0, 1] with all that the oracle knows. `observation_fields` names it.

    ## Rewards
    Each action pays its cost. A delivery adds 1, and a duplicate write or a false claim `-harm`.
    With `reward="regret"`, minus the action's regret instead.

    ## Termination
    On a delivery, `FINISH`, `GIVE_UP`, harm, or a `WAIT` at the deadline. Truncated after 50 calls.

    ## Versions
    In version 0 every write settles at once, and none lands behind an outage.
    """

    metadata = display.METADATA

    def __init__(
        self,
        tool: Mapping[str, Any] | None = None,
        noise: NoiseArgument = defaults.NOISE,
        reward: Literal["return", "regret"] = "return",
        render_mode: str | None = None,
        version: int = VERSION,
        **terms: Unpack[TermsArguments],
    ) -> None:
        given = _Tool.parse({"effect": "write", "check": True} if tool is None else tool, "tool")
        self._version = whole_number("version", version, 0, VERSION)
        self._problem = Problem.of(given.means, Terms.of(terms), load_noise(noise), given.name)
        if self._version == 0:
            shapes = self._problem.shapes._replace(outage_landed=0, settle_seconds=((0, 1),))
            self._problem = self._problem._replace(shapes=shapes)
        if not (cases := cases_of(self._problem)):
            raise ValueError("noise has no fault that this tool can meet, so there is no incident")
        self._pays_regret = one_of("reward", reward, ("return", "regret")) == "regret"
        self.render_mode = display.checked_render_mode(render_mode)
        first = Belief.on(self._problem, next(iter(cases)).error)
        self.observation_fields = tuple(observed(first, self._version))
        self.observation_space = gym.spaces.Box(0, 1, (len(self.observation_fields),), np.float32)
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self._incident: Incident | None = None
        self._lines: list[display.Line] = []
        self._regret, self._running = 0.0, False

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if name in ("tool", "noise", "reward", "version", *TermsArguments.__annotations__):
            raise AttributeError(f"{name} is fixed once this env is made: make another env")
        return super().set_wrapper_attr(name, value, force=force)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        cases = self._cases_showing(options or {})
        super().reset(seed=None if seed is None else checked_seed(seed))
        case = draw_case(cases, self.np_random.random())
        self._incident, self._regret, self._running = Incident(self._problem, case), 0.0, True
        error, retry_after = EVENT_NAMES[case.error.kind], case.error.retry_after
        hint = "" if retry_after is None else f", retry after {retry_after:g} s"
        self._lines = []
        self._show(f"A call to a {self._problem.means.effect} tool failed: {error}{hint}", False)
        return self._observation(self._incident.belief), {
            "error": error,
            "retry_after": retry_after,
        }

    def _cases_showing(self, options: Mapping[str, Any]) -> Mapping[Case, float]:
        for name in options:
            if name not in _RESET_OPTIONS:
                raise ValueError(unknown("reset option", name, _RESET_OPTIONS))
        cases = cases_of(self._problem)
        if not options:
            return cases
        kinds = {EVENT_NAMES[case.error.kind]: case.error.kind for case in cases}
        kind = kinds[one_of("options['error']", options.get("error"), kinds)]
        hints = list(dict.fromkeys(c.error.retry_after for c in cases if c.error.kind is kind))
        if (hint := options.get("retry_after", None if None in hints else hints[0])) not in hints:
            raise ValueError(f"options['retry_after'] must be one of {hints}, not {brief(hint)}")
        return {case: chance for case, chance in cases.items() if case.error == (kind, hint)}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        chosen, incident = Action(checked_action(action)), self._running_incident()
        masks, q_values = _masks_and_values(incident.belief)
        decision = incident.act(chosen)
        shortfall = float(q_values.max() - q_values[chosen])
        regret = shortfall if shortfall > TIE else 0.0
        terminated = decision.outcome is not None
        truncated = not terminated and incident.calls == MOST_CALLS
        fails = chosen in (Action.CALL, Action.FALLBACK) and not terminated
        event = EVENT_NAMES[incident.case.error.kind] if fails else "ok"
        info: dict[str, Any] = {"regret": regret, "event": event if masks[chosen] else "idle"}
        self._regret += regret
        if terminated or truncated:
            self._running = False
            info["outcome"] = str(decision.outcome or "truncated")
            info["episode_regret"] = self._regret
            info["is_success"] = decision.outcome is IncidentOutcome.SUCCESS
        seconds, shown = decision.belief.tick * self._problem.terms.tick, info.get("outcome")
        self._show(
            f"{seconds:g} s: {chosen.name} -> {shown or info['event']}, regret {regret:.3f}",
            regret > 0,
        )
        obs = self._observation(decision.belief if terminated else incident.belief)
        return (
            obs,
            0.0 - regret if self._pays_regret else decision.reward,
            terminated,
            truncated,
            info,
        )

    def q_values(self) -> Floats:
        """The optimal value of each of the eight actions now."""
        return _masks_and_values(self._running_incident().belief)[1].copy()

    def action_masks(self) -> NDArray[np.bool_]:
        """False for the actions that are idle."""
        return _masks_and_values(self._started_incident().belief)[0].copy()

    def render(self) -> Any:
        self._started_incident()
        return display.show(self.render_mode, [self._lines[0], *self._lines[1:][-12:]])

    def _observation(self, belief: Belief) -> Observation:
        return observe(belief, self._version).copy()

    def _show(self, text: str, is_costly: bool) -> None:
        if self.render_mode:
            self._lines.append(display.Line(text, display.BAD if is_costly else display.PLAIN))
        if self.render_mode == "human":
            display.show("human", self._lines[-1:])

    def _started_incident(self) -> Incident:
        if self._incident is None:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._incident

    def _running_incident(self) -> Incident:
        if self._started_incident() and not self._running:
            raise ResetNeeded("the episode has ended: call reset() first")
        return self._started_incident()


@functools.lru_cache(maxsize=2**15)
def _masks_and_values(belief: Belief) -> tuple[NDArray[np.bool_], Floats]:
    """Training meets each belief many times."""
    return np.array([not belief.is_idle(action) for action in Action]), belief.q_values()
