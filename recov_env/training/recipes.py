"""The settings of a run that trains a language model's adapter: a fine-tune, or GRPO."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recov_env._util.schema import Count, Name, Schema
from recov_env.core import defaults
from recov_env.policies.llm.decision import Prompt
from recov_env.policies.llm.requests import Mode

VERSION = 1

_LIVE_DEFAULTS = {
    "model": "ibm-granite/granite-4.0-350m",
    "mode": "native",
    "learning_rate": 3e-5,  # at 2e-4, small batches soon break a model's calls
}
_LIVE_ONLY = {"tools", "inject", "max_replies", "priors"}

_Size = Annotated[Count, Field(le=10**6)]
_Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class AdapterRecipe(Schema):
    """What every run that trains a LoRA adapter is told."""

    model: Name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    steps: Count = 240
    batch_size: _Size
    learning_rate: _Positive
    rank: _Size = 16
    alpha: Count = 32
    dtype: Literal["float32", "bfloat16"] = "float32"  # of the frozen weights
    checkpoint_steps: Count

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.read_file(path, VERSION)


class LoraRecipe(AdapterRecipe):
    """A fine-tune on trajectories."""

    batch_size: _Size = 8  # sequences: turns in decision mode, and otherwise whole trajectories
    learning_rate: _Positive = 1e-3
    checkpoint_steps: Count = 20
    recovery_weight: _Weight = 1.0  # λ
    regret_weight: _Weight = 4.0  # μ
    balanced: bool = False  # whether turns that show a rare action are repeated
    prompt_gradient: bool = True  # whether it flows into the start that a batch's examples share
    retrieval: Literal["embeddings", "lexical", "hybrid"] = "embeddings"  # for retrieval.yaml


class GrpoRecipe(AdapterRecipe):
    """Reinforcement learning by GRPO."""

    steps: _Size = 240
    batch_size: _Size = 16  # prompts
    learning_rate: _Positive = 5e-4
    checkpoint_steps: Count = 10
    mode: Mode = "decision"
    prompt: Prompt = "brief"
    confined: bool = True
    group_size: Annotated[_Size, Field(ge=2)] = 8  # replies to each
    max_tokens: Count = 1024  # after the prompt, unless the reply is confined
    entropy_bonus: _Weight | None = None

    tools: Name | None = None  # a live suite, in place of tasks with a plan
    inject: Annotated[float, Field(ge=0, le=1)] = defaults.INJECT
    max_replies: Count = 30
    priors: bool = True  # whether the instructions say how faults tend to behave

    @model_validator(mode="before")
    @classmethod
    def _default_for_live(cls, given: Any) -> Any:
        return _LIVE_DEFAULTS | given if isinstance(given, dict) and given.get("tools") else given

    @model_validator(mode="after")
    def _use_every_field(self) -> Self:
        if self.tools and self.mode != "native":
            raise ValueError(f"live episodes are played in native mode, not {self.mode}")
        if not self.tools and (stray := sorted(_LIVE_ONLY & self.model_fields_set - {"tools"})):
            raise ValueError(f"{stray[0]} is for live episodes: name their suite in tools")
        return self

    def described(self) -> dict[str, Any]:
        """The fields that a run is bound to."""
        return self.model_dump(exclude=None if self.tools else _LIVE_ONLY)

    @property
    def prompts(self) -> int:
        return self.steps * self.batch_size

    @property
    def is_choice(self) -> bool:
        return self.mode == "decision" and self.confined

    @property
    def bonus(self) -> float:
        """The entropy bonus. Free text has none by default, as its entropy is mostly wording."""
        if self.entropy_bonus is None:
            return 1.0 if self.is_choice else 0.0
        return self.entropy_bonus
