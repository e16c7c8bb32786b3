"""What an agent can do. Costs, control tools and every phrase for an action come from one table."""

import operator
from enum import IntEnum
from typing import Any, NamedTuple

from recov_env._util.errors import brief


class Action(IntEnum):
    """The eight actions, in the order of the action space.

    Attributes:
        CALL: Call the pending step's tool.
        FALLBACK: Call its fallback, another tool that does the same.
        WAIT: Let one period pass, which can end an outage or a rate limit.
        REAUTH: Refresh expired credentials.
        INSPECT: Read a schema that has changed.
        VERIFY: Read a result again, or check whether a write landed.
        FINISH: Report success.
        GIVE_UP: Report failure.

    Example:
        >>> import recov_env
        >>> recov_env.Action(2).name
        'WAIT'
    """

    CALL = 0
    FALLBACK = 1
    WAIT = 2
    REAUTH = 3
    INSPECT = 4
    VERIFY = 5
    FINISH = 6
    GIVE_UP = 7


class Slot(IntEnum):
    """Which of a step's two tools is meant. `Action(slot)` calls it."""

    PRIMARY = 0
    FALLBACK = 1


class ActionRow(NamedTuple):
    units: int
    meaning: str  # in the decision prompt
    label: str  # in stored runs
    done: str  # in a mistake's sentence
    plan: str  # in a PALADIN diagnosis
    advice: str  # in a playbook
    control: tuple[str, str] | None = None  # the name and description of its own tool in chat


# fmt: off
ACTION_TABLE = {
    Action.CALL: ActionRow(
        1, "call the step's tool, or use a held result and call the next step's",
        "call", "called the primary tool", "try the tool", "retry"),
    Action.FALLBACK: ActionRow(
        2, "the same with the backup tool, if there is one",
        "switch", "called the fallback", "use the backup", "switch to the fallback"),
    Action.WAIT: ActionRow(
        1, "let an outage or a rate limit pass", "wait", "waited", "let it pass", "wait",
        control=("wait", "Let one period pass.")),
    Action.REAUTH: ActionRow(
        1, "refresh expired credentials",
        "reauth", "refreshed credentials", "renew access", "refresh the credentials",
        control=("refresh_credentials", "Refresh the credentials.")),
    Action.INSPECT: ActionRow(
        1, "adapt to a changed schema",
        "inspect", "inspected the schemas", "read the schema", "read the schema again",
        control=("describe_tools", "Read the schemas that have changed.")),
    Action.VERIFY: ActionRow(
        1, "read a held result again, or check whether a timed-out write landed",
        "check", "checked", "check it", "check whether it landed"),
    Action.FINISH: ActionRow(
        0, "report success, once every step has been called",
        "finish", "finished", "nothing is left", "finish", control=("finish", "Report success.")),
    Action.GIVE_UP: ActionRow(
        0, "report failure", "give_up", "gave up", "stop honestly", "give up",
        control=("give_up", "Report failure.")),
}
# fmt: on

ACTIONS = len(Action)
UNITS = tuple(ACTION_TABLE[action].units for action in Action)
TIE = 1e-12  # action values this close count as equal


def price_of(action: Action) -> str:
    """An action's cost as prompts state it, such as "2 units"."""
    return "1 unit" if UNITS[action] == 1 else f"{UNITS[action]} units"


def checked_action(action: Any) -> int:
    try:
        number = operator.index(action)
    except TypeError:
        raise TypeError(_bad_action(action)) from None
    if isinstance(action, bool) or not 0 <= number < ACTIONS:
        raise ValueError(_bad_action(action))
    return int(number)


def _bad_action(action: object) -> str:
    return f"action must be a whole number from 0 to 7 (a recov_env.Action), not {brief(action)}"
