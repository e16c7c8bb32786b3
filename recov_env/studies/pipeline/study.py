"""A set of experiments on one agent, stored as it goes, and the advice that follows."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from recov_env._util import tracking
from recov_env._util.errors import checked_seed, one_of, whole_number
from recov_env._util.hashing import fraction
from recov_env.core import defaults
from recov_env.evaluation.run_store import open_run, scratch_run
from recov_env.policies.llm.backends import check_installed
from recov_env.policies.llm.concurrency import refuse_too_many
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.python_file import PythonFile
from recov_env.studies.pipeline.calls import Replies
from recov_env.studies.pipeline.experiments import EXPERIMENTS
from recov_env.studies.pipeline.items import load_items
from recov_env.studies.pipeline.stages import (
    CORRUPTIONS,
    Arm,
    Corruption,
    StagesArgument,
    load_stages,
)
from recov_env.studies.pipeline.trials import Findings, Trials, holm

ALPHA = 0.05
SYMBOLIC = "symbolic"
FEWEST_SOLVED = 10
SYMBOLIC_CAVEAT = "Symbolic agents check the machinery. They are no evidence about language models."


class Study:
    def __init__(
        self,
        agent: str,
        items: str,
        count: int,
        difficulty: int,
        stages: StagesArgument,
        fault: str,
        seed: int,
    ) -> None:
        """Loads `agent`, a .yaml model or `SYMBOLIC`, and `fault`, a name or a .py file."""
        count, self.seed = whole_number("count", count, 1, 100_000), checked_seed(seed)
        if len(roles := load_stages(stages)) < 2:
            raise ValueError("a study needs at least 2 stages; it adds the direct call itself")
        if agent == SYMBOLIC and items != defaults.ITEMS:
            raise ValueError("the symbolic agent reads only generated items; give a language model")
        corruption, self.fault_identity = _load_fault(fault)
        self.blind = Arm(roles, fault=corruption)
        usable, self.skipped = load_items(items, difficulty, seed, count)
        order = sorted(range(len(usable)), key=lambda n: fraction("sample", seed, n))
        self.items = [usable[number] for number in order[:count]]
        self.agent, self.config = agent, None if agent == SYMBOLIC else _load_model(Path(agent))

    def run(
        self,
        experiments: Sequence[str] | None,
        out: Path | None = None,
        wandb: bool = False,
        progress: Callable[[int, int], object] = lambda *_: None,
    ) -> Findings:
        """Runs these experiments, or else all. A stored run keeps its own, and can take more."""
        chosen = [one_of("experiment", name, EXPERIMENTS) for name in experiments or EXPERIMENTS]
        tracking.check_wandb(wandb)
        described = {
            "agent": self.config.identity() if self.config else SYMBOLIC,
            "stages": [stage.model_dump() for stage in self.blind.stages],
            "fault": self.fault_identity,
            "items_sha256": hashlib.sha256(repr(list(map(tuple, self.items))).encode()).hexdigest(),
            "seed": self.seed,
        }
        stored = scratch_run() if out is None else open_run(out, "pipeline", described)
        with stored as run, Replies(self.config, run, progress) as calls:
            earlier = (out and run.result()) or {"experiments": {}}
            wanted = {"fault", *chosen, *earlier["experiments"]}
            trials = Trials(self.items, self.seed, calls)
            found = {
                name: _corrected(experiment(trials, self.blind))
                for name, experiment in EXPERIMENTS.items()
                if name in wanted
            }
            lost = max(sum(not p.done for p in arm.passages) for arm in trials.played.values())
            refuse_too_many(lost, len(self.items), "items", calls.lost.values())
            result = {**self._accounts(trials), "experiments": found, **advise(found)}
            if out:
                run.finish(result)
        if wandb:
            _log(result, described, out)
        return result

    def _accounts(self, trials: Trials) -> Findings:
        passages = trials[self.blind].passages
        return {
            "agent": self.agent,
            "caveat": None if self.config else SYMBOLIC_CAVEAT,
            "items": len(passages),
            "skipped": list(self.skipped),
            "nothing_to_corrupt": sum(each.done and not each.corrupted for each in passages),
            **trials.calls.totals(),
            "lost_calls": dict(Counter(error.reason for error in trials.calls.lost.values())),
        }


def _load_model(path: Path) -> LlmConfig:
    config = LlmConfig.read(path).for_plain_text()
    check_installed(config)
    return config.model_copy(update={"temperature": 0.0})


def _load_fault(name: str) -> tuple[Corruption, str]:
    """The fault, and what a stored run knows it by."""
    if not name.lower().endswith(".py"):
        return CORRUPTIONS[one_of("fault", name, CORRUPTIONS)], name
    file = PythonFile(Path(name), Path(name).read_bytes())
    if (function := file.export("fault")) is None:
        raise ValueError(f"{name} must define `fault`, a function of a message and its question")
    return file.blaming()(function), file.identity


def _corrected(found: Findings) -> Findings:
    """Holm's correction, within one experiment."""
    rows = found["contrasts"]
    adjusted = holm([row["p"] for row in rows])
    return found | {"contrasts": [r | {"p_holm": p} for r, p in zip(rows, adjusted, strict=True)]}


def _helps(row: Findings) -> bool:
    return bool(row["p_holm"] < ALPHA and row["effect"] > 0)


def advise(found: Mapping[str, Findings]) -> Findings:
    def nothing(why: str) -> Findings:
        return {"reground": [], "advice": f"No advice: {why}."}

    if (solved := found["fault"]["solved"]) < FEWEST_SOLVED:
        return nothing(f"the pipeline solves too few items without the fault ({solved})")
    if not _helps(found["fault"]["contrasts"][0]):
        return nothing("the fault has no detectable cost")
    if "placement" not in found:
        return nothing("the fault has a cost, and the placement experiment would say where to act")
    helping = list(filter(_helps, found["placement"]["contrasts"]))
    if not (alone := [row for row in helping if row["how"] == "alone"]):
        return nothing("the fault has a cost, but re-grounding no one stage detectably lowers it")
    best = max(alone, key=lambda row: row["effect"] / max(1, row["extra_tokens"]))
    more = [
        row["stage"] for row in helping if row["how"] == "added" and row["stage"] != best["stage"]
    ]
    gain = f"{best['effect']:+.3f} matched retention for {best['extra_tokens']:.1f} tokens an item"
    further = (
        f"Grounding the {' and the '.join(more)} also adds to the stages before it."
        if more
        else "No other stage adds detectably to the stages before it."
    )
    return {
        "reground": [best["stage"], *more],
        "advice": f"Re-ground the {best['stage']}: {gain}. {further}",
    }


def _log(result: Findings, described: Findings, out: Path | None) -> None:
    with tracking.wandb_run(True, "pipeline", described, out) as tracker:
        for name, found in result["experiments"].items():
            tracker.define_metric(f"{name}/*", step_metric=f"{name}/x")
            for point in found.get("curve", ()):
                tracker.log({f"{name}/{key}": v for key, v in point.items() if v is not None})
            for row in found["contrasts"]:
                tracker.summary[row["contrast"]] = {key: row[key] for key in ("effect", "p_holm")}
        tracker.summary["advice"] = result["advice"]
