"""A LoRA fine-tune that is stored as it goes, and resumes from its latest checkpoint."""

import itertools
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import peft
import torch

from recov_env._util import tracking
from recov_env._util.errors import whole_number
from recov_env._util.files import file_digest, replacing
from recov_env.evaluation.run_store import LOSSES, Run, open_run
from recov_env.policies.llm import pretrained, templates
from recov_env.training import adapters
from recov_env.training.lora import loss
from recov_env.training.lora.examples import (
    Example,
    Trajectory,
    balanced,
    examples_of,
    read_trajectories,
)
from recov_env.training.recipes import LoraRecipe

_Progress = Callable[[int, float], object]  # steps done, and the latest loss

_FILES = ("adapter", "policy.yaml", "retrieval.yaml", "checkpoints")
_WARM_UP = 0.05  # of the steps
_REPLY_TOKENS = {"decision": 32, "prompted": 128, "native": 128}


def fine_tune(
    data: Path,
    recipe: LoraRecipe,
    out: Path,
    seed: int = 0,
    device: str | None = None,
    wandb: bool = False,
    progress: _Progress = lambda *_: None,
    start: Path | None = None,
) -> dict[str, Any]:
    """Writes the adapter and its two policy files in `out`, and gives a summary.

    `start` is the folder of an earlier fine-tune, whose adapter this one carries on from.
    """
    seed = whole_number("seed", seed, 0, 2**31 - 1)
    trajectories = read_trajectories(data, recipe.steps * recipe.batch_size, seed)
    mode = trajectories[0].mode
    tokenizer, model = pretrained.load_causal(recipe.model, recipe.dtype, device)
    if mode == "native":
        templates.require_tools(tokenizer, recipe.model)
    examples, too_long = _examples(trajectories, tokenizer, model, recipe)
    shown = balanced(examples) if recipe.balanced else examples
    torch.manual_seed(seed)
    learner = _Learner(model, recipe, seed)
    # Runs that were stored without these fields must still resume.
    unused = set() if any(each.regrets for each in examples) else {"regret_weight"}
    unused |= {"prompt_gradient"} if recipe.prompt_gradient else set()
    unused |= set() if recipe.balanced else {"balanced"}
    described = {"recipe": recipe.model_dump(exclude={"retrieval", *unused}), "seed": seed}
    described["data_sha256"] = file_digest(data)
    if start:
        described["start_sha256"] = adapters.digest_if_fitting(start / "adapter", recipe)
        adapters.load_into(learner.adapted, start / "adapter")
    with open_run(out, "paladin train", described, _FILES) as run:
        tracked = tracking.wandb_run(True, "paladin", described, out) if wandb else nullcontext()
        with tracked as tracker:
            if tracker:
                tracker.define_metric("*", step_metric="step")
            batches = _batches if recipe.prompt_gradient else _batches_of_alike
            for point in learner.learn(batches(shown, recipe.batch_size, seed), run):
                if tracker:
                    tracker.log(point)
                progress(point["step"], point["loss"])
        learner.adapted.save_pretrained(str(out / "adapter"), save_embedding_layers=False)
        _write_policies(out, recipe, trajectories[0])
        summary = {"policy": str(out / "policy.yaml"), "mode": mode, "examples": len(examples)}
        summary |= {"too_long": too_long, **point}
        run.finish(summary)
    return summary


def _examples(
    trajectories: Sequence[Trajectory], tokenizer: Any, model: Any, recipe: LoraRecipe
) -> tuple[list[Example], int]:
    """As many distinct examples as the run can use, and the number too long for the model."""
    found: dict[tuple[int, ...], Example] = {}
    too_long, context = 0, pretrained.context_length(model)
    for example in (each for one in trajectories for each in examples_of(one, tokenizer)):
        if len(example.tokens) > context:
            too_long += 1
        else:
            found.setdefault(example.tokens, example)
        if len(found) == recipe.steps * recipe.batch_size:
            break
    problem = f"{too_long:,} sequences are longer than the {context:g} tokens of {recipe.model}"
    if not found:
        raise ValueError(problem if too_long else "the data has no assistant message to learn from")
    if too_long:
        warnings.warn(f"{problem}, and are left out", stacklevel=1)
    return list(found.values()), too_long


