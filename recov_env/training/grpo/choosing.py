"""Replies that are confined to the actions' names. Each is one token, the first of its name."""

import inspect
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from recov_env.policies.llm import pretrained, templates
from recov_env.policies.llm.backend import Request
from recov_env.policies.llm.decision import CHOICES

PromptIds = tuple[int, ...]

_PACKED_PROMPTS = 16  # in one pass, whose attention grows as the square of their tokens


def choose(
    prompts: Sequence[Any], trainer: Any, kept: dict[PromptIds, torch.Tensor] | None = None
) -> dict[str, Any]:
    """Samples an action for each prompt, as TRL's `rollout_func`. A group repeats its prompt.

    `kept` gets the actions' log-probabilities after each prompt, ready for a backward pass.
    """
    if trainer.args.mask_truncated_completions:
        raise ValueError("mask_truncated_completions would mask every confined reply; turn it off")
    tokenizer, model = trainer.processing_class, trainer.accelerator.unwrap_model(trainer.model)
    names = names_by_token(tokenizer)
    rows: list[PromptIds] = []
    for _, (first, *others) in itertools.groupby(prompts, json.dumps):
        text = templates.render(tokenizer, Request(first))
        rows += [tuple(templates.encode(tokenizer, text))] * (1 + len(others))
    if (longest := max(map(len, rows))) >= (context := pretrained.context_length(model)):
        raise ValueError(f"a prompt has {longest:,} tokens, and the model takes {context:,}")
    with torch.set_grad_enabled(kept is not None):
        log_probs = action_log_probs(model, rows, list(names), trainer.args.temperature)
        if kept is not None:
            kept.update(zip(rows, log_probs, strict=True))
    chances = log_probs.detach().exp()
    if not chances.isfinite().all():
        raise ValueError("training diverged; lower the learning_rate")
    tokens = np.take(list(names), torch.multinomial(chances, 1)[:, 0].tolist()).tolist()
    return {
        "prompt_ids": [list(row) for row in rows],
        "completion_ids": [[token] for token in tokens],
        "logprobs": None,
        "choice": [names[token] for token in tokens],
    }


def names_by_token(tokenizer: Any) -> dict[int, str]:
    if not (names := templates.first_tokens(tokenizer, CHOICES)):
        raise ValueError(
            f"two actions' names begin with the same token of {tokenizer.name_or_path!r}, so its "
            "replies cannot be confined to them; set confined to false"
        )
    return names


def action_log_probs(
    model: Any, prompts: Sequence[PromptIds], allowed: list[int], temperature: float
) -> torch.Tensor:
    """Each allowed token's log-probability, (prompts, allowed). Repeats are computed once."""
    distinct = {prompt: place for place, prompt in enumerate(dict.fromkeys(prompts))}
    rows, size = list(distinct), _PACKED_PROMPTS if _can_pack(model) else 1
    parts = [_next_logits(model, rows[n : n + size]) for n in range(0, len(rows), size)]
    log_probs = (torch.cat(parts)[:, allowed].float() / temperature).log_softmax(dim=1)
    return log_probs[[distinct[prompt] for prompt in prompts]]


def _can_pack(model: Any) -> bool:
    """Whether the model takes any attention mask and any positions, and sees through them alone."""
    plain = model.get_base_model() if hasattr(model, "get_base_model") else model
    takes = inspect.signature(plain.forward).parameters
    return (
        {"position_ids", "logits_to_keep"} <= takes.keys()
        and plain.config._attn_implementation == "sdpa"
        and not getattr(plain.config, "alibi", False)
        and pretrained.caches_every_token(plain)
    )


def _next_logits(model: Any, prompts: Sequence[PromptIds]) -> torch.Tensor:
    """The logits after each prompt. They go in as one tree of tokens, a shared start once."""
    if len(prompts) == 1:
        ids = torch.tensor(prompts, device=model.device)
        alone: torch.Tensor = model(input_ids=ids, use_cache=False).logits[:, -1]
        return alone
    nodes: dict[tuple[int, int], int] = {}  # each one's place, by its parent's and its own token
    ends = []
    for prompt in prompts:
        place = -1
        for token in prompt:
            place = nodes.setdefault((place, token), len(nodes))
        ends.append(place)
    sees = np.eye(len(nodes), dtype=bool)
    for (parent, _), place in nodes.items():
        if parent >= 0:
            sees[place] |= sees[parent]
    mask = torch.from_numpy(sees).to(model.device)
    logits: torch.Tensor = model(
        input_ids=torch.tensor([[token for _, token in nodes]], device=model.device),
        attention_mask=mask[None, None],
        position_ids=mask.sum(dim=1)[None] - 1,
        logits_to_keep=torch.tensor(ends, device=model.device),
        use_cache=False,
    ).logits[0]
    return logits
