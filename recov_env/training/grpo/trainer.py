"""TRL's trainer, set up from a recipe."""

import functools
import warnings
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import torch
import transformers
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from recov_env.policies.llm import pretrained, templates
from recov_env.policies.llm.prefixes import Prefixes, batch_cache
from recov_env.training import adapters
from recov_env.training.grpo import choosing
from recov_env.training.grpo.call_parser import add_call_parser
from recov_env.training.recipes import GrpoRecipe

_WARM_UP = 0.05  # of the steps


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


class _Trainer(GRPOTrainer):
    def create_model_card(self, *_: Any, **__: Any) -> None:
        """Writes no card. TRL would at each checkpoint, and an offline W&B run warns each time."""


class _ChoiceTrainer(_Trainer):
    """A trainer for one-token replies, which reuses the pass that sampled them.

    A group's advantages sum to 0, so the policy gradient is the same as TRL's own. The entropy
    differs: it is that of the actions, and not of the vocabulary.
    """

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._kept: dict[choosing.PromptIds, torch.Tensor] = {}
        named["rollout_func"] = functools.partial(choosing.choose, kept=self._kept)
        super().__init__(*arguments, **named)

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        allowed = list(choosing.names_by_token(self.processing_class))
        rows = input_ids.where(attention_mask.bool(), -1).tolist()
        prompts = [tuple(token for token in row[:-1] if token >= 0) for row in rows]
        log_probs = torch.stack([self._kept[prompt] for prompt in prompts])
        self._kept.clear()
        chosen = torch.tensor([[allowed.index(row[-1])] for row in rows], device=log_probs.device)
        entropies = -(log_probs.exp() * log_probs).sum(dim=1, keepdim=True)
        return log_probs.gather(1, chosen), entropies, None


def load(recipe: GrpoRecipe) -> tuple[Any, Any]:
    """The tokenizer and the model, if they suit the recipe."""
    tokenizer, model = pretrained.load_causal(recipe.model, recipe.dtype, "cpu")
    if recipe.tools:
        add_call_parser(tokenizer)
    if recipe.mode == "native":
        templates.require_tools(tokenizer, recipe.model)
    if recipe.is_choice:
        choosing.names_by_token(tokenizer)
    return tokenizer, model


def trainer_for(
    recipe: GrpoRecipe,
    loaded: tuple[Any, Any],
    task: dict[str, Any],
    folder: Path,
    seed: int,
    cpu: bool,
) -> Any:
    """The trainer for `task`, a dataset and a reward. It moves the model to a GPU if any."""
    tokenizer, model = loaded
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # or TRL reports on its use
    # All choices are in one pass, as _ChoiceTrainer needs. Episodes are long, and take one each.
    passes = 1 if recipe.is_choice else recipe.batch_size
    passes *= 1 if recipe.mode == "decision" else recipe.group_size
    config = GRPOConfig(
        output_dir=str(folder),
        seed=seed,
        use_cpu=cpu,
        max_steps=recipe.steps,
        num_generations=recipe.group_size,
        per_device_train_batch_size=recipe.batch_size * recipe.group_size // passes,
        gradient_accumulation_steps=passes,
        max_completion_length=1 if recipe.is_choice else recipe.max_tokens,
        max_tool_calling_iterations=recipe.max_replies - 1,  # the last reply awaits no answer
        learning_rate=recipe.learning_rate,
        warmup_steps=int(_WARM_UP * recipe.steps),
        entropy_coef=recipe.bonus,
        router_aux_loss_coef=0.0,  # the routers are frozen
        bf16=False,  # no mixed precision, which a CPU may lack: the recipe's dtype decides
        activation_checkpointing=recipe.mode != "decision",
        pad_to_multiple_of=None,
        disable_dropout=True,
        dataloader_pin_memory=False,
        save_steps=recipe.checkpoint_steps,
        save_total_limit=2,  # the newest may be one that the run's records do not have yet
        logging_steps=1,
        report_to="none",
        disable_tqdm=True,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You are using '.*experimental")
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it for GPT-2 itself
        trainer: Any = (_ChoiceTrainer if recipe.is_choice else _Trainer)(
            model,
            args=config,
            processing_class=tokenizer,
            peft_config=adapters.lora_config(recipe),
            **task,
        )
    trainer.remove_callback(transformers.PrinterCallback)
    is_on_cpu = model.device.type == "cpu"
    if recipe.mode != "decision" and is_on_cpu and pretrained.caches_every_token(model):
        trainer.add_callback(PrefixReuse(model, rollouts=passes))
    return trainer
