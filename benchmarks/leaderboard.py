"""Two models with native tool calls on live `workflows`, each plain and behind the guard.

Run `python benchmarks/leaderboard.py [MODEL]` in the checkout. Runs go to runs/live-models and
resume from there. It writes results/leaderboard_MODEL.json for each model.
"""

import sys
from pathlib import Path
from typing import Any

from live_runs import LARGE, SMALL, difference, played, summary

from recov_env._util.files import write_json

EPISODES = {SMALL: 336, LARGE: 56}  # for at least 150 and 30 incidents
# The large model writes all of a task's calls in one reply, and its caches take more memory.
SETTINGS = {SMALL: {}, LARGE: {"max_tokens": 256, "max_replies": 8, "concurrency": 12}}


def plain_and_guarded(model: str) -> dict[str, Any]:
    name, policy, episodes = Path(model).name, {"model": model, **SETTINGS[model]}, EPISODES[model]
    plain = played(name, policy, episodes)
    guarded = played(f"{name}-guarded", policy, episodes, guarded=True)
    gain = difference(guarded, plain)
    return {"plain": summary(plain), "guarded": summary(guarded), "guarded_less_plain": gain}


if __name__ == "__main__":
    for model in sys.argv[1:] or EPISODES:
        file = Path(__file__).parent / "results" / f"leaderboard_{Path(model).name}.json"
        write_json(file, plain_and_guarded(model))
