"""The guard's exact ERR at the default noise and costs, as it comes and with declarations.

A case is deterministic, so playing the guard once on each gives its exact ERR. Run
`python benchmarks/guard_regret.py`. It writes results/guard_regret.json and prints the rows of
docs/results.md.
"""

import functools
import random
from pathlib import Path
from unittest.mock import patch

from recov_env._util.files import write_json
from recov_env.advice.incidents import exact
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.noise import Noise
from recov_env.guard.forks import RANDOM

TOOLS = {
    "a bare read": ToolSpec("read"),
    "a read with every helper": ToolSpec("read", True, False, True, True),
    "a bare write": ToolSpec("write"),
    "a write with every helper": ToolSpec("write", True, True, True, True),
    "a bare keyed write": ToolSpec("keyed"),
}
SETTLES_WITHIN = 10  # seconds


def exact_err(spec: ToolSpec, is_declared: bool) -> float:
    """`settles_within` is true of the tool, so the oracle that it is measured by knows it too."""
    if is_declared and spec.can_duplicate:
        spec = spec._replace(settles_within=SETTLES_WITHIN)
    problem = Problem.of(spec, Costs(), Noise.at_level(0.3), "")
    policy = functools.partial(exact.guarded, atomic=is_declared)
    with patch.object(RANDOM, "random", random.Random(0).random):  # it can move the last digit
        return round(exact.exact_err(problem, policy), 4)


def main() -> None:
    errs = {
        name: {"as_it_comes": exact_err(spec, False), "declared": exact_err(spec, True)}
        for name, spec in TOOLS.items()
    }
    results = {"settles_within": SETTLES_WITHIN, "exact_err": errs}
    write_json(Path(__file__).parent / "results" / "guard_regret.json", results)
    print(f"| tool | as it comes | with `atomic=True, settles_within={SETTLES_WITHIN}` |")
    print("| --- | --- | --- |")
    for name, row in errs.items():
        print(f"| {name} | {row['as_it_comes']:g} | {row['declared']:g} |")


if __name__ == "__main__":
    main()
