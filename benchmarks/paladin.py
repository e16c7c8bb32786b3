"""Fine-tunes SmolLM2-135M-Instruct in three ways, and compares the agents on `workflows`.

Run `python benchmarks/paladin.py` in the checkout. Runs go to runs/paladin and resume from there.
It writes results/paladin.json.
"""

from pathlib import Path
from typing import Any

from commands import recov

from recov_env._util.files import write_json

RUNS = Path("runs", "paladin")
KEPT = ("episodes", "tsr", "rr", "csr", "step_efficiency", "err", "tokens_per_episode")


def tuned(name: str, data: tuple[object, ...], training: tuple[object, ...]) -> Path:
    file = RUNS / f"{name}.jsonl"
    if not (RUNS / name / "result.json").exists():
        recov("paladin", "data", "--count", 2000, "--retrieval", "embeddings", *data, "--out", file)
        recipe = ("--recipe", "baselines/paladin.yaml", *training)
        recov("paladin", "train", file, *recipe, "--out", RUNS / name, "--wandb")
    return RUNS / name


def compared(name: str, *arguments: object) -> dict[str, Any]:
    rows = recov("paladin", "compare", *arguments, "--out", RUNS / name)
    kept = [*KEPT, *(f"{key}_ci" for key in KEPT[1:]), "outcomes", "slips", "versus_first"]
    return {row["policy"]: {key: row.get(key) for key in kept} for row in rows}


FINE_TUNES = {
    "weighted": (("--flawed", 0.5), ()),
    "unweighted": (("--flawed", 0.5), ("--recovery-weight", 0)),
    "clean": (("--faults", 0), ()),
}


def main() -> None:
    weighted, unweighted, clean = (tuned(name, *how) for name, how in FINE_TUNES.items())
    exemplars = ("policies/exemplar.yaml", "exemplar")
    others = (unweighted / "policy.yaml", clean / "policy.yaml", *exemplars, "backoff", "playbook")
    off, on = weighted / "policy.yaml", weighted / "retrieval.yaml"
    results = {
        "test": compared("test", weighted, *others),
        "versus_backoff": compared("test", "backoff", off, on),
        "ablations": compared("test", off, on, unweighted / "policy.yaml"),
        "train": compared("train", on, "oracle", "--split", "train"),
        "oracle_on_test": compared("test", "oracle"),
    }
    write_json(Path(__file__).parent / "results" / "paladin.json", results)


if __name__ == "__main__":
    main()
