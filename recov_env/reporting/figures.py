"""The report's figures."""

import io
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FormatStrFormatter

from recov_env._util.errors import printable
from recov_env.evaluation.plans.mistakes import FAULT_KINDS
from recov_env.reporting.entries import Row
from recov_env.reporting.report_data import ReportData
from recov_env.studies.law.cells import TOLERANCE, Cell, by_benchmark, grouped

_STYLE: Any = {
    "text.parse_math": False,  # a name with $ in it is no formula
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "figure.constrained_layout.use": True,
    "figure.dpi": 130,
}
_PALETTE = matplotlib.color_sequences["tab10"] + matplotlib.color_sequences["Pastel1"]
_GREY = "#c4c9d0"
_LONGEST_LABEL = 34
_MOST_TOOLS = 7  # that get a colour of their own


class _Part(NamedTuple):
    """One coloured segment of each stacked bar."""

    label: str
    colour: Any
    widths: list[float]  # in each bar


class Picture(NamedTuple):
    name: str  # of its file
    png: bytes


class Pictures(NamedTuple):
    by_fault: dict[str, Picture]  # for each leaderboard
    by_tool: dict[str, Picture]  # for each live one
    law: Picture | None
    maps: dict[str, Picture]  # for each benchmark
    curves: Picture | None
    losses: Picture | None
    studies: dict[str, Picture]  # for each pipeline run that has a curve

    def all(self) -> list[Picture]:
        return [
            *self.by_fault.values(),
            *self.by_tool.values(),
            *self.maps.values(),
            *self.studies.values(),
            *filter(None, (self.law, self.curves, self.losses)),
        ]


def draw(findings: ReportData) -> Pictures:
    benchmarks = by_benchmark(findings.cells).items()
    scored = {b.title: [row for row in b.rows if row["err"] is not None] for b in findings.boards}
    boards = [(n, t, rows) for n, (t, rows) in enumerate(scored.items(), 1) if rows]
    live = [(n, t, rows) for n, t, rows in boards if "regret_by_tool" in rows[0]]
    tested = [cell for cell in findings.cells if cell["residual"] is not None]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return Pictures(
            {t: _png(f"faults-{n}", _by_fault(rows)) for n, t, rows in boards},
            {t: _png(f"tools-{n}", _by_tool(rows)) for n, t, rows in live},
            _png("law", _predicted_against_observed(tested)) if tested else None,
            {t: _png(f"law-map-{n}", _map(cells)) for n, (t, cells) in enumerate(benchmarks, 1)},
            _png("curves", _curves(findings.curves)) if findings.curves else None,
            _png("losses", _losses(findings.losses)) if findings.losses else None,
            {
                study["run"]: _png(f"pipeline-{n}", _study(curves))
                for n, study in enumerate(findings.studies, 1)
                if (curves := [each for each in study["experiments"].values() if "curve" in each])
            },
        )


def _png(name: str, figure: Figure) -> Picture:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return Picture(f"{name}.png", buffer.getvalue())


def _short(label: str) -> str:
    text = printable(label)
    text = text if len(text) <= _LONGEST_LABEL else f"…{text[1 - _LONGEST_LABEL :]}"
    return f" {text}"  # a legend hides a label that begins with an underscore


def _by_fault(reports: Sequence[Row]) -> Figure:
    # A kind has the same colour in every figure.
    parts = [
        _Part(kind, colour, [report["regret_by_fault"].get(kind, 0) for report in reports])
        for kind, colour in zip(FAULT_KINDS, (_GREY, *_PALETTE), strict=False)
        if any(kind in report["regret_by_fault"] for report in reports)
    ]
    return _stacked(reports, parts, "ERR, by the fault that the decision faced")


def _by_tool(reports: Sequence[Row]) -> Figure:
    splits, totals = [report["regret_by_tool"] for report in reports], Counter[str]()
    for split in splits:
        totals.update(split)
    tools = [tool for tool, _ in totals.most_common()]
    parts = [
        _Part(tool, colour, [split.get(tool, 0) for split in splits])
        for tool, colour in zip(tools[:_MOST_TOOLS], _PALETTE, strict=False)
    ]
    if rest := tools[_MOST_TOOLS:]:
        widths = [sum(split.get(tool, 0) for tool in rest) for split in splits]
        parts.append(_Part(f"{len(rest)} more", _GREY, widths))
    return _stacked(reports, parts, "ERR, by tool")


def _stacked(reports: Sequence[Row], parts: Sequence[_Part], title: str) -> Figure:
    figure = Figure(figsize=(9, max(0.4 + 0.2 * len(parts), 1 + 0.32 * len(reports))))
    axes, left = figure.subplots(), np.zeros(len(reports))
    for label, colour, widths in parts:
        style = {"color": colour, "label": _short(label), "height": 0.65}
        axes.barh(range(len(reports)), widths, left=left, **style)
        left += widths
    axes.set_yticks(range(len(reports)), [_short(report["policy"]) for report in reports])
    axes.invert_yaxis()
    axes.set(xlabel=title, xlim=(0, None))
    figure.legend(loc="outside right upper")
    return figure


