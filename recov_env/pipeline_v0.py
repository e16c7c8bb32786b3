"""Pipelines of agents, as PettingZoo environments.

A problem passes through stages, and each stage reads the message of the one before. A fault
corrupts the first message. A later stage is grounded if it sees the problem again, which lets it
repair the fault.
"""

import warnings
from collections.abc import Sequence
from typing import Any

from recov_env._util.errors import real_number, whole_number
from recov_env.core import defaults
from recov_env.studies.pipeline.envs import DecisionGame, ParallelPipelineEnv, PipelineEnv, TextGame
from recov_env.studies.pipeline.items import ItemsArgument, load_items
from recov_env.studies.pipeline.stages import Arm, Corruption, StagesArgument, load_stages

__all__ = ["decision_env", "env", "parallel_decision_env", "parallel_env"]

_MOST_DECIDERS = 6  # the oracle's time grows fourfold with each


def env(
    *,
    items: ItemsArgument = defaults.ITEMS,
    difficulty: int = defaults.DIFFICULTY,
    stages: StagesArgument = defaults.STAGES,
    grounded: int | Sequence[str] = 0,
    visible: float = 1.0,
    history: bool = False,
    fault: str | Corruption | None = defaults.CORRUPTION,
    max_cycles: int = 1,
    render_mode: str | None = None,
) -> PipelineEnv:
    """Make a pipeline whose stages take turns to read a message and write the next.

    An action is the stage's message, as a string. In an observation, `text` is the stage's whole
    prompt, and `observation` holds whether it is idle, its place, and the share of the problem
    that it sees. Every stage earns 1 when the last message has the right answer.

    Args:
        items: "generated" word problems, a file, or dicts with `question` and `answer`.
        difficulty: The operations in a generated problem.
        stages: 4, 3 or 1 built-in stages, a .yaml file, or dicts with `name` and `prompt`.
        grounded: The later stages that see the problem again: the first so many, or their names.
        visible: The share of the problem's words that they see.
        history: Whether a stage reads all earlier messages, or only the last.
        fault: "quantity", "omission", None, or a function of the first message and the question
            that gives the corrupted message.
        max_cycles: The items in an episode.
        render_mode: "ansi", "human" or None.

    Returns:
        A PettingZoo `AECEnv` with an agent for each stage.

    Example:
        >>> game = pipeline_v0.env(items=[{"question": "What is 2 + 3?", "answer": 5}])
        >>> game.reset(seed=0)
        >>> for stage in game.agent_iter():
        ...     obs, reward, terminated, truncated, info = game.last()
        ...     game.step(None if terminated else "The answer is 5.")
        >>> reward
        1.0
    """
    arm = Arm.of(stages, grounded, visible, history, fault)
    return PipelineEnv(_text_game(arm, items, difficulty), max_cycles, render_mode)


def decision_env(
    *,
    stages: StagesArgument = defaults.STAGES,
    fault_rate: float | None = None,
    visible: float | None = None,
    budget: int | None = None,
    max_cycles: int = 1,
    render_mode: str | None = None,
) -> PipelineEnv:
    """Make a pipeline whose later stages each choose whether to pay to see the problem again.

    Action 0 trusts the upstream message, and 1 re-grounds, which costs tokens. In an observation,
    `observation` holds the item's conditions and the team's history, and `action_mask` what is
    affordable. Every stage earns 1 if the last message is sound, less the price of the tokens.
    Each stage's info has its `regret` against the exact team oracle.

    Args:
        stages: 4 or 3 built-in stages, a .yaml file, or dicts with `name` and `prompt`.
        fault_rate: The chance that the first message is faulty. With None, drawn for each item.
        visible: The chance that re-grounding repairs a fault. With None, drawn for each stage.
        budget: The tokens that the team may spend on an item. With None, drawn for each item.
        max_cycles: The items in an episode.
        render_mode: "ansi", "human" or None.

    Returns:
        A PettingZoo `AECEnv` with an agent for each stage but the first.

    Example:
        >>> game = pipeline_v0.decision_env(fault_rate=0)
        >>> game.reset(seed=0)
        >>> game.step(0)  # with no faults, it is best to trust
        >>> game.infos["solver"]["regret"]
        0.0
    """
    game = _decision_game(stages, fault_rate, visible, budget)
    return PipelineEnv(game, max_cycles, render_mode)


