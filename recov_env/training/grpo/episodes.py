"""Whole episodes: the model makes real tool calls, and is paid once, for all of them."""

import copy
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from trl.models.utils import unwrap_model_for_generation

from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.chat.conversation import Conversation
from recov_env.policies.llm import pretrained, templates
from recov_env.policies.llm.requests import Mode, Prompting
from recov_env.training.grpo.decisions import FIRST_EPISODE, replayed, settled_regret

_STAND_IN = "(the model's reply)"


class Rollout:
    """One episode as one sequence. The model's tokens stay as they were sampled."""

    def __init__(
        self, conversation: Conversation, mode: Mode, tokenizer: Any, most: float, context: float
    ) -> None:
        self.conversation, self._mode, self._tokenizer = conversation, mode, tokenizer
        opening = templates.render(tokenizer, Prompting(mode).request(conversation))
        self.prompt = templates.encode(tokenizer, opening)
        if (length := len(self.prompt)) >= context:
            raise ValueError(f"a prompt has {length:,} tokens, and the model takes {context:,}")
        self.completion: list[int] = []
        self.is_own: list[int] = []  # 1 for the model's tokens, which alone are trained on
        self.room = int(min(most, context - length))  # 0 once it has ended or been cut off
        self._reply: list[int] = []

    def take(self, sampled: Sequence[int], ends: Collection[int]) -> None:
        """Adds tokens from the model, and acts on the reply once it is complete."""
        said = list(itertools.takewhile(lambda token: token not in ends, sampled))
        self._reply += said
        self._add(sampled[: len(said) + 1], is_own=True)
        if len(said) == len(sampled):
            return
        self.conversation.say(self._tokenizer.decode(self._reply))
        self._reply = []
        if self.conversation.ended or len(answer := self._answer()) >= self.room:
            self.room = 0
        else:
            self._add(answer, is_own=False)

    def _add(self, tokens: Sequence[int], is_own: bool) -> None:
        self.completion += tokens
        self.is_own += [int(is_own)] * len(tokens)
        self.room -= len(tokens)

    def _answer(self) -> list[int]:
        """All that the template puts between the reply and the next one.

        It is read off a short exchange, since a template may rewrite the past turns of a long one.
        """
        request = Prompting(self._mode).request(self.conversation)
        last = max(n for n, each in enumerate(request.messages) if each["role"] == "assistant")
        messages = [
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": _STAND_IN},
            *request.messages[last + 1 :],
        ]
        text = templates.render(self._tokenizer, request._replace(messages=messages))
        tokens = templates.encode(self._tokenizer, text.partition(_STAND_IN)[2])
        return tokens[1:] if tokens[:1] == self.completion[-1:] else tokens


class WholeEpisodes:
    """TRL's dataset, rollouts and reward, where each prompt is a whole episode."""

    def __init__(self, config: ChatConfig, seed: int, mode: Mode) -> None:
        self._config, self._seed, self._mode = config, seed, mode

    def rows(self, count: int) -> list[dict[str, Any]]:
        """A row for each episode, whose prompt is its name, as TRL tells a rollout nothing else."""
        return [{"prompt": f"episode {FIRST_EPISODE + n}"} for n in range(count)]

    def play(self, prompts: Sequence[str], trainer: Any) -> dict[str, Any]:
        """Plays the episodes, as TRL's `rollout_func`. A group shares its task and its faults."""
        if trainer.args.use_vllm:
            raise ValueError("whole episodes are played by the model itself; turn off use_vllm")
        if trainer.args.mask_truncated_completions:
            raise ValueError("mask_truncated_completions would hide what a cut costs; turn it off")
        tokenizer, most = trainer.processing_class, trainer.args.max_completion_length or torch.inf
        if self._mode == "native":
            templates.require_tools(tokenizer, tokenizer.name_or_path)
        with unwrap_model_for_generation(
            trainer.model_wrapped, trainer.accelerator, generation_kwargs=trainer.generation_kwargs
        ) as model:
            context = pretrained.context_length(model)
            begun = (replayed(self._config, self._seed, int(each.split()[1])) for each in prompts)
            rollouts = [Rollout(each, self._mode, tokenizer, most, context) for each in begun]
            while running := [each for each in rollouts if each.room]:
                sampled = _generate(model, running, trainer.generation_config)
                for rollout, tokens in zip(running, sampled, strict=True):
                    rollout.take(tokens, trainer.eos_token_ids)
        return {
            "prompt_ids": [each.prompt for each in rollouts],
            "completion_ids": [each.completion for each in rollouts],
            "env_mask": [each.is_own for each in rollouts],
            "logprobs": None,
            "cut_off": [not each.conversation.ended for each in rollouts],  # before it is settled
            "regret": [settled_regret(each.conversation) for each in rollouts],
        }

    def minus_regret(
        self, regret: Sequence[float], cut_off: Sequence[bool], log_metric: Any, **_: object
    ) -> list[float]:
        log_metric("cut_off", sum(cut_off) / len(cut_off))
        return [0.0 - each for each in regret]


def _generate(model: Any, rollouts: Sequence[Rollout], sampling: Any) -> list[list[int]]:
    """Samples as many tokens as all have room for. A longer reply goes on in the next round."""
    rows = [torch.tensor(each.prompt + each.completion) for each in rollouts]
    ids = pad_sequence(rows, True, -1, padding_side="left").to(model.device)
    sampling = copy.deepcopy(sampling)
    sampling.max_new_tokens = min(each.room for each in rollouts)
    output = model.generate(
        input_ids=ids.where(ids >= 0, sampling.pad_token_id),
        attention_mask=(ids >= 0).long(),
        generation_config=sampling,
    )
    sampled: list[list[int]] = output[:, ids.shape[1] :].tolist()
    return sampled