def _predicted_against_observed(cells: Sequence[Cell]) -> Figure:
    figure = Figure(figsize=(10, 4.4))
    whole, near = figure.subplots(1, 2)
    ends = np.array([min(0, *(c["predicted"] for c in cells)), max(c["predicted"] for c in cells)])
    ends = ends + np.array([-0.05, 0.25])
    for axes in (whole, near):
        band = f"within {TOLERANCE}"
        axes.fill_between(ends, ends - TOLERANCE, ends + TOLERANCE, color="#dcecdf", label=band)
        axes.plot(ends, ends, color="#2a8a4a", linewidth=0.8)
        for index, (policy, group) in enumerate(grouped(cells, "policy").items()):
            points = [[cell[key] for cell in group] for key in ("predicted", "observed")]
            style: Any = {"color": _PALETTE[index % 10], "marker": "o^sD"[index // 10 % 4]}
            axes.scatter(*points, s=13, alpha=0.75, linewidths=0, label=_short(policy), **style)
        axes.set_xlabel("predicted: ES of the oracle − ES")
    whole.set(ylabel="observed post-failure regret", title="All cells")
    near.set(xlim=(-0.02, 0.2), ylim=(-0.02, 0.25), title="Near the optimum")
    figure.legend(*whole.get_legend_handles_labels(), loc="outside right upper")
    return figure


def _map(cells: Sequence[Cell]) -> Figure:
    policies, columns = (list(grouped(cells, key)) for key in ("policy", "condition"))
    figure = Figure(figsize=(max(6, 3.4 + 0.46 * len(columns)), 1.7 + 0.28 * len(policies)))
    axes, grid = figure.subplots(), np.full((len(policies), len(columns)), np.nan)
    for cell in cells:
        row, column = policies.index(cell["policy"]), columns.index(cell["condition"])
        grid[row, column] = np.nan if cell["residual"] is None else cell["residual"]
        text = "–" if cell["residual"] is None else f"{cell['residual']:+.2f}"
        style = "normal" if cell["clear"] else "italic"
        axes.text(column, row, text, ha="center", va="center", fontsize=7, fontstyle=style)
    colours = ListedColormap(["#7fb0dc", "#c6dcf0", "#bfe3c6", "#fbd9b5", "#ef9a7a"])
    bounds = BoundaryNorm([-99, -0.2, -TOLERANCE, TOLERANCE, 0.2, 99], colours.N)
    axes.imshow(grid, cmap=colours, norm=bounds, aspect="auto")
    axes.set_xticks(range(len(columns)), columns, rotation=40, ha="right", fontsize=8)
    axes.set_yticks(range(len(policies)), map(_short, policies), fontsize=8)
    axes.spines[:].set_visible(False)
    return figure


def _curves(curves: Mapping[str, Sequence[Row]]) -> Figure:
    figure = Figure(figsize=(9, 3.8))
    axes = figure.subplots()
    for label, points in curves.items():
        keys = ("env_steps", "err", "err_low", "err_high")
        steps, err, low, high = ([point[key] for point in points] for key in keys)
        (line,) = axes.plot(steps, err, label=_short(label))
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set_yscale("symlog", linthresh=0.01, linscale=0.6)
    axes.set(xlabel="environment steps", ylabel="ERR", ylim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    figure.legend(loc="outside right upper")
    return figure


def _losses(runs: Mapping[str, Sequence[Row]]) -> Figure:
    figure = Figure(figsize=(9, 3.2))
    titles = {"sft": "all assistant tokens", "rec": "Recovery: turns"}
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        for label, points in runs.items():
            axes.plot([p["step"] for p in points], [p[key] for p in points], label=_short(label))
        axes.set(xlabel="updates", title=f"Loss on {title}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure


def _study(experiments: Sequence[Row]) -> Figure:
    figure = Figure(figsize=(9, 3.2))
    lines = {
        "clean_accuracy": ("accuracy without the fault", "s:"),
        "accuracy": ("accuracy with it", "o-"),
        "retention": ("matched retention", "x--"),
    }
    panels = figure.subplots(1, len(experiments), sharey=True, squeeze=False)[0]
    for axes, found in zip(panels, experiments, strict=True):
        x = [point["x"] for point in found["curve"]]
        for key, (label, style) in lines.items():
            axes.plot(x, np.array([p[key] for p in found["curve"]], float), style, label=label)
        axes.set(xlabel=found["x"], xticks=x, ylim=(-0.03, 1.03))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure
