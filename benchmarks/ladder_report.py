"""Sums up the runs of `ladder.py` beside the playbook, and draws the ladder.

Run `python benchmarks/ladder_report.py BFCL_TASK_FILE`, with the file from `recov import bfcl`. It
writes baselines/results/ladder.json and docs/ladder.png, and logs the ladder to Weights & Biases,
offline if you are not logged in.
"""

import json
import math
import sys
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from ladder import MODELS, ROOT, SEEDS, logged, model_path
from ladder_rungs import HARD, LEARNERS
from matplotlib.figure import Figure
from scipy import stats

import recov_env
from recov_env._util import tracking
from recov_env._util.files import write_json
from recov_env.evaluation.metrics import t_half_width

PICTURE = ROOT / "docs" / "ladder.png"
COLOURS = {"raw": "#1f6fb2", "summary": "#8fb4d4", "full": "#8fb4d4", None: "#777777"}


class Rung(NamedTuple):
    learner: str
    reward: str
    steps: int


class Scores(NamedTuple):
    by_seed: list[float]
    luck: float  # half the width of one model's interval, from the sample of episodes

    def summary(self) -> dict[str, Any]:
        spread = t_half_width(np.array(self.by_seed))
        mean = float(np.mean(self.by_seed))
        return estimate(mean, math.hypot(spread, self.luck)) | {"err_by_seed": self.by_seed}


def estimate(mean: float, half_width: float) -> dict[str, Any]:
    ends = (mean - half_width, mean + half_width)
    return {"err": round(mean, 4), "err_ci": [round(end, 4) for end in ends]}


def finished() -> dict[Rung, Scores]:
    lines = defaultdict(list)
    for run, line in logged().items():
        if run.split == "test":
            lines[Rung(run.learner, run.reward, run.steps)].append(line)
    return {
        rung: Scores([line["err"] for line in each], max(line["half_width"] for line in each))
        for rung, each in lines.items()
        if len(each) == len(SEEDS)
    }


def saving(without: Scores, with_memory: Scores) -> dict[str, Any]:
    """Welch's interval over seeds, widened by the episodes' luck as if none of it cancelled."""
    low, high = stats.ttest_ind(
        without.by_seed, with_memory.by_seed, equal_var=False
    ).confidence_interval()
    return estimate((low + high) / 2, math.hypot((high - low) / 2, without.luck, with_memory.luck))


def savings(rungs: dict[Rung, Scores]) -> list[dict[str, Any]]:
    """The ERR that each learner saves over PPO on one "raw" frame, at equal reward and steps."""
    return [
        rung._asdict() | saving(rungs[plain], scores)
        for rung, scores in rungs.items()
        if rung.learner not in ("raw", "incident")
        and (plain := rung._replace(learner="raw")) in rungs
    ]


def on_bfcl(bfcl: str) -> dict[str, Any]:
    """The longest runs on "summary", which unlike those on `controlled` have met drawn noise."""
    runs = [run for run in logged() if (run.learner, run.split) == ("summary", "test")]
    mean = recov_env.aggregate(
        recov_env.evaluate(model_path(run), tasks=bfcl, split="all", episodes=10_000)
        for run in sorted(runs, key=lambda run: run.steps)[-len(SEEDS) :]
    )
    return {"err": round(mean.err, 4), "err_ci": [round(end, 4) for end in mean.err_ci]}


def draw(rows: list[dict[str, Any]], playbook: float) -> None:
    bars = [("playbook", playbook, 0.0, COLOURS[None]), ("oracle", 0.0, 0.0, COLOURS[None])]
    for row in rows:
        if (learner := LEARNERS[row["learner"]]).observation:
            label = f"{learner.label}, {row['steps'] / 1e6:g} M steps, {row['reward']} reward"
            half_width = row["err_ci"][1] - row["err"]
            bars.append(
                (label, np.mean(row["err_by_seed"]), half_width, COLOURS[learner.observation])
            )
    labels, errs, half_widths, colours = zip(*sorted(bars, key=lambda bar: bar[1]), strict=True)
    figure = Figure(figsize=(9.5, 1.3 + 0.34 * len(bars)), dpi=110, layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(labels, errs, xerr=half_widths, color=colours, error_kw={"linewidth": 1})
    axes.bar_label(drawn, fmt="%.3f", padding=4)
    axes.margins(x=0.1, y=0.02)
    axes.set_xlim(left=0)
    axes.set_xlabel("ERR on the test tasks of varied, with 95% intervals; lower is better")
    axes.set_title('Dark blue is the hard tier, where a policy sees only "raw"', size=11)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE)


def log_to_wandb(rows: list[dict[str, Any]], playbook: float) -> None:
    import wandb

    columns: list[Any] = [*Rung._fields, "err", "err_low", "err_high"]
    table = [[*(row[name] for name in columns[:4]), *row["err_ci"]] for row in rows]
    with tracking.wandb_run(True, "ladder", {"env_id": HARD}, MODELS) as run:
        run.log({"ladder": wandb.Image(PICTURE), "rungs": wandb.Table(columns, table)})
        run.summary["playbook_err"] = playbook


def main(bfcl: str) -> None:
    rungs = finished()
    rows = [rung._asdict() | scores.summary() for rung, scores in rungs.items()]
    playbook = round(recov_env.evaluate("playbook", env_id=HARD, exact=True).err, 4)
    results = {"playbook": playbook, "rungs": rows, "saved_by_memory": savings(rungs)}
    results["summary_on_bfcl"] = on_bfcl(bfcl)
    write_json(ROOT / "baselines" / "results" / "ladder.json", results)
    print(json.dumps(results))
    draw(rows, playbook)
    log_to_wandb(rows, playbook)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
