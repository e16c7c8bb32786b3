"""The pipeline study, on symbolic agents and on Granite 3.3 2B.

Run `python benchmarks/pipelines.py` in the checkout. Runs go to runs/pipelines and resume from
there. It writes results/pipelines.json as each run ends.
"""

from pathlib import Path

from commands import recov
from served import policy_file, record

from recov_env._util.files import read_document

RUNS = Path("runs", "pipelines")
AGENT = read_document(Path("policies", "granite_stages.yaml")) | {"dtype": "bfloat16"}
PROBLEMS = "--count", 40, "--difficulty", 2
EXPERIMENTS = "dose", "blanking", "inspector", "direct", "placement"

if __name__ == "__main__":
    record("pipelines", "symbolic", recov("pipeline", "--out", RUNS / "symbolic"))
    agent, chosen = policy_file("stages", AGENT), (f"--experiment={name}" for name in EXPERIMENTS)
    result = recov("pipeline", agent, *PROBLEMS, *chosen, "--out", RUNS / "granite")
    record("pipelines", "granite", result)
