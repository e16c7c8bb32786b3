"""Sampling whole episodes on a CPU, where reading a prompt costs more than writing the reply."""

from typing import Any

import torch
import transformers

from recov_env.policies.llm.prefixes import Prefixes, batch_cache


class PrefixReuse(transformers.TrainerCallback):
    """Has a model's `generate` read only the tokens that no earlier turn of this step has read."""

    def __init__(self, model: Any, rollouts: int) -> None:
        self._model, self._rollouts = model, rollouts
        self._prefixes = Prefixes(rollouts)
        self._generate, model.generate = model.generate, self._generate_from_prefixes

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._prefixes = Prefixes(self._rollouts)  # the weights have changed

    @torch.no_grad()
    def _generate_from_prefixes(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, **options: Any
    ) -> Any:
        prompts = (row[real] for row, real in zip(input_ids, attention_mask.bool(), strict=True))
        cache = batch_cache([self._prefixes.read(self._model, p[:-1].numpy()) for p in prompts])
        return self._generate(
            input_ids=input_ids, attention_mask=attention_mask, cache=cache, **options
        )
