"""The observation "full": the summary, and then all that decides each later step."""

import numpy as np

from recov_env.core.plans import observation as summary
from recov_env.core.plans.observation import Observation
from recov_env.core.plans.tails import Tails
from recov_env.core.plans.world import Shape

MOST_STEPS = 12

_STEP = (*summary.KIND, *summary.BOTH_RATES)
FIELDS = (*summary.FIELDS, *summary.each([f"steps.{n}" for n in range(1, MOST_STEPS)], _STEP))


def misfit(shapes: tuple[Shape, ...]) -> str | None:
    """Why this observation cannot hold a task, if it cannot."""
    if len(shapes) > MOST_STEPS:
        return f"it has {len(shapes)} steps, and there is room for {MOST_STEPS}"
    return None


def encode_later_steps(tails: Tails) -> Observation:
    kinds = np.array([summary.encode_kind(shape) for shape in tails.shapes], np.float32)
    steps = np.hstack([kinds, summary.encode_rates(tails).reshape(len(kinds), -1)])
    return summary.side_by_side(steps, tails.ahead(MOST_STEPS)[:, 1:])
