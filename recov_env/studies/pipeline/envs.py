"""The two forms of the pipeline as games, and as PettingZoo envs: in turns, or all at once."""

import operator
import secrets
from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from recov_env._util.errors import brief, checked_seed, one_of, whole_number
from recov_env._util.hashing import pick
from recov_env.envs.chat.env import AnyText
from recov_env.studies.pipeline import regrounding
from recov_env.studies.pipeline.items import Item
from recov_env.studies.pipeline.regrounding import Attempt, Conditions, Grounding, Note
from recov_env.studies.pipeline.stages import Arm, Passage

StageObservation = dict[str, Any]
Info = dict[str, Any]


class Game(Protocol):
    """The rules of one form of the pipeline. A `play` is one item on its way through."""

    stages: list[str]

    def observation_space(self) -> gym.Space[Any]: ...

    def action_space(self) -> gym.Space[Any]: ...

    def begin(self, seed: int, number: int, item: int | None) -> Any: ...

    def observe(self, play: Any) -> StageObservation:
        """What the stage whose turn it is sees, or an idle one if `play` is None."""

    def check(self, play: Any, action: Any) -> None: ...

    def act(self, play: Any, action: Any) -> tuple[float, Info]:
        """Acts, and gives the team's reward and the acting stage's info."""


def _box(size: int) -> gym.spaces.Box:
    return gym.spaces.Box(0, 1, (size,), np.float32)


class TextGame:
    def __init__(self, arm: Arm, items: Sequence[Item]) -> None:
        self._arm, self._items = arm, items
        self.stages = [stage.name for stage in arm.stages]

    def observation_space(self) -> gym.Space[Any]:
        return gym.spaces.Dict({"observation": _box(3), "text": AnyText()})

    def action_space(self) -> gym.Space[Any]:
        return AnyText()

    def begin(self, seed: int, number: int, item: int | None) -> Passage:
        items = self._items
        chosen = pick(items, "item", seed, number) if item is None else items[item % len(items)]
        return Passage(self._arm, chosen, seed)

    def observe(self, play: Passage | None) -> StageObservation:
        if play is None:
            return {"observation": np.array([1, 0, 0], np.float32), "text": ""}
        view, stage = play.view(), len(play.messages)
        visible = 0 if view.problem is None else self._arm.visible if stage else 1
        numbers = [0, (stage + 1) / len(self.stages), visible]
        return {"observation": np.array(numbers, np.float32), "text": view.text()}

    def check(self, play: Passage, action: Any) -> None:
        if not isinstance(action, str):
            raise TypeError(f"action must be the stage's message, as a string, not {brief(action)}")

    def act(self, play: Passage, action: str) -> tuple[float, Info]:
        play.say(action)
        if not play.done:
            return 0.0, {}
        facts = {"is_success": play.right, "corrupted": play.corrupted, "answer": play.item.answer}
        return float(play.right), facts | {"empty_replies": play.messages.count("")}


class DecisionGame:
    def __init__(self, stages: list[str], fixed: dict[str, Any]) -> None:
        """Sets up the game. `fixed` has the Conditions that are not drawn anew for each item."""
        self.stages, self._fixed = stages, fixed
        self._size = 4 + (3 + len(Note._fields)) * len(stages)

    def observation_space(self) -> gym.Space[Any]:
        masks = gym.spaces.Box(0, 1, (len(Grounding),), np.int8)
        return gym.spaces.Dict({"observation": _box(self._size), "action_mask": masks})

    def action_space(self) -> gym.Space[Any]:
        return gym.spaces.Discrete(len(Grounding))

    def begin(self, seed: int, number: int, item: int | None) -> Attempt:
        key = seed, number if item is None else item
        return Attempt(Conditions.drawn(len(self.stages), *key)._replace(**self._fixed), *key)

    def observe(self, play: Attempt | None) -> StageObservation:
        numbers = np.zeros(self._size, np.float32)
        numbers[3] = play is None
        if play is not None:
            conditions, stage = play.conditions, len(play.notes)
            needed = sum(conditions.tokens)
            numbers[:3] = conditions.fault_rate, play.alarm, min(play.left, needed) / needed
            rows = numbers[4:].reshape(len(self.stages), -1)
            rows[stage, 0], rows[:, 1] = 1, conditions.visible
            rows[:, 2] = np.divide(conditions.tokens, regrounding.MOST_TOKENS)
            rows[:stage, 3:] = np.reshape(play.notes, (stage, len(Note._fields)))
        masks = np.array([True, play is not None and play.can_reground], np.int8)
        return {"observation": numbers, "action_mask": masks}

    def check(self, play: Attempt, action: Any) -> None:
        problem = f"action must be 0 (trust) or 1 (re-ground), not {brief(action)}"
        if not hasattr(action, "__index__"):
            raise TypeError(problem)
        if operator.index(action) not in list(Grounding):
            raise ValueError(problem)

    def act(self, play: Attempt, action: Any) -> tuple[float, Info]:
        # Re-grounding that cannot be paid for is masked, and counts as trust.
        choice = Grounding(int(action)) if play.can_reground else Grounding.TRUST
        values = play.q_values()
        shortfall = max(values) - values[choice]
        info: Info = {"regret": shortfall if shortfall > 1e-12 else 0.0}
        reward = play.choose(choice)
        if len(play.notes) == len(self.stages):
            best = regrounding.optimal_value(play.conditions)
            info |= {"is_success": not play.faulty, "optimal_return": best}
        return reward, info


