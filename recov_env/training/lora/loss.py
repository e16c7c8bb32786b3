"""L = L_SFT + λ·L_rec + μ·L_regret, and its gradient over a batch.

L_SFT is the mean negative log-likelihood of the batch's assistant tokens, and L_rec that of the
ones in Recovery: turns. L_regret is the mean regret that the model's own choice would have.
"""

import inspect
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from recov_env.policies.llm.prefixes import Prefix
from recov_env.policies.llm.pretrained import caches_every_token
from recov_env.training.lora.examples import Example, Mark

_GROUP_TOKENS = 1024  # in one forward pass, with padding, unless one example is longer
_PADDING = {"cpu": 48}  # tokens of it that are worth saving a pass


class Losses(NamedTuple):
    loss: float
    sft: float
    rec: float
    regret: float


def loss_terms(
    logits: torch.Tensor, targets: torch.Tensor, marks: torch.Tensor, counts: Counter[Mark]
) -> torch.Tensor:
    """These tokens' parts of L_SFT and of L_rec, where `counts` is over the whole batch."""
    taught = marks != Mark.CONTEXT
    surprise = cross_entropy(logits[taught].float(), targets[taught], reduction="none")
    sft = surprise.sum() / (counts[Mark.ASSISTANT] + counts[Mark.RECOVERY])
    rec = surprise[marks[taught] == Mark.RECOVERY].sum() / max(1, counts[Mark.RECOVERY])
    return torch.stack([sft, rec])


def expected_regret(
    logits: torch.Tensor, marks: torch.Tensor, group: Sequence[Example]
) -> torch.Tensor:
    """The examples' summed regret, if each action were drawn by the chance of its first token."""
    total = logits.new_zeros((), dtype=torch.float32)
    for row, own_marks, example in zip(logits, marks, group, strict=True):
        if example.regrets:
            tokens, regrets = zip(*example.regrets, strict=True)
            chances = row[own_marks.nonzero()[0, 0], list(tokens)].float().softmax(0)
            total = total + chances @ chances.new_tensor(regrets)
    return total


def backward(
    model: Any,
    batch: Sequence[Example],
    recovery_weight: float,
    regret_weight: float = 0,
    prompt_gradient: bool = True,
) -> Losses:
    """Add the batch's gradient to the model's.

    The start that all examples share, often most of their tokens, goes through the model once.
    Without `prompt_gradient`, so does that of each set of like examples, and it is a constant.
    """
    counts = Counter(mark for example in batch for mark in example.marks)
    total, weights = torch.zeros(3), torch.tensor([1.0, recovery_weight, regret_weight])
    for part in [batch] if prompt_gradient else _alike(batch):
        with _shared_start(model, part, prompt_gradient) as prefix:
            shared = len(prefix.tokens)
            rests = [Example(e.tokens[shared:], e.marks[shared:], e.regrets) for e in part]
            for group in _groups(rests, _PADDING.get(model.device.type, _GROUP_TOKENS)):
                logits, targets, marks = _predictions(model, prefix, group)
                regret = expected_regret(logits, marks, group) / len(batch)
                terms = torch.cat([loss_terms(logits, targets, marks, counts), regret[None]]).cpu()
                torch.autograd.backward(terms @ weights)
                total += terms.detach()
    return Losses(float(total @ weights), *total.tolist())


def _alike(batch: Sequence[Example]) -> Iterator[list[Example]]:
    """Sets whose examples share most of their prompts, as those with the same tools do."""
    part: list[Example] = []
    for example in sorted(batch):
        if part and 2 * _shared_length([*part, example]) < _shared_length([example]):
            yield part
            part = []
        part.append(example)
    yield part


@contextmanager
def _shared_start(model: Any, batch: Sequence[Example], has_gradient: bool) -> Iterator[Prefix]:
    """The batch's shared start as a prefix, whose gradient is passed back once, at the end."""
    shared = _shared_length(batch) if caches_every_token(model) else 0
    with torch.set_grad_enabled(has_gradient):
        computed = _keys_and_values(model, batch[0].tokens[:shared])
    # Cut from the graph, so that each group frees its own.
    leaves = [part.detach().requires_grad_(has_gradient) for part in computed]
    yield Prefix(np.zeros(shared, np.int64), list(zip(leaves[::2], leaves[1::2], strict=True)))
    if computed and has_gradient:
        torch.autograd.backward(computed, [leaf.grad for leaf in leaves])


def _shared_length(batch: Sequence[Example]) -> int:
    """How many tokens all begin with, short of the one that predicts the first taught token."""
    first_taught = min(int(np.flatnonzero(example.marks)[0]) for example in batch)
    most = max(0, first_taught - 1)
    return next((n for n in range(most) if len({each.tokens[n] for each in batch}) > 1), most)


def _keys_and_values(model: Any, tokens: Sequence[int]) -> list[torch.Tensor]:
    if not tokens:
        return []
    ids = torch.tensor([tokens], device=model.device)
    cache = model(input_ids=ids, use_cache=True, **_keeping(model, 1)).cache
    return [part[0] for layer in cache.layers for part in (layer.keys, layer.values)]


def _groups(examples: Sequence[Example], most_padding: int) -> Iterator[list[Example]]:
    group: list[Example] = []
    for example in sorted(examples, key=lambda each: len(each.tokens)):
        length = len(example.tokens)
        padding = sum(length - len(each.tokens) for each in group)
        if group and (padding > most_padding or (len(group) + 1) * length > _GROUP_TOKENS):
            yield group
            group = []
        group.append(example)
    yield group


def _predictions(
    model: Any, prefix: Prefix, group: Sequence[Example]
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Logits, with the tokens that they predict and their marks. Right padding needs no mask."""
    tokens, marks = (
        pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(model.device)
        for rows in ([each.tokens for each in group], [each.marks for each in group])
    )
    columns = marks[:, 1:].any(dim=0).nonzero()[:, 0]
    keeping = _keeping(model, columns)
    reuse = {"cache": _repeated(prefix, len(group))} if prefix.layers else {"use_cache": False}
    logits = model(input_ids=tokens[:, :-1], **reuse, **keeping).logits
    return logits if keeping else logits[:, columns], tokens[:, columns + 1], marks[:, columns + 1]


def _repeated(prefix: Prefix, rows: int) -> DynamicCache:
    cache = DynamicCache()
    for index, (keys, values) in enumerate(prefix.layers):
        cache.update(keys.expand(rows, -1, -1, -1), values.expand(rows, -1, -1, -1), index)
    return cache


def _keeping(model: Any, columns: torch.Tensor | int) -> dict[str, Any]:
    """The argument that computes only these columns' logits, if the model takes it."""
    can = "logits_to_keep" in inspect.signature(model.forward).parameters
    return {"logits_to_keep": columns} if can else {}
