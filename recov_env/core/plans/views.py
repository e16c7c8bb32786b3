"""The three numeric observations, by the names that the argument `observation` takes."""

from collections.abc import Callable
from typing import NamedTuple

from recov_env.core.plans import full, observation, raw
from recov_env.core.plans.world import Shape


class View(NamedTuple):
    fields: tuple[str, ...]
    misfit: Callable[[tuple[Shape, ...]], str | None]  # why it cannot hold a task


VIEWS = {
    "summary": View(observation.FIELDS, lambda _: None),
    "full": View(full.FIELDS, full.misfit),
    "raw": View(raw.FIELDS, raw.misfit),
}


def view_behind(size: int) -> str | None:
    """The name of the observation that has `size` entries, in one or more stacked frames."""
    return next((name for name, view in VIEWS.items() if size % len(view.fields) == 0), None)
