"""The native vector form of ToolRecovery-v0."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from recov_env._util.errors import brief, checked_seed, flag, one_of, whole_number
from recov_env.core import defaults
from recov_env.core.actions import ACTIONS
from recov_env.core.outcomes import Outcome
from recov_env.core.plans.engine import kernels
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import NONE, Flags, Floats, Ints, Records
from recov_env.core.plans.observation import Observation
from recov_env.envs import common, display, rendering
from recov_env.envs.settings import Adjustable, EnvArguments, Settings

Words = NDArray[np.uint32]  # text, as rows of code points

_NAME = np.dtype(f"U{kernels.NAME_LENGTH}")

_MODES = tuple(mode.value for mode in AutoresetMode)
_RESET_OPTIONS = (*common.RESET_OPTIONS, "reset_mask")
_NO_LIMIT = 2**31 - 1


class Layout(NamedTuple):
    """Which arrays and infos there are. These are fixed when the env is made."""

    observation_size: int
    same_step: bool
    has_regret: bool
    has_text: bool


class Turn(NamedTuple):
    """The arrays that one step fills, in the order that `kernels.step_many` takes them."""

    numbers: Floats
    flags: Flags
    names: Words
    obs: Observation
    final_obs: Observation
    begun: Words

    @classmethod
    def blank(cls, layout: Layout, count: int, id_length: int) -> Self:
        size, same_step, _, has_text = layout
        return cls(
            np.empty((3, count)),
            np.empty((4, count), bool),
            np.empty((2, count if has_text else 0, kernels.NAME_LENGTH), np.uint32),
            np.empty((count, size), np.float32),
            np.zeros((count if same_step else 0, size), np.float32),
            np.zeros((count, id_length), np.uint32),
        )

    def fill_in(self, envs: Ints, part: Self) -> None:
        """Copies in the turn of only these envs, but for the ids of the tasks that they begin."""
        self.numbers[:, envs], self.flags[:, envs] = part.numbers, part.flags
        self.obs[envs] = part.obs
        if self.names.size:
            self.names[:, envs] = part.names
        if self.final_obs.size:
            self.final_obs[envs] = part.final_obs

    def info(self, layout: Layout) -> dict[str, Any]:
        numbers, flags = self.numbers, self.flags
        acted, terminated = flags[kernels.ACTED], flags[kernels.TERMINATED]
        entries: list[tuple[str, NDArray[Any], Flags]] = []
        if layout.has_regret:
            entries.append(("regret", numbers[kernels.REGRET], acted))
            entries.append(("episode_regret", numbers[kernels.EPISODE_REGRET], terminated))
        if layout.has_text:
            strings = self.names.view(_NAME)
            entries.append(("event", strings[0, :, 0], acted))
            entries.append(("outcome", strings[1, :, 0], terminated))
        entries.append(("is_success", flags[kernels.SUCCEEDED], terminated))
        info: dict[str, Any] = {}
        for key, values, mask in entries:
            info[key], info["_" + key] = values, mask.copy()
        if layout.same_step:
            ended, final = terminated | flags[kernels.TRUNCATED], {}
            for key, values, mask in entries:
                final[key], final["_" + key] = values.copy(), mask & ended
            info |= {"final_info": final, "_final_info": ended.copy()}
            info |= {"final_obs": self.final_obs, "_final_obs": ended.copy()}
        if layout.has_text:
            info["task"] = self.begun.view(f"U{self.begun.shape[1]}")[:, 0]
            info["_task"] = ended if layout.same_step else ~acted
        return info


class ToolRecoveryVectorEnv(Adjustable, VectorEnv[Observation, Any, NDArray[Any]]):
    """Many episodes stepped in one compiled call.

    After `reset(seed=s)`, env `i` plays the episodes of a single env seeded with `s + i`. Each
    info is an array, valid where its `_key` mask is true; a next-step reset is no decision, so
    `_regret` is false there.

    `max_episode_steps` truncates as Gymnasium's `TimeLimit` does. With `lean`, `step` gives no
    infos that are text, and writes over the arrays that it gave last time.
    """

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        lean: bool = False,
        **arguments: Unpack[EnvArguments],
    ) -> None:
        mode = one_of("autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), _MODES)
        self.num_envs = defaults.checked_num_envs("num_envs", num_envs)
        self.render_mode = display.checked_render_mode(render_mode)
        limit = _NO_LIMIT if max_episode_steps is None else max_episode_steps
        self._most_turns = min(whole_number("max_episode_steps", limit, 1), _NO_LIMIT)
        self._lean = flag("lean", lean)
        super().__init__(arguments)
        self.metadata = {**display.METADATA, "autoreset_mode": AutoresetMode(mode)}
        self.single_observation_space = common.observation_space(self.settings.observation)
        self.single_action_space = common.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._adopt_settings()
        # Envs whose episode began before an argument was set, by the settings that it began under.
        self._behind: list[tuple[Settings, Ints]] = []
        self._autoresets = mode != AutoresetMode.DISABLED.value
        self._lanes: Records | None = None
        size, same_step = self._engine.observation_size, mode == AutoresetMode.SAME_STEP.value
        self._layout = Layout(size, same_step, self.settings.regret, has_text=not lean)
        self._reused = Turn.blank(self._layout, num_envs, 0) if lean else None
        self._queues = np.empty((kernels.QUEUES, 1 + num_envs), np.uint32)

    def _adopt_settings(self) -> None:
        self._playing = self._settings
        self._engine = self._settings.engine
        self._task_ids = np.array([task.id for task in self._settings.tasks])
        words = self._task_ids[:, None].view(np.uint32)
        self._task_words = np.empty((len(words), 0), np.uint32) if self._lean else words

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute once for each env, as in Gymnasium's own vector envs."""
        single = f"single_{name}" if name.endswith("_space") else name
        return (getattr(self, single),) * self.num_envs

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of all the envs. A list has a value for each, and they must agree."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs or any(value != values[0] for value in values):
            raise ValueError(
                f"the {self.num_envs} envs share {name!r}, so a list must hold the same value for "
                'each; to mix values, use vectorization_mode="sync"'
            )
        setattr(self, name, values[0])

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        episode, task = common.reset_options(self.settings, options, _RESET_OPTIONS)
        mask = self._reset_mask((options or {}).get("reset_mask"))
        envs, spread = np.flatnonzero(mask).tolist(), self._spread(seed)
        seeds, episodes = zip(*(self._next_start(env, spread[env]) for env in envs), strict=True)
        if seed is not None:
            super().reset(seed=seeds[0])
        begun = self.settings.engine.begin(seeds, episodes if episode == NONE else episode, task)
        kept = [(settings, group[~mask[group]]) for settings, group in self._groups()]
        self._behind = [each for each in kept if len(each[1]) and each[0] is not self._settings]
        self._adopt_settings()
        if self._lanes is None:
            self._lanes = begun
        self._lanes[mask] = begun
        if self.render_mode == "human":
            self.render()
        ids = np.full(self.num_envs, None, object)
        ids[mask] = self._task_ids[begun["task"]].tolist()
        return self._rows(Engine.observe), {"task": ids, "_task": mask}

    def _reset_mask(self, given: object) -> Flags:
        if given is None:
            return np.ones(self.num_envs, bool)
        mask = np.array(given)
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise ValueError(
                f"options['reset_mask'] must be {self.num_envs} booleans, at least one of them "
                f"true, not {brief(given)}"
            )
        if not mask.all():
            self._started_lanes()
        return mask

    def _spread(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if not isinstance(seed, Sequence | np.ndarray):
            first = checked_seed(seed)
            return range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"seed must hold {self.num_envs} seeds, one an env, not {len(seed)}")
        return seed

    def _next_start(self, index: int, seed: int | None) -> tuple[int, int]:
        if seed is not None:
            return checked_seed(seed), 0
        if self._lanes is None:
            return common.fresh_seed(), 0
        return int(self._lanes["seed"][index]), int(self._lanes["episode"][index]) + 1

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Flags, Flags, dict[str, Any]]:
        lanes, chosen = self._started_lanes(), self._action_array(actions)
        if not self._autoresets and len(ended := np.flatnonzero(self._have_ended(lanes))):
            raise ResetNeeded(
                f"env {ended[0]} has ended, and autoreset is disabled: "
                "call reset(options={'reset_mask': terminated | truncated}) first"
            )
        if self._behind or self._playing is not self._settings:
            turn = self._step_in_groups(lanes, chosen)
        else:
            turn = self._blank_turn()
            self._step_lanes(self._playing, lanes, chosen, self._task_words, turn)
        if self.render_mode == "human":
            self.render()
        rewards, flags, info = turn.numbers[kernels.REWARD], turn.flags, turn.info(self._layout)
        return turn.obs, rewards, flags[kernels.TERMINATED], flags[kernels.TRUNCATED], info

    def _have_ended(self, lanes: Records) -> Flags:
        ended: Flags = (lanes["outcome"] != Outcome.RUNNING) | (lanes["turn"] >= self._most_turns)
        return ended

    def _blank_turn(self) -> Turn:
        return self._reused or Turn.blank(self._layout, self.num_envs, self._task_words.shape[1])

    def _step_lanes(
        self, settings: Settings, lanes: Records, chosen: Ints, ids: Words, turn: Turn
    ) -> None:
        tables, most_turns = settings.engine.tables, self._most_turns
        refused = kernels.step_many(tables, lanes, chosen, most_turns, self._queues, ids, *turn)
        if refused != NONE:
            raise _bad_action(chosen, refused)
        if settings.reward == "regret":
            turn.numbers[kernels.REWARD] = 0.0 - turn.numbers[kernels.REGRET]

    def _step_in_groups(self, lanes: Records, chosen: Ints) -> Turn:
        """A step after an argument was set: each env takes it up as its next episode begins."""
        if len(refused := np.flatnonzero((chosen < 0) | (chosen >= ACTIONS))):
            raise _bad_action(chosen, refused[0])
        groups, episodes = list(self._groups()), lanes["episode"].copy()
        self._adopt_settings()
        self._behind = []
        whole = self._blank_turn()
        for settings, envs in groups:
            part, no_ids = lanes[envs], np.empty((len(settings.tasks), 0), np.uint32)
            turn = Turn.blank(self._layout, len(envs), 0)
            self._step_lanes(settings, part, chosen[envs], no_ids, turn)
            lanes[envs] = part
            whole.fill_in(envs, turn)
            going_on = envs[part["episode"] == episodes[envs]]
            if settings is not self._playing and len(going_on):
                self._behind.append((settings, going_on))
        began = lanes["episode"] != episodes
        lanes[began] = fresh = self._engine.begin(lanes["seed"][began], lanes["episode"][began])
        whole.obs[began] = self._engine.observe(fresh)
        whole.begun[began] = self._task_words[fresh["task"]]
        return whole

    def _groups(self) -> Iterator[tuple[Settings, Ints]]:
        """The envs, by the settings of their episodes."""
        yield from self._behind
        behind = [envs for _, envs in self._behind]
        yield self._playing, functools.reduce(np.setdiff1d, behind, np.arange(self.num_envs))

    def _in_play(self) -> list[tuple[Engine, Records, Ints]]:
        """Each engine in use, with its lanes and their envs' numbers, for `load_policy`."""
        lanes = self._started_lanes()
        return [(each.engine, lanes[envs], envs) for each, envs in self._groups() if len(envs)]

    def _rows(self, read: Callable[[Engine, Records], NDArray[Any]]) -> NDArray[Any]:
        """A row for each env, read by the engine of its episode."""
        lanes = self._started_lanes()
        if not self._behind:
            return read(self._engine, lanes)
        groups = list(self._groups())
        rows = np.concatenate([read(settings.engine, lanes[envs]) for settings, envs in groups])
        return rows[np.concatenate([envs for _, envs in groups]).argsort()]

    def _action_array(self, actions: ArrayLike) -> Ints:
        array = np.asarray(actions)
        if array.shape != (self.num_envs,):
            raise ValueError(f"actions must have the shape ({self.num_envs},), not {array.shape}")
        if array.dtype.kind not in "iu":
            raise TypeError(f"actions must be whole numbers from 0 to 7, not of type {array.dtype}")
        return np.ascontiguousarray(array, np.int64)

    def q_values(self) -> Floats:
        """The optimal action values, (num_envs, 8). A row is 0 while its env awaits a reset."""
        values = self._rows(Engine.q_values)
        values[self._have_ended(self._started_lanes())] = 0.0
        return values

    def action_masks(self) -> Flags:
        """False for idle and unaffordable actions, (num_envs, 8)."""
        return self._rows(Engine.action_masks)

    def render(self) -> Any:
        lanes = self._started_lanes()
        played = {env: settings for settings, envs in self._groups() for env in envs.tolist()}
        rows = enumerate(lanes[:, None])
        frames = [rendering.render(self.render_mode, played[env], row) for env, row in rows]
        return tuple(frames) if self.render_mode in ("ansi", "rgb_array") else None

    def _started_lanes(self) -> Records:
        if self._lanes is None:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._lanes


def _bad_action(chosen: Ints, index: int) -> ValueError:
    return ValueError(f"actions[{index}] must be from 0 to 7, not {chosen[index]}")
