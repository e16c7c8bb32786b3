"""The ERR–ES law on the stored runs of language models.

Run `python benchmarks/law_models.py` in the checkout, after paladin_cures.py. It writes
results/law_models.json.
"""

from pathlib import Path

from commands import recov

from recov_env._util.files import write_json

KEPT = ("exposed", "observed", "predicted", "residual", "residual_ci", "verdict", "sources")

if __name__ == "__main__":
    runs = sorted(Path("runs", "paladin-cures", "test").glob("*-yaml"))
    cells = recov("law", *runs, "--out", Path("runs", "law", "language-models"))
    results = {cell["policy"]: {key: cell[key] for key in KEPT} for cell in cells}
    write_json(Path(__file__).parent / "results" / "law_models.json", results)
