"""`recov play`."""

from collections.abc import Iterable
from typing import Annotated

from typer import Option

from recov_env.cli import options
from recov_env.core import defaults
from recov_env.core.actions import UNITS, Action

_NAMES = {action: action.name.lower() for action in Action}


@options.shared()
def play(
    tasks: options.Tasks = defaults.TASKS,
    split: options.SplitOption = "train",
    task: Annotated[str | None, Option(help="A task's id.", show_default="at random")] = None,
    *,
    arguments: options.Env,
    seed: Annotated[int | None, Option(help="The run's seed.", show_default="at random")] = None,
    episode: Annotated[int, Option(help="Which episode of that seed.")] = 0,
) -> None:
    """Play an episode, and see each move's regret."""
    from recov_env.core.plans.engine.engine import best_actions
    from recov_env.envs.single import ToolRecoveryEnv

    arguments |= {"tasks": tasks, "split": split}
    env = ToolRecoveryEnv("human", **arguments)
    print("Type an action's number or name, or q to leave. Its cost in units is in brackets.\n")
    env.reset(seed=seed, options={"task": task, "episode": episode})
    ended = False
    while not ended and (action := _ask(env.action_masks())) is not None:
        best = Action(int(best_actions(env.q_values())))
        print()
        _, _, ended, _, info = env.step(action)
        if info["regret"]:
            print(f"The best move was {best.name}.\n")


def _ask(masks: Iterable[bool]) -> Action | None:
    useful = [action for action, allowed in zip(Action, masks, strict=True) if allowed]
    print("  ".join(f"{action.value} {_NAMES[action]} [{UNITS[action]}]" for action in useful))
    while True:
        try:
            typed = input("> ").strip().lower().replace("-", "_").replace(" ", "_")
        except EOFError:
            typed = "q"
        if typed in ("q", "quit", "exit"):
            print("Left the episode unfinished.")
            return None
        matches = [a for a in Action if typed == str(a.value) or _NAMES[a].startswith(typed)]
        if len(matches) == 1:
            return matches[0]
        print(f"Type 0 to 7, or one of: {', '.join(_NAMES.values())}.")
