"""An attention cache that grows in place, where the library's copies itself for each new token."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from recov_env.policies.llm.prefixes import Prefix


class _GrowingLayer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Its keys and values are views of the filled part of one buffer."""

    def __init__(self, rows: Sequence[Sequence[torch.Tensor]], width: int, room: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._buffers = [_left_padded(parts, width, room) for parts in zip(*rows, strict=True)]
        self.lazy_initialization(*self._buffers)
        self._fill_to(width)

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start, count = self.get_seq_length(), key_states.shape[2]
        for buffer, new in zip(self._buffers, (key_states, value_states), strict=True):
            buffer.narrow(2, start, count).copy_(new)
        return self._fill_to(start + count)

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        self._buffers = [buffer[indices] for buffer in self._buffers]
        self._fill_to(self.get_seq_length())

    def _fill_to(self, length: int) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys, self.values = (buffer[:, :, :length] for buffer in self._buffers)
        return self.keys, self.values


def growing_cache(prefixes: Sequence[Prefix], room: int) -> DynamicCache | None:
    """One cache for a batch, with each prefix padded on the left, and `room` tokens to spare."""
    longest = max(prefixes, key=lambda prefix: len(prefix.tokens))
    if not (width := len(longest.tokens)):
        return None
    rows = [(prefix if prefix.layers else longest.first(0)).layers for prefix in prefixes]
    cache = DynamicCache()
    cache.layers = [_GrowingLayer(layer, width, room) for layer in zip(*rows, strict=True)]
    return cache


def _left_padded(rows: Sequence[torch.Tensor], width: int, room: int) -> torch.Tensor:
    heads, _, size = rows[0].shape
    buffer = rows[0].new_zeros(len(rows), heads, width + room, size)
    for place, row in zip(buffer, rows, strict=True):
        place[:, width - row.shape[1] : width] = row
    return buffer
