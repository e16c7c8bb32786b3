"""Loading Hugging Face models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicLayer

# For a base model, which has no template of its own.
_PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '' }}{{ '\n' }}{% endfor %}"
    "{{ 'assistant:\n' if add_generation_prompt else '' }}"
)


@contextmanager
def _loading(what: str) -> Iterator[None]:
    logging: Any = transformers.logging
    logging.disable_progress_bar()
    try:
        yield
    except (AssertionError, KeyError, OSError, RuntimeError, ValueError) as error:
        raise ValueError(f"cannot load {what}: {error}") from error


def load_causal(name: str, dtype: str, device: str | None) -> tuple[Any, Any]:
    """A tokenizer that has a chat template, and the model, on a GPU by default if there is one."""
    with _loading(f"the model {name!r}"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokenizer.clean_up_tokenization_spaces = False  # it would turn "cat .env" into "cat.env"
        tokenizer.chat_template = tokenizer.chat_template or _PLAIN_TEMPLATE
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        return tokenizer, model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def with_adapter(model: Any, adapter: Path) -> Any:
    """The model with the adapter merged into its weights, so that it costs nothing to run."""
    import peft

    with _loading(f"the adapter {adapter}"):
        merged = peft.PeftModel.from_pretrained(model, adapter).merge_and_unload()
    # peft freezes the weights, and torch then copies the output layer for each row of a batch.
    return merged.requires_grad_()


def load_encoder(name: str) -> tuple[Any, Any]:
    with _loading(f"the model {name!r}"):
        return (
            transformers.AutoTokenizer.from_pretrained(name),
            transformers.AutoModel.from_pretrained(name),
        )


def context_length(model: Any) -> float:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or float("inf")


def caches_every_token(model: Any) -> bool:
    """Whether prefixes can be reused, which sliding windows and recurrent layers rule out."""
    layers = transformers.DynamicCache(config=model.config).layers
    return bool(layers) and all(type(layer) is DynamicLayer for layer in layers)
