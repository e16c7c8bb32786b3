"""A Hugging Face model in this process, answering requests in batches."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
import torch

from recov_env.policies.llm import pretrained, templates
from recov_env.policies.llm.backend import NoReplyError, Reply, Request
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.prefixes import Prefix, Prefixes, Tokens, batch_cache

_PADDING = -1
_ROUND = 8  # tokens generated between looks at which replies have ended

_BATCH_TOKENS = 4096  # new prompt tokens in a batch, with padding
_TYPICAL_REPLY = 24  # tokens
_LONG_PROMPT = 512  # new tokens
_MOST_REMEMBERED = 4096  # replies
_THINK = "<think>"

_Kind = tuple[tuple[str, ...], int | None]
_Key = tuple[bytes, _Kind]


class Picker:
    """Confines the next token to `allowed`, and samples by each request's own seed."""

    def __init__(self, seeds: Sequence[int | None], allowed: list[int], temperature: float) -> None:
        self._generators = [np.random.default_rng(seed) for seed in seeds]
        self._allowed, self._temperature = allowed, temperature

    def keep(self, rows: Sequence[int]) -> None:
        self._generators = [self._generators[row] for row in rows]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._temperature:  # the largest score after Gumbel noise is a sample
            noise = np.array([each.gumbel(size=scores.shape[1]) for each in self._generators])
            scores = scores / self._temperature + torch.from_numpy(noise).float().to(scores.device)
        if not self._allowed:
            return scores
        confined = torch.full_like(scores, -torch.inf)
        confined[:, self._allowed] = scores[:, self._allowed]
        return confined


class Decoding:
    """A batch under way. Rows leave it as they end, so one long reply costs the others nothing."""

    def __init__(
        self, model: Any, pad: int, prompts: torch.Tensor, known: Any, picker: Picker, limit: int
    ) -> None:
        """Runs the first round, after which `cache` holds every row's prompt."""
        self._model, self._pad, self._picker, self._limit = model, pad, picker, limit
        self._ids, self._start, self.cache = prompts, prompts.shape[1], known
        self._round = _ROUND if pretrained.caches_every_token(model) else limit
        self._generate()

    def replies(self) -> list[list[int]]:
        """Each row's tokens, without the one that ends it."""
        rows = list(range(len(self._ids)))
        said: list[list[int]] = [[] for _ in rows]
        while True:
            for row, tokens in zip(rows, self._ids[:, self._start :].tolist(), strict=True):
                said[row] = self._until_the_end(tokens)
            going = [n for n, row in enumerate(rows) if len(said[row]) == self._count < self._limit]
            if not going:
                return said
            if len(going) < len(rows):
                self.cache.batch_select_indices(torch.tensor(going, device=self._ids.device))
                self._picker.keep(going)
                self._ids, rows = self._ids[going], [rows[n] for n in going]
            self._generate()

    @property
    def _count(self) -> int:
        return self._ids.shape[1] - self._start

    def _generate(self) -> None:
        real = self._ids != _PADDING
        output = self._model.generate(
            self._ids.where(real, self._pad),
            attention_mask=real.long(),
            cache=self.cache,
            max_new_tokens=min(self._round, self._limit - self._count),
            do_sample=False,
            pad_token_id=self._pad,
            logits_processor=[self._picker],
            return_dict_in_generate=True,
        )
        self.cache = output.cache
        self._ids = torch.cat([self._ids, output.sequences[:, self._ids.shape[1] :]], dim=1)

    def _until_the_end(self, tokens: list[int]) -> list[int]:
        ends = {self._pad, *np.ravel([self._model.generation_config.eos_token_id]).tolist()}
        return tokens[: next((n for n, token in enumerate(tokens) if token in ends), len(tokens))]


class _Job(NamedTuple):
    request: Request
    tokens: Tokens
    future: Future[Reply]
    opens_thought: bool  # its template has, so the reply will not

    @property
    def kind(self) -> _Kind:
        """What the jobs of one batch must share: their choices and their limit on tokens."""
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
        """Answers the waiting requests, and any further ones that those answers bring on."""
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
        """Caches a long prompt alone, with no padding, so that its reply can join a wide batch."""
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
        # Each row is padding, its known prefix, more padding, and its new tokens.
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
            columns = (ids[row] != _PADDING).nonzero()[:, 0]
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
        np.array([np.pad(r, (width - len(r), 0), constant_values=_PADDING) for r in rows])
    )
