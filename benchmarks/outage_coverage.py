"""How often `recov fit`'s 95% intervals hold the true length of outages, for several clients.

Run `python benchmarks/outage_coverage.py [LOGS]`; it writes results/outage_coverage.json.
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
from call_log import timed_calls

from recov_env._util.files import write_json
from recov_env.core.noise import IncidentRates
from recov_env.logs.fitting.incidents import count_incidents
from recov_env.logs.fitting.lengths import in_seconds

Sleeps = Callable[[Random], list[float]]

MEAN = 40  # seconds. Lengths are exponential, so what is left of a shared outage has the same law.
CLIENTS: dict[str, tuple[Sleeps, bool]] = {
    "never past 3 s": (lambda _: [1, 1, 1], False),
    "1, 2 and 4 s": (lambda _: [1, 2, 4], False),
    "jitter, up to 2 minutes": (lambda rng: [rng.uniform(0, 2**n) for n in range(7)], False),
    "1, 2 and 4 s, shared outages": (lambda _: [1, 2, 4], True),
}


def measure(sleeps: Sleeps, shared: bool, logs: int) -> dict[str, float]:
    """Coverage is over all the points of `outage_seconds`."""
    held, at_60 = [], []
    for seed in range(logs):
        calls = timed_calls(
            15_000 if shared else 2000,
            sleeps,
            lambda rng: rng.expovariate(1 / MEAN),
            shared=shared,
            seed=seed,
        )
        tally = count_incidents(calls, 1, 120).tallies["shelf"]
        points, intervals = in_seconds(tally, 0, IncidentRates())["outage_seconds"]
        for (seconds, share), (low, high) in zip(points, intervals, strict=True):
            true = 1 - math.exp(-seconds / MEAN)
            held.append(low <= true <= high)
            if seconds == 60:
                at_60.append((abs(share - true), high - low))
    error, width = np.mean(at_60, axis=0)
    found = {"coverage": np.mean(held), "error_at_60_s": error, "width_at_60_s": width}
    return {name: round(float(value), 3) for name, value in found.items()}


if __name__ == "__main__":
    logs = int(sys.argv[1]) if sys.argv[1:] else 40
    results = {name: measure(*client, logs) for name, client in CLIENTS.items()}
    print(results)
    write_json(Path(__file__).parent / "results" / "outage_coverage.json", {"logs": logs} | results)
