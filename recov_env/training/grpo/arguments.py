"""The adapter for a user's own TRL script."""

from collections.abc import Callable
from typing import Any, Unpack, cast, get_args

from recov_env._util.errors import checked_seed, count_in_memory, flag, one_of, require
from recov_env.core import defaults
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.settings import EnvArguments, Settings
from recov_env.policies.llm.decision import Prompt
from recov_env.policies.llm.requests import Mode
from recov_env.training.grpo.decisions import SingleDecisions

_ROW_BYTES = 2000


def require_trl() -> None:
    require("grpo", "trl", "datasets", "peft", "torch", "transformers")


def trl_arguments(
    mode: str = "decision",
    count: int = 1000,
    seed: int = 0,
    prompt: str = "brief",
    confined: bool = True,
    **arguments: Unpack[EnvArguments],
) -> dict[str, Any]:
    """Make the prompts and the reward for TRL's `GRPOTrainer`. The reward is minus the regret.

    Args:
        mode: With "decision", each prompt is a single decision. With "prompted" or "native", each
            is a whole episode of tool calls. One that `max_completion_length` cuts off is settled
            as giving up.
        count: How many prompts.
        seed: It fixes the episodes that they come from.
        prompt: The wording of a single decision, as in a policy's file.
        confined: Whether the reply to a single decision can only be an action's name. With False,
            TRL generates free text, and the action is read from it.
        **arguments: The environment's: `tasks`, which is "workflows" here, `split`, `noise`,
            `budget`, `effort`, `harm` and `gamma`.

    Returns:
        `train_dataset`, `reward_funcs` and `rollout_func`, to pass on as
        `GRPOTrainer(model, args=config, **trl_arguments())`.

    Example:
        >>> arguments = trl_arguments(count=16, noise=0.5)
        >>> sorted(arguments), len(arguments["train_dataset"])
        (['reward_funcs', 'rollout_func', 'train_dataset'], 16)
    """
    require_trl()
    one_of("mode", mode, get_args(Mode))
    one_of("prompt", prompt, get_args(Prompt))
    flag("confined", confined)
    count, seed = count_in_memory("count", count, _ROW_BYTES), checked_seed(seed)
    if stray := sorted(arguments.keys() & {"reward", "observation", "regret"}):
        raise TypeError(f"{stray[0]} does not apply: the model reads text, and is paid by regret")
    arguments.setdefault("tasks", defaults.CHAT_TASKS)
    config = ChatConfig(Settings.of(**arguments))

    from datasets import Dataset

    from recov_env.training.grpo.choosing import choose
    from recov_env.training.grpo.episodes import WholeEpisodes

    source: SingleDecisions | WholeEpisodes
    rollout: Callable[..., dict[str, Any]] | None
    if mode == "decision":
        source = SingleDecisions(config, seed, cast(Prompt, prompt))
        rollout = choose if confined else None
    else:
        source = WholeEpisodes(config, seed, cast(Mode, mode))
        rollout = source.play
    return {
        "train_dataset": Dataset.from_list(source.rows(count)),
        "reward_funcs": [source.minus_regret],
        "rollout_func": rollout,
    }
