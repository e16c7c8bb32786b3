"""PALADIN with real tool calls: Granite 350M on `operations-easy`.

Run `python benchmarks/paladin_live.py [METHOD]...` in the checkout, after `leaderboard.py granite`,
whose runs are the untuned model's. METHOD is paladin, variant, longer, reflect or critic. Runs go
to runs/language-models and resume from there. It writes results/paladin_live.json as each run ends.
"""

import sys
from pathlib import Path

from commands import recov
from leaderboard import MAX_REPLIES
from served import (
    EPISODES,
    GRANITE,
    LIMITS,
    RUNS,
    SUITE,
    Json,
    difference,
    figures,
    played,
    policy_file,
    record,
    serving,
    stored,
    summary,
)

from recov_env._util.files import read_document, write_json

RECIPE = Path("baselines", "paladin_live.yaml")
STEPS, BATCH_SIZE = (read_document(RECIPE)[name] for name in ("steps", "batch_size"))
LATER_RATE = 0.0002  # at the recipe's rate, a second round's first update undoes the first round
BARE = "--no-diagnoses", "--hints", 0
PROMPTED_EPISODES = 40  # reflect and critic ask the model several times a turn
AGENTS: dict[str, Json] = {
    "paladin": {"agent": "paladin", "retrieval": "hybrid"},
    "variant": {},
    "longer": {},
    "reflect": {"agent": "reflect", "max_replies": MAX_REPLIES},  # as for the model without them
    "critic": {"agent": "critic", "max_replies": MAX_REPLIES},
}


def fine_tune(
    name: str, steps: int, *data_options: object, start: Path | None = None, **changes: object
) -> Path:
    if not (data := RUNS / f"{name}.jsonl").exists():
        how = "--tools", SUITE, "--inject", 0.6, "--no-priors", *data_options
        recov("paladin", "live-data", *how, "--count", steps * BATCH_SIZE, "--out", data)
    recipe = RUNS / f"{name}-recipe.yaml"
    write_json(recipe, read_document(RECIPE) | changes | {"steps": steps})
    options = "--recipe", recipe, *(("--start", start) if start else ())
    recov("paladin", "train", data, *options, "--out", RUNS / name)
    return RUNS / name


def by_the_paper() -> Path:
    return fine_tune("paladin", STEPS, "--retrieval", "hybrid")


def by_our_variant() -> Path:
    """It has as many steps: half on the oracle's episodes, and half on the model's own."""
    first = fine_tune("variant-first", STEPS // 2, *BARE)
    with serving(GRANITE._replace(adapter=first / "adapter")) as policy:
        player = "--player", policy_file("variant-player", LIMITS | policy)
        return fine_tune(
            "variant", STEPS // 2, *BARE, *player, start=first, learning_rate=LATER_RATE
        )


def for_longer() -> Path:
    """The variant's first round alone, with twice the other methods' steps."""
    return fine_tune("longer", 2 * STEPS, *BARE, dtype="bfloat16")


def record_beside_untuned(method: str, policy: Json, arm: str, episodes: int) -> None:
    name, untuned = f"{method}-{arm}", stored(f"granite-{arm}", episodes)
    report = played(name, policy, inject=int(arm == "faults"), episodes=episodes)
    record("paladin_live", name, summary(report) | {"less_untuned": difference(report, untuned)})


def measure(method: str) -> None:
    tune = {"paladin": by_the_paper, "variant": by_our_variant, "longer": for_longer}.get(method)
    with serving(GRANITE._replace(adapter=tune and tune() / "adapter")) as policy:
        for arm in ("faults", "no-faults") if tune else ("faults",):
            record_beside_untuned(
                method, policy | AGENTS[method], arm, EPISODES if tune else PROMPTED_EPISODES
            )


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= AGENTS.keys():
        sys.exit(__doc__)
    beside_prompted = stored("granite-faults", PROMPTED_EPISODES)
    record("paladin_live", "untuned-faults", figures(beside_prompted))
    for each in sys.argv[1:] or AGENTS:
        measure(each)