def _batches(examples: Sequence[Example], size: int, seed: int) -> Iterator[list[Example]]:
    generator = random.Random(seed)
    endless = (one for _ in itertools.count() for one in generator.sample(examples, len(examples)))
    return (list(itertools.islice(endless, size)) for _ in itertools.count())


def _batches_of_alike(examples: Sequence[Example], size: int, seed: int) -> Iterator[list[Example]]:
    """Endless batches of examples with the same tools, whose list is then read once a batch."""
    generator, ordered = random.Random(seed), sorted(examples)
    batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    return (one for _ in itertools.count() for one in generator.sample(batches, len(batches)))


class _Learner:
    def __init__(self, model: Any, recipe: LoraRecipe, seed: int) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it for GPT-2 itself
            self.adapted = peft.get_peft_model(model, adapters.lora_config(recipe))
        self._model, self._recipe, self._seed = model.train(), recipe, seed
        self._weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), weight_decay=0)

    def learn(self, batches: Iterator[list[Example]], run: Run) -> Iterator[dict[str, Any]]:
        """Each step's losses, beginning with those that are already stored."""
        recipe, points = self._recipe, run.records(LOSSES)
        stored = len(points)
        if stored:
            self._load(_checkpoint(run, stored))
        yield from list(points.values())
        for step, batch in enumerate(itertools.islice(batches, stored, recipe.steps), stored + 1):
            points[step] = self._step(step, batch)
            if step % recipe.checkpoint_steps == 0 or step == recipe.steps:
                self._save(_checkpoint(run, step))  # first, so that the stored steps have one
                run.add(LOSSES, [(n, points[n]) for n in range(stored + 1, step + 1)])
                _checkpoint(run, stored).unlink(missing_ok=True)
                stored = step
            yield points[step]

    def _step(self, step: int, batch: Sequence[Example]) -> dict[str, Any]:
        recipe = self._recipe
        rising, falling = step / (_WARM_UP * recipe.steps), 1 - (step - 1) / recipe.steps
        rate = self._optimizer.param_groups[0]["lr"] = recipe.learning_rate * min(rising, falling)
        torch.manual_seed((self._seed << 32) + step)  # for dropout, the same after resuming
        weights = recipe.recovery_weight, recipe.regret_weight
        losses = loss.backward(self._model, batch, *weights, recipe.prompt_gradient)
        if not torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0).isfinite():
            raise ValueError(f"training diverged at step {step}; lower the learning_rate")
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {"step": step, **losses._asdict(), "learning_rate": rate}

    def _save(self, path: Path) -> None:
        state = {"weights": self._weights, "optimizer": self._optimizer.state_dict()}
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    def _load(self, path: Path) -> None:
        if not path.is_file():
            raise ValueError(f"cannot resume: {path} is missing; choose another folder")
        state = torch.load(path, map_location=self._model.device, weights_only=True)
        self._model.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])


def _checkpoint(run: Run, step: int) -> Path:
    return run.folder / "checkpoints" / f"{step:06}.pt"


def _write_policies(out: Path, recipe: LoraRecipe, taught: Trajectory) -> None:
    mode = taught.mode
    fields = {
        "adapter": "adapter",
        "mode": mode,
        "prompt": taught.wording,
        "agent": "paladin" if taught.diagnoses else "plain",
        "max_tokens": _REPLY_TOKENS[mode],
        "score_cut_replies": True,  # the turns that it was taught are shorter than that
        "concurrency": 32 if mode == "decision" else 8,
    }
    adapters.write_policy(out / "policy.yaml", recipe, fields)
    adapters.write_policy(out / "retrieval.yaml", recipe, fields | {"retrieval": recipe.retrieval})
