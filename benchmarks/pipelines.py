"""The pipeline study, on symbolic agents and on Granite 3.3 2B.

Run `python benchmarks/pipelines.py` in the checkout. Runs go to runs/pipelines and resume from
there. It writes results/pipelines.json as each run ends.
"""

from pathlib import Path

from commands import recov
from served import Model, policy_file, record, serving

RUNS = Path("runs", "pipelines")
MODEL = Model("ibm-granite/granite-3.3-2b-instruct", "Q4_0")
LIMITS = {"max_tokens": 128, "score_cut_replies": True}
PROBLEMS = "--count", 40, "--difficulty", 2
EXPERIMENTS = "dose", "blanking", "inspector", "direct", "placement"

if __name__ == "__main__":
    record("pipelines", "symbolic", recov("pipeline", "--out", RUNS / "symbolic"))
    with serving(MODEL, slots=8) as policy:
        agent = policy_file("stages", LIMITS | policy)
        chosen = (f"--experiment={name}" for name in EXPERIMENTS)
        result = recov("pipeline", agent, *PROBLEMS, *chosen, "--out", RUNS / "granite")
    record("pipelines", "granite", result)
