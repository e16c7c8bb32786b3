"""Held-out learning curves for any SB3 training run on a numeric env."""

# ruff: noqa: E402

import statistics
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from recov_env._util.errors import checked_seed, require, whole_number
from recov_env.core import defaults

require("train", "stable_baselines3")

from stable_baselines3.common.callbacks import BaseCallback

from recov_env._util import tracking
from recov_env._util.files import StrPath
from recov_env.policies.wrappers.stack import Wrap
from recov_env.training.sb3.curve import Point, draw_curve
from recov_env.training.sb3.held_out import held_out_for, training_settings
from recov_env.training.sb3.interruption import Watch, stop_abandoned

_POINTS = 40
_STEPS = "env_steps"
_LOGGED = {
    "err": "eval/err",
    "rr": "eval/rr",
    "es": "eval/es",
    "mean_return": "eval/return",
    "train_return": "train/return",
}


class RegretCallback(BaseCallback):
    """A Stable-Baselines3 callback that measures the model on the test split as it learns.

    The tasks, noise, payoffs and wrappers are those of the training envs at that moment. Each
    measurement goes to SB3's logger and to Weights & Biases (W&B). An incident env has no split,
    so there the model meets fresh incidents.

    Args:
        every: The env steps between measurements. With None, a fortieth of the run.
        episodes: The episodes in each measurement.
        seed: Decides those episodes, which are the same each time.
        wandb: True, False or a project's name. A W&B run that is active is used and left open.
        out: The folder for `curve.png`. With None, the W&B run's folder if there is one.
        wrap: A function that puts an env inside wrappers, to use in place of the training env's.

    Attributes:
        curve: A dict for each measurement so far, with `env_steps`, `err` and other metrics.

    Example:
        >>> from stable_baselines3 import PPO
        >>> model = PPO("MlpPolicy", make_sb3_env(n_envs=8), n_steps=8, device="cpu")
        >>> callback = RegretCallback(every=64, episodes=100, wandb=False)
        >>> model = model.learn(128, callback)
        >>> [point["env_steps"] for point in callback.curve]
        [0, 64, 128]
    """

    def __init__(
        self,
        *,
        every: int | None = None,
        episodes: int = 2000,
        seed: int = 0,
        wandb: bool | str = True,
        out: StrPath | None = None,
        wrap: Wrap | None = None,
    ) -> None:
        super().__init__()
        tracking.check_wandb(wandb)
        self.curve: list[Point] = []
        self._every = None if every is None else whole_number("every", every, 1)
        self._episodes = defaults.checked_episodes(episodes)
        self._seed = checked_seed(seed)
        self._wandb = wandb
        self._out = None if out is None else Path(out)
        self._wrap = wrap
        self._tracker: Any = None
        self._cleanup = ExitStack()

    def _on_training_start(self) -> None:
        stop_abandoned(self)
        training = training_settings(self.training_env)
        self._held_out = held_out_for(training, self._episodes, self._seed)
        self._held_out.load(self.model, self._wrap)  # any refusal comes before a W&B run is opened
        self._period = self._every or max(1, self.locals["total_timesteps"] // _POINTS)
        if self.curve and self._last_step() > self.model.num_timesteps:
            self.curve = []  # learn() has started the count again
        if self._wandb:
            self._start_tracking()

    def _start_tracking(self) -> None:
        import wandb

        config = {"algorithm": type(self.model).__name__, "seed": self.model.seed}
        config |= self._held_out.config
        is_ours = wandb.run is None
        run = tracking.wandb_run(self._wandb, "train", config, self._out)
        self._tracker = self._cleanup.enter_context(run)
        if is_ours:
            self._cleanup.enter_context(Watch(self, self._abandon_run))
        for name in _LOGGED.values():
            self._tracker.define_metric(name, step_metric=_STEPS)
        for point in self.curve:
            self._track(point)

    def _abandon_run(self) -> None:
        with self._cleanup:
            self._tracker.finish(exit_code=1)

    def _on_rollout_start(self) -> None:
        # Here the model has just learned from the last rollout.
        if self.model.num_timesteps // self._period > self._last_step() // self._period:
            self._measure()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        with self._cleanup:
            if self.model.num_timesteps > self._last_step():
                self._measure()
                self.logger.dump(self.model.num_timesteps)
            if self._out is not None:
                self._draw(self._out)
            elif self._tracker is not None and not self._tracker.disabled:
                self._draw(Path(self._tracker.dir))

    def _last_step(self) -> int:
        return int(self.curve[-1][_STEPS] or 0) if self.curve else -1

    def _measure(self) -> None:
        if (training := training_settings(self.training_env)) != self._held_out.training:
            # A curriculum has moved on.
            self._held_out = held_out_for(training, self._episodes, self._seed)
        report = self._held_out.report(self._held_out.load(self.model, self._wrap))
        returns = [float(episode["r"]) for episode in self.model.ep_info_buffer or ()]
        point: Point = {
            _STEPS: self.model.num_timesteps,
            **{name: getattr(report, name, None) for name in ("err", "rr", "es", "mean_return")},
            "err_low": report.err_ci[0],
            "err_high": report.err_ci[1],
            "train_return": statistics.fmean(returns) if returns else None,
        }
        self.curve.append(point)
        for name, value in _logged(point).items():
            self.logger.record(name, value)
        self._track(point)

    def _track(self, point: Point) -> None:
        if self._tracker is not None:
            self._tracker.log({_STEPS: point[_STEPS], **_logged(point)})

    def _draw(self, folder: Path) -> None:
        held_out, name = self._held_out, type(self.model).__name__
        references = [held_out.report(held_out.load(each)) for each in held_out.references]
        draw_curve(folder / "curve.png", name, self.curve, references, held_out.caption)


def _logged(point: Point) -> dict[str, float | None]:
    return {name: point[key] for key, name in _LOGGED.items() if point[key] is not None}
