"""Carrying on from the LoRA adapter of an earlier run."""

from pathlib import Path
from typing import Any

import peft

from recov_env._util.files import file_digest
from recov_env.policies.llm.config import WEIGHTS


def digest_if_fitting(adapter: Path, model: str, rank: int, alpha: int) -> str:
    """The digest of its weights, to which a run that starts from it is bound."""
    digest, theirs = file_digest(adapter / WEIGHTS), peft.LoraConfig.from_pretrained(str(adapter))
    is_same_model = Path(theirs.base_model_name_or_path or "").name == Path(model).name
    if not is_same_model or (theirs.r, theirs.lora_alpha) != (rank, alpha):
        raise ValueError(f"{adapter} has another model, rank or alpha than this recipe")
    return digest


def load_into(adapted: Any, adapter: Path) -> None:
    peft.set_peft_model_state_dict(adapted, peft.load_peft_weights(str(adapter)))
