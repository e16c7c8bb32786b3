"""A recipe: an SB3 algorithm with its hyperparameters."""

import importlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, JsonValue, field_validator, model_validator

from recov_env._util.errors import one_of, unknown
from recov_env._util.schema import Count, Probability, Schema
from recov_env.core import defaults
from recov_env.envs.incident_settings import VERSIONS, IncidentSettings
from recov_env.envs.settings import EnvArguments, Settings, preset

VERSION = 1
DEFAULT_RECIPE = Path(__file__).with_name("ppo.yaml")
INCIDENT_RECIPE = Path(__file__).with_name("ppo_incident.yaml")

_PACKAGES = {
    "PPO": "stable_baselines3",
    "MaskablePPO": "sb3_contrib",
    "DQN": "stable_baselines3",
    "A2C": "stable_baselines3",
}
_SET_ELSEWHERE = ("policy", "env", "gamma", "seed", "_init_setup_model")


class Recipe(Schema):
    algorithm: Literal["PPO", "MaskablePPO", "DQN", "A2C"]
    env_id: str = defaults.ENV_ID
    tool: Literal["varied"] | Mapping[str, JsonValue] | None = None  # of an incident env
    observation: Literal["summary", "full", "raw"] | None = None  # in place of the env's
    steps: Count = 2_000_000
    n_envs: Count = 256
    reward: Literal["return", "regret"] = "return"
    gamma: Probability = defaults.GAMMA  # the learner's, and on plans the env's too
    # The learner gets each regret to this power. With gamma 0, the best policy stays the same.
    regret_power: Annotated[float, Field(gt=0, le=1)] = 1.0
    anneal: bool = False  # lower the learning rate to 0, linearly
    hyperparameters: Mapping[str, JsonValue] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.read_file(path, VERSION)

    def settings(self, given: Mapping[str, Any]) -> Settings | IncidentSettings:
        """The env's settings for training. Plans get the oracle only for a reward of regret."""
        own = self.model_dump(include={"tool", "observation", "reward"}, exclude_none=True)
        if self.env_id in VERSIONS:
            return IncidentSettings.of(VERSIONS[self.env_id], **own | dict(given))
        own |= {"gamma": self.gamma, "regret": self.reward == "regret"}
        return Settings.of(**cast(EnvArguments, {**preset(self.env_id), **given, **own}))

    @field_validator("env_id")
    @classmethod
    def _name_an_env(cls, env_id: str) -> str:
        return one_of("env_id", env_id, defaults.NUMERIC_ENV_IDS)

    def algorithm_class(self) -> Any:
        return getattr(importlib.import_module(_PACKAGES[self.algorithm]), self.algorithm)

    @model_validator(mode="after")
    def _name_real_hyperparameters(self) -> Self:
        known = [name for name in self._defaults() if name not in _SET_ELSEWHERE]
        for name in self.hyperparameters:
            if name in _SET_ELSEWHERE:
                raise ValueError(f"hyperparameters: {name} is set for the whole run, not here")
            if name not in known:
                raise ValueError(unknown(f"{self.algorithm} hyperparameter", name, known))
        return self

    @model_validator(mode="after")
    def _keep_the_best_policy(self) -> Self:
        if self.regret_power != 1 and (self.reward != "regret" or self.gamma):
            raise ValueError(
                "regret_power needs the reward regret and gamma 0, or it would change the best "
                "policy; for others, give a recipe without it"
            )
        return self

    def described(self) -> dict[str, Any]:
        """The fields that a run is bound to, besides those that its env's settings have."""
        plain = {"regret_power"} if self.regret_power == 1 else set()
        return self.model_dump(exclude={"env_id", "observation", "tool", *plain})

    def _defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(self.algorithm_class()).parameters
        return {name: parameter.default for name, parameter in parameters.items()}

    def make_model(self, venv: Any, seed: int) -> Any:
        from stable_baselines3.common.utils import LinearSchedule

        arguments: dict[str, Any] = {"device": "cpu", **self.hyperparameters}
        try:
            if self.anneal:
                rate = arguments.get("learning_rate", self._defaults()["learning_rate"])
                arguments["learning_rate"] = LinearSchedule(float(rate), 0.0, 1.0)
            return self.algorithm_class()(
                "MlpPolicy", venv, gamma=self.gamma, seed=seed, **arguments
            )
        except (AssertionError, TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{self.algorithm} refuses the hyperparameters: {error}") from error
