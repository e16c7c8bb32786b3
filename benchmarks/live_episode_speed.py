"""The oracle's live episodes on `workflows`, against those of the release 21f8157, on one core.

Run `python benchmarks/live_episode_speed.py` in a clone with its history. It writes
results/live_episode_speed.json.
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from release import ROOT, released

from recov_env._util.files import write_json

ROUNDS, EPISODES = 3, 1000

# The solves are warmed up on the train split, so each test task is new when the clock starts.
RATE = f"""
import time
from recov_env import live
live.evaluate("oracle", "workflows", split="train", episodes=200)
start = time.process_time()
live.evaluate("oracle", "workflows", episodes={EPISODES})
print({EPISODES} / (time.process_time() - start))
"""


def rate(checkout: Path) -> float:
    return float(subprocess.check_output([sys.executable, "-c", RATE], cwd=checkout))


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with released() as old:
        rounds = [(rate(ROOT), rate(old)) for _ in range(ROUNDS)]
    results = {
        "episodes_per_s": round(statistics.median(now for now, _ in rounds)),
        "release_episodes_per_s": round(statistics.median(then for _, then in rounds)),
        "ratio": round(statistics.median(now / then for now, then in rounds), 2),
    }
    write_json(Path(__file__).parent / "results" / "live_episode_speed.json", results)
    print(results)
