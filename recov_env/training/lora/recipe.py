"""The settings of a fine-tune."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from recov_env._util.schema import Count, Name, Schema

VERSION = 1

Size = Annotated[Count, Field(le=10**6)]


class LoraRecipe(Schema):
    model: Name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    steps: Count = 240
    batch_size: Size = 8  # sequences: turns in decision mode, and otherwise whole trajectories
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1e-3
    recovery_weight: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0  # λ
    regret_weight: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 4.0  # μ
    balanced: bool = False  # whether turns that show a rare action are repeated
    rank: Size = 16
    alpha: Count = 32
    dtype: Literal["float32", "bfloat16"] = "float32"  # of the frozen weights
    prompt_gradient: bool = True  # whether it flows into the start that a batch's examples share
    checkpoint_steps: Count = 20
    retrieval: Literal["embeddings", "lexical", "hybrid"] = "embeddings"  # for retrieval.yaml

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.read_file(path, VERSION)
