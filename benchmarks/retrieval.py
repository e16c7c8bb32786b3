"""How often each retriever finds an exemplar of the right fault, and abstains when it should.

A threshold is the multiple of 0.05 that makes the fewest mistakes on the train wordings and on the
unrelated texts kept for that. `hybrid` has none. It was developed on the bank, its paraphrases and
`development_sets`. Write no paraphrase for a text in `held_out_sets`, or it is held out no longer.

Run `python benchmarks/retrieval.py`; it writes results/retrieval.json. While tuning, add
`--development`, which only prints the scores on the development sets.
"""

import argparse
import csv
import difflib
from pathlib import Path
from typing import Any, get_args

from scipy import stats

from recov_env._util.files import read_document, write_json
from recov_env.envs.chat.wordings import WORDINGS, wordings
from recov_env.policies.exemplars.retrieval import (
    PARAPHRASES,
    THRESHOLDS,
    VERSION,
    Method,
    Paraphrases,
    Retriever,
    load_bank,
    plain,
)

HERE = Path(__file__).parent
TEXTS = read_document(HERE / "reworded_errors.yaml")
DEVELOPMENT = read_document(HERE / "development_errors.yaml")
NEAR_COPY = 0.8  # difflib's ratio

Labelled = list[tuple[str, str | None]]  # a text, and its fault if it has one


def of_split(split: str) -> Labelled:
    return [
        (text.format(tool="get_order", seconds=2), event.name.lower())
        for event in WORDINGS
        for text in wordings(event, split)
    ]


def reworded(document: Any) -> Labelled:
    return [(text, fault) for fault, each in document["reworded"].items() for text in each]


def unrelated(texts: list[str]) -> Labelled:
    return [(text, None) for text in texts]


def real(name: str) -> Labelled:
    """Messages from public threads, each after its status. No exemplar is for `not_a_fault`."""
    with (HERE / "error_messages" / f"{name}.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    faults = {exemplar.fault for exemplar in load_bank()}
    return [(f"{r['status']} {r['text']}".strip(), r["kind"]) for r in rows if r["kind"] in faults]


def without_near_copies(texts: Labelled) -> Labelled:
    """One model wrote these and the paraphrases, so some may coincide."""
    lists = Paraphrases.read_file(PARAPHRASES, VERSION).failures.values()
    known = [plain(text) for each in lists for text in each]
    return [
        one for one in texts if not difflib.get_close_matches(plain(one[0]), known, 1, NEAR_COPY)
    ]


def development_sets() -> dict[str, Labelled]:
    return {
        "train_wordings": of_split("train"),
        "development_reworded": reworded(DEVELOPMENT),
        "development_unrelated": unrelated(DEVELOPMENT["unrelated"]),
        "development_real": real("development"),
    }


def held_out_sets() -> dict[str, Labelled]:
    return {
        "test_wordings": of_split("test"),
        "reworded": reworded(TEXTS),
        "both": [*of_split("test"), *reworded(TEXTS)],
        "reworded_without_near_copies": without_near_copies(reworded(TEXTS)),
        "unrelated": unrelated(TEXTS["unrelated"]["for_testing"]),
        "real": real("held_out"),
    }


def best_threshold(retriever: Retriever) -> float:
    tuning = [*of_split("train"), *unrelated(TEXTS["unrelated"]["for_thresholds"])]
    found = [(*retriever.nearest(text), fault) for text, fault in tuning]

    def right(threshold: float) -> int:
        return sum((one.fault if near >= threshold else None) == f for one, near, f in found)

    return max((n / 20 for n in range(20)), key=right)


def score(retriever: Retriever, texts: Labelled) -> dict[str, Any]:
    right = sum(getattr(retriever.find(text), "fault", None) == fault for text, fault in texts)
    interval = [round(float(end), 3) for end in stats.binomtest(right, len(texts)).proportion_ci()]
    return {"right": right, "of": len(texts), "accuracy_ci": interval}


def measure(method: Method, sets: dict[str, Labelled]) -> dict[str, Any]:
    retriever = Retriever(load_bank(), method)
    scores = {name: score(retriever, texts) for name, texts in sets.items()}
    if method not in THRESHOLDS:
        return scores
    return {"best_threshold": best_threshold(retriever), "threshold": THRESHOLDS[method], **scores}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="score nothing held out")
    is_tuning = parser.parse_args().development
    sets = development_sets() | ({} if is_tuning else held_out_sets())
    results = {method: measure(method, sets) for method in get_args(Method)}
    print(results)
    if not is_tuning:
        write_json(HERE / "results" / "retrieval.json", results)
