"""ToolIncident-v1, and its preset ToolIncident-v0."""

from collections.abc import Mapping
from typing import Any, Literal, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from recov_env._util.errors import brief, checked_seed, one_of, unknown
from recov_env.core.actions import ACTIONS, Action, checked_action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.cases import Problem, cases_of, draw_case, errors_of
from recov_env.core.incidents.costs import MOST_CALLS, CostArguments
from recov_env.core.incidents.incident import Incident
from recov_env.core.incidents.oracle import Belief, Floats
from recov_env.core.incidents.rules import VERSION, IncidentOutcome
from recov_env.core.noise import NoiseArgument
from recov_env.envs import display
from recov_env.envs.incident_observation import FIELDS, Observation, action_mask, observe
from recov_env.envs.incident_settings import IncidentArguments, IncidentSettings, ToolArgument

_RESET_OPTIONS = ("error", "retry_after")
_SENDS = Action.CALL, Action.FALLBACK
_SUCCESS = IncidentOutcome.SUCCESS


class ToolIncidentEnv(gym.Env[Observation, Any]):
    """A call has just failed. Get its result before the deadline, at the least cost.

    ## Actions
    `Discrete(8)`: see `recov_env.Action`. Only `WAIT` passes time, by one tick.

    ## Observations
    A float32 vector in [0, 1] with all that the oracle knows. `observation_fields` names it. It
    includes the tool and the costs, which `tool="varied"` draws anew for each episode.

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
        tool: ToolArgument | None = None,
        noise: NoiseArgument | None = None,
        reward: Literal["return", "regret"] = "return",
        render_mode: str | None = None,
        version: int = VERSION,
        **costs: Unpack[CostArguments],
    ) -> None:
        self.settings = IncidentSettings.of(version, tool, noise, reward, **costs)
        self._pays_regret = reward == "regret"
        self.render_mode = display.checked_render_mode(render_mode)
        self.observation_fields = FIELDS[self.settings.version]
        self.observation_space = observation_space(self.settings.version)
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self._incident: Incident | None = None
        self._history: list[tuple[int, int]] = []
        self._lines: list[display.Line] = []
        self._regret, self._running = 0.0, False

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if name in ("version", *IncidentArguments.__annotations__):
            raise AttributeError(f"{name} is fixed once this env is made: make another env")
        return super().set_wrapper_attr(name, value, force=force)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        for name in options or ():
            if name not in _RESET_OPTIONS:
                raise ValueError(unknown("reset option", name, _RESET_OPTIONS))
        if seed is not None:
            super().reset(seed=checked_seed(seed))
        self._incident = incident = self._draw(options)
        self._history, self._regret, self._running = [], 0.0, True
        kind, retry_after = incident.case.error
        if self.render_mode:
            hint = "" if retry_after is None else f", retry after {retry_after:g} s"
            effect, self._lines = incident.problem.spec.effect, []
            self._show(f"A call to a {effect} tool failed: {EVENT_NAMES[kind]}{hint}", False)
        obs = observe(incident.belief, self.settings.version)
        # A vector env takes an array's type from its first info, and an int's cannot hold the rest.
        seconds = None if retry_after is None else float(retry_after)
        return obs, {"error": EVENT_NAMES[kind], "retry_after": seconds}

    def _draw(self, options: Mapping[str, Any] | None) -> Incident:
        mix, draw = self.settings.mix, self.np_random.random
        if not options:
            return mix.incident(draw)
        if len(mix.shares) > 1:
            raise ValueError('options need one tool, as not every tool of "varied" has each error')
        (problem,) = mix.shares
        return _incident_showing(problem, options, draw())

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        chosen, incident = checked_action(action), self._running_incident()
        belief, _, reward, outcome = incident.act(chosen)
        regret, tick = belief.regret(chosen), belief.tick
        terminated = outcome is not None
        truncated = not terminated and incident.calls == MOST_CALLS
        if not action_mask(belief)[chosen]:
            event = "idle"
        elif chosen in _SENDS and not terminated:
            event = EVENT_NAMES[incident.case.error.kind]
        else:
            event = "ok"
        info: dict[str, Any] = {"regret": regret, "event": event}
        self._regret += regret
        if incident.calls > len(self._history):
            self._history.append((chosen, tick))
        if terminated or truncated:
            self._running = False
            info["outcome"] = str(outcome or "truncated")
            info["episode_regret"] = self._regret
            info["is_success"] = outcome is _SUCCESS
        if self.render_mode:
            done = f"{tick * incident.problem.costs.tick:g} s: {Action(chosen).name}"
            self._show(f"{done} -> {info.get('outcome', event)}, regret {regret:.3f}", regret > 0)
        obs = observe(belief if terminated else incident.belief, self.settings.version)
        return obs, 0.0 - regret if self._pays_regret else reward, terminated, truncated, info

    def q_values(self) -> Floats:
        """The optimal value of each of the eight actions now."""
        return self._running_incident().belief.q_values()

    def action_masks(self) -> NDArray[np.bool_]:
        """False for the actions that are idle."""
        return np.array(action_mask(self._started_incident().belief))

    def known(self) -> tuple[Belief, list[tuple[int, int]]]:
        """What a built-in recovery decides from: the belief, and the actions so far."""
        return self._started_incident().belief, self._history

    def render(self) -> Any:
        self._started_incident()
        return display.show(self.render_mode, [*self._lines[:1], *self._lines[1:][-12:]])

    def _show(self, text: str, is_costly: bool) -> None:
        self._lines.append(display.Line(text, display.BAD if is_costly else display.PLAIN))
        if self.render_mode == "human":
            display.show("human", self._lines[-1:])

    def _started_incident(self) -> Incident:
        if self._incident is None:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._incident

    def _running_incident(self) -> Incident:
        if self._running and self._incident:
            return self._incident
        self._started_incident()
        raise ResetNeeded("the episode has ended: call reset() first")


def observation_space(version: int) -> gym.Space[Any]:
    return gym.spaces.Box(0, 1, (len(FIELDS[version]),), np.float32)


def _incident_showing(problem: Problem, options: Mapping[str, Any], draw: float) -> Incident:
    errors = errors_of(problem)
    kinds = {EVENT_NAMES[error.kind]: error.kind for error in errors}
    kind = kinds[one_of("options['error']", options.get("error"), kinds)]
    hints = [error.retry_after for error in errors if error.kind is kind]
    if (hint := options.get("retry_after", None if None in hints else hints[0])) not in hints:
        raise ValueError(f"options['retry_after'] must be one of {hints}, not {brief(hint)}")
    cases = {case: p for case, p in cases_of(problem).items() if case.error == (kind, hint)}
    return Incident(problem, draw_case(cases, draw))
