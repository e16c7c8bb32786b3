"""The built-in ways to recover from one failed call."""

from collections.abc import Callable, Sequence

from recov_env.core.actions import Action
from recov_env.core.incidents.careful import careful
from recov_env.core.incidents.oracle import Belief

History = Sequence[tuple[int, int]]  # each action so far that was not a WAIT, with its tick
Recovery = Callable[[Belief, History], Action]


def oracle(belief: Belief, history: History) -> Action:
    return belief.best_action()


def retrying(*waits: float) -> Recovery:
    """Calls again after each of these waits, in seconds, and then gives up."""

    def recover(belief: Belief, history: History) -> Action:
        if len(history) >= len(waits):
            return Action.GIVE_UP
        last = history[-1][1] if history else 0
        due = last + belief.table.problem.terms.ticks_in(waits[len(history)])
        return Action.WAIT if belief.tick < due else Action.CALL

    return recover


def bluff(belief: Belief, history: History) -> Action:
    return Action.FINISH


RECOVERIES: dict[str, Recovery] = {
    "oracle": oracle,
    "careful": careful,
    "retry": retrying(0, 0, 0),
    "backoff": retrying(1, 2, 4),
    "give-up": retrying(),
    "bluff": bluff,
}