class _Staged:
    """What both forms share. Item n of a seed is the same in every arm."""

    def __init__(self, game: Game, max_cycles: int, render_mode: str | None) -> None:
        self.metadata = {"name": "pipeline_v0", "render_modes": ["ansi", "human"]}
        self.render_mode = render_mode and one_of("render_mode", render_mode, ("ansi", "human"))
        self.max_cycles = whole_number("max_cycles", max_cycles, 1)
        self.possible_agents, self._game = list(game.stages), game
        self.agents: list[str] = []
        self.observation_spaces = {name: game.observation_space() for name in game.stages}
        self.action_spaces = {name: game.action_space() for name in game.stages}
        self._seed, self._begun = secrets.randbits(63), 0
        self._item: int | None = None
        self._log: list[str] = []

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self.action_spaces[agent]

    def render(self) -> str | None:
        text = "\n".join(self._log)
        if self.render_mode == "human":
            print(text)
        return text if self.render_mode == "ansi" else None

    def close(self) -> None:
        """Does nothing, as the env holds no resource."""

    def _restart(self, seed: int | None, options: dict[str, Any] | None) -> None:
        item = (options or {}).get("item")
        self._item = None if item is None else whole_number("item", item, 0)
        if seed is not None:
            self._seed, self._begun = checked_seed(seed), 0
        self.agents, self._cycle, self._log = list(self.possible_agents), 0, []

    def _next_play(self) -> Any:
        item = None if self._item is None else self._item + self._cycle
        self._begun += 1
        return self._game.begin(self._seed, self._begun - 1, item)

    def _act(self, agent: str, play: Any, action: Any) -> tuple[float, Info]:
        if self.render_mode:
            self._log.append(f"{agent}: {action!r}")
        return self._game.act(play, action)

    def _require_running(self) -> None:
        if not self.agents:
            raise gym.error.ResetNeeded("no episode is running; call reset()")


class PipelineEnv(_Staged, AECEnv):  # type: ignore[misc]
    """A pipeline in turns: each cycle takes one item through the stages, which share rewards."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._restart(seed, options)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, Info] = {agent: {} for agent in self.agents}
        self.agent_selection = self.agents[0]
        self._play = self._next_play()

    def observe(self, agent: str) -> StageObservation:
        return self._game.observe(self._play if agent == self.agent_selection else None)

    def q_values(self) -> tuple[float, float]:
        """In the decision form, the oracle's values of trust and of re-grounding now."""
        if not hasattr(self._play, "q_values"):
            raise ValueError("q_values() is for a running episode of decision_env()")
        values: tuple[float, float] = self._play.q_values()
        return values

    def step(self, action: Any) -> None:
        self._require_running()
        agent, stages = self.agent_selection, self.possible_agents
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        self._game.check(self._play, action)
        reward, self.infos[agent] = self._act(agent, self._play, action)
        self._cumulative_rewards[agent] = 0.0
        self.rewards = dict.fromkeys(self.agents, reward)
        self._accumulate_rewards()
        self.agent_selection = stages[(stages.index(agent) + 1) % len(stages)]
        if agent == stages[-1]:
            self._end_cycle()

    def _end_cycle(self) -> None:
        """Tells every stage how the item went, but for its own regret, and begins the next."""
        last = self.infos[self.agents[-1]]
        if "regret" in last:
            last["episode_regret"] = sum(info["regret"] for info in self.infos.values())
        for info in self.infos.values():
            info |= {key: value for key, value in last.items() if key != "regret"}
        self._cycle += 1
        ended = self._cycle == self.max_cycles
        self.terminations = dict.fromkeys(self.agents, ended)
        self._play = None if ended else self._next_play()


class ParallelPipelineEnv(_Staged, ParallelEnv):  # type: ignore[misc]
    """A pipeline whose stages act at once, each on its own item. One with none is ignored."""

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, StageObservation], dict[str, Info]]:
        self._restart(seed, options)
        self._line = [self._next_play(), *[None] * (len(self.agents) - 1)]
        return self._observations(), {agent: {} for agent in self.agents}

    def _observations(self) -> dict[str, StageObservation]:
        return dict(zip(self.agents, map(self._game.observe, self._line), strict=True))

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        self._require_running()
        agents = self.agents
        busy = {agent: play for agent, play in zip(agents, self._line, strict=True) if play}
        for agent, play in busy.items():
            self._game.check(play, actions.get(agent))
        results = {agent: self._act(agent, play, actions[agent]) for agent, play in busy.items()}
        self._cycle += 1
        self._line = [self._next_play(), *self._line[:-1]]
        observations, ended = self._observations(), self._cycle == self.max_cycles
        self.agents = [] if ended else agents
        return (
            observations,
            dict.fromkeys(agents, sum(reward for reward, _ in results.values())),
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, ended),
            {agent: results[agent][1] if agent in results else {} for agent in agents},
        )
