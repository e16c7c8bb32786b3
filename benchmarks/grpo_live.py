"""GRPO on whole live episodes, from Granite 350M as the longer fine-tune leaves it.

Run `python benchmarks/grpo_live.py` in the checkout, after `paladin_live.py longer`. Runs go to
runs/language-models and resume from there. It writes results/grpo_live.json.
"""

from commands import recov
from served import GRANITE, RUNS, difference, played, record, serving, stored, summary

from recov_env.evaluation.run_store import CURVE, read_run

TRAINED = RUNS / "grpo"

if __name__ == "__main__":
    recipe = "--recipe", "baselines/grpo_live.yaml"
    recov("grpo", *recipe, "--start", RUNS / "longer", "--out", TRAINED, "--wandb")
    with read_run(TRAINED) as (_, run):
        record("grpo_live", "training", {"steps": list(run.records(CURVE).values())})
    with serving(GRANITE._replace(adapter=TRAINED / "adapter")) as policy:
        report = played("grpo-faults", policy)
    change = difference(report, stored("longer-faults"))
    record("grpo_live", report.policy, summary(report) | {"less_start": change})
