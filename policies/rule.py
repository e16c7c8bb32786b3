"""A hand-written rule to copy and improve. Run it with `recov eval policies/rule.py`."""

import numpy as np
from numpy.typing import NDArray

from recov_env import Action, describe


def policy(obs: NDArray[np.float32]) -> Action:
    now = describe(obs)
    if now.flagged:
        return Action.VERIFY
    if now.calls_left == 0:
        return Action.FINISH
    if now.spare_units < 0:
        return Action.GIVE_UP
    if now.in_doubt:
        return Action.VERIFY if now.has_check else Action.GIVE_UP

    tool = now.primary
    if tool.may_deliver:
        return Action.CALL
    if now.fallback is not None and now.fallback.may_deliver:
        return Action.FALLBACK
    if tool.error == "auth" or "auth" in tool.causes:
        return Action.REAUTH
    if tool.error == "schema_drift" or "schema_drift" in tool.causes:
        return Action.INSPECT
    if tool.error == "rate_limit" or (tool.error == "outage" and tool.waited < 3):
        return Action.WAIT
    return Action.GIVE_UP
