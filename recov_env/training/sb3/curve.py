"""The learning curve as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FormatStrFormatter, MaxNLocator

from recov_env._util.files import replacing
from recov_env.evaluation.report import Estimates

Point = Mapping[str, float | None]

_PANELS = {
    "err": "Expected Recovery Regret (ERR)",
    "rr": "Recovery rate (RR)",
    "es": "Efficiency Score (ES)",
    "mean_return": "Return",
}
_LEARNER = "#1f6fb2"
_REFERENCE_STYLES = ("#2a8a4a", "--"), ("#c8691c", ":")  # of the oracle, and of a fixed rule


def draw_curve(
    path: Path, name: str, points: Sequence[Point], references: Sequence[Estimates], caption: str
) -> None:
    """Each metric against steps, with a level line for each reference policy."""
    figure = Figure(figsize=(11, 4.6), dpi=110, layout="constrained")
    rows: Any = [["err", each] for each in list(_PANELS)[1:] if hasattr(references[0], each)]
    panels = figure.subplot_mosaic(rows, width_ratios=[3, 2], sharex=True)

    def column(key: str) -> list[float]:
        return [float("nan") if (value := point[key]) is None else value for point in points]

    steps = column("env_steps")
    for metric, axes in panels.items():
        axes.plot(steps, column(metric), color=_LEARNER, marker=".", markersize=4, label=name)
        for report, (colour, style) in zip(references, _REFERENCE_STYLES, strict=True):
            if (level := getattr(report, metric)) is not None:
                axes.axhline(level, color=colour, linestyle=style, label=report.policy)
        axes.set_title(_PANELS[metric], loc="left", fontsize=11)
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.spines[["top", "right"]].set_visible(False)

    regret = panels["err"]
    regret.xaxis.set_major_locator(MaxNLocator(5))
    regret.fill_between(
        steps, column("err_low"), column("err_high"), color=_LEARNER, alpha=0.15, lw=0
    )
    regret.set_yscale("symlog", linthresh=0.01, linscale=0.6)  # linear near 0, to show the oracle
    regret.set_ylim(bottom=-0.001)
    regret.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    regret.legend(frameon=False)
    regret.set_xlabel(f"environment steps; each point is {caption}")
    with replacing(path) as scratch:
        figure.savefig(scratch)