def parallel_env(
    *,
    items: ItemsArgument = defaults.ITEMS,
    difficulty: int = defaults.DIFFICULTY,
    stages: StagesArgument = defaults.STAGES,
    grounded: int | Sequence[str] = 0,
    visible: float = 1.0,
    history: bool = False,
    fault: str | Corruption | None = defaults.CORRUPTION,
    max_cycles: int = 100,
    render_mode: str | None = None,
) -> ParallelPipelineEnv:
    """Make `env` as an assembly line: all stages act at once, each on its own item.

    Args:
        items: "generated" word problems, a file, or dicts with `question` and `answer`.
        difficulty: The operations in a generated problem.
        stages: 4, 3 or 1 built-in stages, a .yaml file, or dicts with `name` and `prompt`.
        grounded: The later stages that see the problem again: the first so many, or their names.
        visible: The share of the problem's words that they see.
        history: Whether a stage reads all earlier messages, or only the last.
        fault: "quantity", "omission", None, or a function of the first message and the question
            that gives the corrupted message.
        max_cycles: The steps after which an episode is truncated.
        render_mode: "ansi", "human" or None.

    Returns:
        A PettingZoo `ParallelEnv`. It ignores the action of a stage that has no item yet.

    Example:
        >>> line = pipeline_v0.parallel_env(stages=3)
        >>> observations, infos = line.reset(seed=0)
        >>> observations, rewards, *_ = line.step(dict.fromkeys(line.agents, "Add them up."))
        >>> "Add them up." in observations["solver"]["text"]
        True
    """
    arm = Arm.of(stages, grounded, visible, history, fault)
    return ParallelPipelineEnv(_text_game(arm, items, difficulty), max_cycles, render_mode)


def parallel_decision_env(
    *,
    stages: StagesArgument = defaults.STAGES,
    fault_rate: float | None = None,
    visible: float | None = None,
    budget: int | None = None,
    max_cycles: int = 100,
    render_mode: str | None = None,
) -> ParallelPipelineEnv:
    """Make `decision_env` as an assembly line: all stages act at once, each on its own item.

    Args:
        stages: 4 or 3 built-in stages, a .yaml file, or dicts with `name` and `prompt`.
        fault_rate: The chance that the first message is faulty. With None, drawn for each item.
        visible: The chance that re-grounding repairs a fault. With None, drawn for each stage.
        budget: The tokens that the team may spend on an item. With None, drawn for each item.
        max_cycles: The steps after which an episode is truncated.
        render_mode: "ansi", "human" or None.

    Returns:
        A PettingZoo `ParallelEnv`. It ignores the action of a stage that has no item yet.

    Example:
        >>> line = pipeline_v0.parallel_decision_env(stages=3, max_cycles=1)
        >>> observations, infos = line.reset(seed=0)
        >>> *_, truncations, infos = line.step({"solver": 0, "reporter": 0})
        >>> truncations
        {'solver': True, 'reporter': True}
    """
    game = _decision_game(stages, fault_rate, visible, budget)
    return ParallelPipelineEnv(game, max_cycles, render_mode)


def _text_game(arm: Arm, items: ItemsArgument, difficulty: int) -> TextGame:
    usable, skipped = load_items(items, difficulty)
    if skipped:
        warnings.warn(
            f"{len(skipped):,} items are skipped; the first is {skipped[0]}", stacklevel=3
        )
    return TextGame(arm, usable)


def _decision_game(
    stages: StagesArgument, fault_rate: float | None, visible: float | None, budget: int | None
) -> DecisionGame:
    deciders = [stage.name for stage in load_stages(stages)[1:]]
    whole_number("the number of downstream stages", len(deciders), 1, _MOST_DECIDERS)
    fixed: dict[str, Any] = {}
    if fault_rate is not None:
        fixed["fault_rate"] = real_number("fault_rate", fault_rate, 0, 1)
    if visible is not None:
        fixed["visible"] = (real_number("visible", visible, 0, 1),) * len(deciders)
    if budget is not None:
        fixed["budget"] = whole_number("budget", budget, 0)
    return DecisionGame(deciders, fixed)
