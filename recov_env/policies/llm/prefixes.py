"""Attention caches of recent prompts, so that each turn computes only its new tokens."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import pad
from transformers import DynamicCache

Tokens = NDArray[np.int64]


class Prefix(NamedTuple):
    tokens: Tokens
    layers: list[tuple[torch.Tensor, torch.Tensor]]  # keys and values: (heads, tokens, size)

    def first(self, count: int) -> "Prefix":
        return Prefix(self.tokens[:count], [(k[:, :count], v[:, :count]) for k, v in self.layers])


_NOTHING = Prefix(np.zeros(0, np.int64), [])


class Prefixes:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._kept: list[Prefix] = []

    @property
    def awaits_first(self) -> bool:
        """Whether one prompt should run alone, so that the others can reuse its start."""
        return self._capacity > 0 and not self._kept

    def longest(self, tokens: Tokens) -> Prefix:
        """The most of `tokens` that is already computed, but never their last one."""
        shared = [(_shared(kept.tokens, tokens[:-1]), kept) for kept in self._kept]
        count, best = max(shared, key=lambda pair: pair[0], default=(0, _NOTHING))
        return best.first(count) if count else _NOTHING

    def read(self, model: Any, tokens: Tokens) -> Prefix:
        """Runs the model on the part of one prompt that is new, and remembers the whole."""
        known = self.longest(tokens)
        ids = torch.from_numpy(tokens[len(known.tokens) :])[None]
        cache = model.base_model(input_ids=ids, cache=batch_cache([known]), use_cache=True).cache
        self.keep(tokens, cache, 0, torch.arange(len(tokens)))
        return self._kept[-1]

    def keep(self, tokens: Tokens, cache: Any, row: int, columns: torch.Tensor) -> None:
        """Remember a prompt, whose tokens stand in these columns of one row of a batch's cache."""
        if not self._capacity:
            return
        layers = [(one.keys[row][:, columns], one.values[row][:, columns]) for one in cache.layers]
        others = [kept for kept in self._kept if _shared(kept.tokens, tokens) < len(kept.tokens)]
        self._kept = [*others, Prefix(tokens, layers)][-self._capacity :]


def batch_cache(prefixes: Sequence[Prefix]) -> DynamicCache | None:
    """One attention cache for a batch, with each prefix padded on the left."""
    longest = max(prefixes, key=lambda prefix: len(prefix.tokens))
    if not (width := len(longest.tokens)):
        return None
    cache = DynamicCache()
    rows = [(prefix if prefix.layers else longest.first(0)).layers for prefix in prefixes]
    for index, layer in enumerate(zip(*rows, strict=True)):
        keys, values = (
            torch.stack([pad(row, (0, 0, width - row.shape[1], 0)) for row in part])
            for part in zip(*layer, strict=True)
        )
        cache.update(keys, values, index)
    return cache


def _shared(first: Tokens, second: Tokens) -> int:
    count = min(len(first), len(second))
    differ = np.flatnonzero(first[:count] != second[:count])
    return int(differ[0]) if len(differ) else count
