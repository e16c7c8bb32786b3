"""The guard's exact ERR at the default noise and terms, as it comes and with declarations.

A case is deterministic, so playing the guard once on each gives its exact ERR. Run
`python benchmarks/guard_regret.py`. It writes results/guard_regret.json and prints the rows of
docs/results.md.
"""

import functools
import random
from pathlib import Path
from unittest.mock import patch

from recov_env._util.files import write_json
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.terms import Means, Terms
from recov_env.core.noise import Noise
from recov_env.guard.forks import RANDOM
from recov_env.live.advice import exact

TOOLS = {
    "a bare read": Means("read"),
    "a read with every means": Means("read", True, False, True, True),
    "a bare write": Means("write"),
    "a write with every means": Means("write", True, True, True, True),
    "a bare keyed write": Means("keyed"),
}
SETTLES_WITHIN = 10  # seconds


def exact_err(means: Means, is_declared: bool) -> float:
    """`settles_within` is true of the tool, so the oracle that it is measured by knows it too."""
    if is_declared and means.can_duplicate:
        means = means._replace(settles_within=SETTLES_WITHIN)
    problem = Problem.of(means, Terms(), Noise.at_level(0.3), "")
    policy = functools.partial(exact.guarded, atomic=is_declared)
    with patch.object(RANDOM, "random", random.Random(0).random):  # it can move the last digit
        return round(exact.exact_err(problem, policy), 4)


def main() -> None:
    errs = {
        name: {"as_it_comes": exact_err(means, False), "declared": exact_err(means, True)}
        for name, means in TOOLS.items()
    }
    results = {"settles_within": SETTLES_WITHIN, "exact_err": errs}
    write_json(Path(__file__).parent / "results" / "guard_regret.json", results)
    print(f"| tool | as it comes | with `atomic=True, settles_within={SETTLES_WITHIN}` |")
    print("| --- | --- | --- |")
    for name, row in errs.items():
        print(f"| {name} | {row['as_it_comes']:g} | {row['declared']:g} |")


if __name__ == "__main__":
    main()
