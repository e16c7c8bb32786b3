"""A run's LoRA adapter: its shape, starting from an earlier one, and the policies that use it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import peft
import yaml

from recov_env._util.files import file_digest, write_bytes
from recov_env.policies.llm.config import VERSION, WEIGHTS
from recov_env.training.recipes import AdapterRecipe


def lora_config(recipe: AdapterRecipe) -> peft.LoraConfig:
    return peft.LoraConfig(
        r=recipe.rank,
        lora_alpha=recipe.alpha,
        target_modules="all-linear",  # attention and MLP projections, and not the output head
        task_type="CAUSAL_LM",
    )


def digest_if_fitting(adapter: Path, recipe: AdapterRecipe) -> str:
    """The digest of an adapter's weights, to which a run that starts from it is bound."""
    digest, theirs = file_digest(adapter / WEIGHTS), peft.LoraConfig.from_pretrained(str(adapter))
    is_same_model = Path(theirs.base_model_name_or_path or "").name == Path(recipe.model).name
    if not is_same_model or (theirs.r, theirs.lora_alpha) != (recipe.rank, recipe.alpha):
        raise ValueError(f"{adapter} has another model, rank or alpha than this recipe")
    return digest


def load_into(adapted: Any, adapter: Path) -> None:
    peft.set_peft_model_state_dict(adapted, peft.load_peft_weights(str(adapter)))


def write_policy(path: Path, recipe: AdapterRecipe, fields: Mapping[str, object]) -> None:
    """Writes the policy file of a recipe's model, with these further fields."""
    is_folder = Path(recipe.model).is_dir()
    model = str(Path(recipe.model).resolve()) if is_folder else recipe.model
    shared = {"version": VERSION, "backend": "transformers", "model": model, "dtype": recipe.dtype}
    write_bytes(path, yaml.safe_dump({**shared, **fields}, sort_keys=False).encode())
