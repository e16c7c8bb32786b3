"""The pipeline study, on symbolic agents and on Granite 3.3 2B.

Run `python benchmarks/pipelines.py` in the checkout. Runs go to runs/pipelines and resume from
there. It writes results/pipelines.json.
"""

from pathlib import Path

from commands import recov

from recov_env._util.files import write_json

RUNS = Path("runs", "pipelines")
PROBLEMS = ("--count", 60, "--difficulty", 2)
EXPERIMENTS = ("--experiment", "dose", "--experiment", "inspector")
STUDIES = {"symbolic": (), "granite": ("policies/granite_stages.yaml", *PROBLEMS, *EXPERIMENTS)}

if __name__ == "__main__":
    results = {name: recov("pipeline", *how, "--out", RUNS / name) for name, how in STUDIES.items()}
    write_json(Path(__file__).parent / "results" / "pipelines.json", results)
