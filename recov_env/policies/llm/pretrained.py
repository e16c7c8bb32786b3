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
_FEW_ROWS = range(3, 129)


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
        tokenizer.chat_template = tokenizer.chat_template or _PLAIN_TEMPLATE
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        return tokenizer, model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def with_adapter(model: Any, adapter: Path) -> Any:
    """The adapter is merged into the weights, so that it costs nothing to run."""
    import peft

    with _loading(f"the adapter {adapter}"):
        merged = peft.PeftModel.from_pretrained(model, adapter).merge_and_unload()
    # peft freezes the weights, and torch then copies the output layer for each row of a batch.
    return merged.requires_grad_()


def speed_up_on_cpu(model: Any) -> None:
    """For inference. oneDNN multiplies a few rows up to twice as fast as torch's default does."""

    def for_onednn(_: object, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        return tuple(x.to_mkldnn() if x.shape[:-1].numel() in _FEW_ROWS else x for x in inputs)

    is_plain = (model.device.type, model.dtype) == ("cpu", torch.float32)
    onednn: Any = torch.backends.mkldnn
    for layer in model.modules() if is_plain and onednn.is_available() else ():
        if type(layer) is torch.nn.Linear:
            layer.register_forward_pre_hook(for_onednn)
            layer.register_forward_hook(lambda _, inputs, output: output.to_dense())


def load_encoder(name: str) -> tuple[Any, Any]:
    with _loading(f"the model {name!r}"):
        return (
            transformers.AutoTokenizer.from_pretrained(name),
            transformers.AutoModel.from_pretrained(name),
        )


def context_length(model: Any) -> float:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or float("inf")


def caches_every_token(model: Any) -> bool:
    """Sliding windows and recurrent layers do not, so their prefixes cannot be reused."""
    layers = transformers.DynamicCache(config=model.config).layers
    return bool(layers) and all(type(layer) is DynamicLayer for layer in layers)
