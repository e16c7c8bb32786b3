"""A Hugging Face model in this process, answering requests in batches."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import torch

from recov_env.policies.llm import pretrained, templates
from recov_env.policies.llm.backend import NoReplyError, Reply, Request
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.decoding import PADDING, Decoding, Picker
from recov_env.policies.llm.prefixes import Prefix, Prefixes, Tokens, batch_cache

_BATCH_TOKENS = 4096  # new prompt tokens in a batch, with padding
_TYPICAL_REPLY = 24  # tokens
_LONG_PROMPT = 512  # new tokens
_MOST_REMEMBERED = 4096  # replies
_THINK = "<think>"

_Kind = tuple[tuple[str, ...], int | None]
_Key = tuple[bytes, _Kind]


class _Job(NamedTuple):
    request: Request
    tokens: Tokens
    future: Future[Reply]
    opens_thought: bool  # its template has, so the reply will not

    @property
    def kind(self) -> _Kind:
        """The jobs of a batch are of one kind."""
        return self.request.choices, self.request.max_tokens

    @property
    def key(self) -> _Key:
        return self.tokens.tobytes(), self.kind


class LocalBackend:
    def __init__(self, config: LlmConfig) -> None:
        self._config = config
        self._waiting: list[_Job] = []
        self._tokenizer, self._model = pretrained.load_causal(
            config.model, config.dtype, config.device
        )
        if config.adapter:
            self._model = pretrained.with_adapter(self._model, config.adapter)
        if config.mode == "native":
            templates.require_tools(self._tokenizer, config.model)
        self._context = pretrained.context_length(self._model)
        self._pad = self._tokenizer.pad_token_id or self._tokenizer.eos_token_id or 0
        self._greedy_replies: dict[_Key, Reply] = {}
        reusable = pretrained.caches_every_token(self._model)
        self._prefixes = Prefixes(2 * config.concurrency if reusable else 0)
        self._reads_long_prompts_alone = reusable and self._model.device.type == "cpu"

    def submit(self, request: Request) -> Future[Reply]:
        future: Future[Reply] = Future()
        prompt = templates.render(self._tokenizer, request, arguments=dict(self._config.template))
        tokens = np.array(templates.encode(self._tokenizer, prompt))
        if len(tokens) >= self._context:
            detail = f"{len(tokens)} tokens, and the model takes {self._context}"
            future.set_exception(NoReplyError("context_overflow", detail, passing=False))
        else:
            self._waiting.append(_Job(request, tokens, future, prompt.rstrip().endswith(_THINK)))
        return future

    def flush(self) -> None:
        """An answer may bring on a further request, which is answered here too."""
        while self._waiting:
            if known := [job for job in self._waiting if job.key in self._greedy_replies]:
                self._answer(known, [self._greedy_replies[job.key] for job in known])
                continue
            choices, _ = kind = self._waiting[0].kind
            jobs = [job for job in self._waiting if job.kind == kind]
            if not self._config.temperature:
                jobs = list({job.key: job for job in jobs}.values())
            if self._reads_long_prompts_alone:
                for job in jobs:
                    self._read_if_long(job.tokens[:-1])
            # Looked up anew for each batch, since the one before may have computed a shared start.
            pairs = sorted(((j, self._prefixes.longest(j.tokens)) for j in jobs), key=_new_tokens)
            size = self._batch_size([_new_tokens(pair) for pair in pairs], bool(choices))
            batch, prefixes = zip(*pairs[:size], strict=True)
            self._answer(batch, self._generate(batch, prefixes))

    @torch.inference_mode()
    def _read_if_long(self, tokens: Tokens) -> None:
        """Alone it needs no padding and no mask, and its reply can then join a wide batch."""
        if len(tokens) - len(self._prefixes.longest(tokens).tokens) > _LONG_PROMPT:
            self._prefixes.read(self._model, tokens)

    def _answer(self, jobs: Sequence[_Job], replies: Sequence[Reply]) -> None:
        futures = {job.future for job in jobs}
        self._waiting = [job for job in self._waiting if job.future not in futures]
        if len(self._greedy_replies) > _MOST_REMEMBERED:
            self._greedy_replies.clear()
        for job, reply in zip(jobs, replies, strict=True):
            if not self._config.temperature:
                self._greedy_replies[job.key] = reply
            job.future.set_result(reply)

    def _batch_size(self, lengths: list[int], is_choice: bool) -> int:
        """How many of the shortest to run together: until padding costs more than another batch."""
        if self._prefixes.awaits_first:
            return 1
        passes = 1 if is_choice else _TYPICAL_REPLY
        tokens_per_pass = 48 if self._model.device.type == "cpu" else 1024  # its fixed cost
        for size, length in enumerate(lengths[1:], 1):
            padding = size * length - sum(lengths[:size])
            if padding > passes * tokens_per_pass or (size + 1) * length > _BATCH_TOKENS:
                return size
        return len(lengths)

    def close(self) -> None:
        self._prefixes = Prefixes(0)

    @torch.inference_mode()
    def _generate(self, jobs: Sequence[_Job], prefixes: Sequence[Prefix]) -> list[Reply]:
        """Each row is padding, its known prefix, more padding, and its new tokens."""
        known = _left_padded([prefix.tokens for prefix in prefixes])
        new = _left_padded([j.tokens[len(p.tokens) :] for j, p in zip(jobs, prefixes, strict=True)])
        ids = torch.cat([known, new], dim=1).to(self._model.device)
        choices = templates.first_tokens(self._tokenizer, jobs[0].request.choices)
        room = self._context - max(len(job.tokens) for job in jobs)
        limit = int(min(jobs[0].request.max_tokens or self._config.max_tokens, room))
        picker = Picker([job.request.seed for job in jobs], list(choices), self._config.temperature)
        most = 1 if choices else limit
        decoding = Decoding(self._model, self._pad, ids, batch_cache(prefixes), picker, most)
        for row, job in enumerate(jobs):
            columns = (ids[row] != PADDING).nonzero()[:, 0]
            self._prefixes.keep(job.tokens, decoding.cache, row, columns)
        replies = []
        for job, said in zip(jobs, decoding.replies(), strict=True):
            text = choices[said[0]] if choices else self._tokenizer.decode(said)
            is_cut = not choices and len(said) == limit
            opening = _THINK if is_cut and job.opens_thought else ""
            replies.append(Reply(opening + text, (len(job.tokens), len(said)), is_cut))
        return replies


def _new_tokens(pair: tuple[_Job, Prefix]) -> int:
    return len(pair[0].tokens) - len(pair[1].tokens)


def _left_padded(rows: Sequence[Tokens]) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor(
        np.array([np.pad(r, (width - len(r), 0), constant_values=PADDING) for r in rows])
    )
