"""Where a measurement goes: into a stored run, and to Weights & Biases, if either is asked for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

from recov_env._util import tracking
from recov_env._util.files import StrPath
from recov_env.evaluation.metrics import Estimates, names_of
from recov_env.evaluation.run_store import Run, open_run

Result = TypeVar("Result", bound=Estimates)


def recorded(
    command: str,
    described: Mapping[str, Any],
    measure: Callable[[Run | None], list[Result]],
    out: StrPath | None,
    wandb: bool | str,
) -> list[Result]:
    """`described` has the settings that the stored run is bound to."""
    tracking.check_wandb(wandb)
    with nullcontext() if out is None else open_run(out, command, described) as run:
        reports = measure(run)
        if run is not None:
            run.finish([report.to_dict() for report in reports])
    if wandb:
        with tracking.wandb_run(
            wandb, command, described, None if out is None else Path(out)
        ) as to:
            _log(to, reports)
    return reports


def _log(tracker: Any, reports: Sequence[Estimates]) -> None:
    for report in reports:
        prefix = "" if len(reports) == 1 else f"{report.policy}/"
        names = *names_of(type(report)), "duplicates", "undecided"
        values = {prefix + name: getattr(report, name, None) for name in names}
        tracker.log({name: value for name, value in values.items() if value is not None})
