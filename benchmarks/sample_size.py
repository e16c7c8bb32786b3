"""How many episodes `err` and `err_rollout` need for ±0.01, on the test split of `controlled`.

Run `python benchmarks/sample_size.py`. It writes results/sample_size.json.
"""

import bisect
import math
from pathlib import Path

import numpy as np

import recov_env
from recov_env._util.files import write_json
from recov_env.evaluation.metrics import Ratio, mean_interval
from recov_env.policies.builtin import BUILT_IN

EPISODES = 200_000
HALF_WIDTH = 0.01


def by_variance(metric: Ratio) -> int:
    """For the estimate to fall within ±0.01 of the truth 95% of the time."""
    return math.ceil((1.96 * float(metric.numerator.std()) / HALF_WIDTH) ** 2)


def by_interval(metric: Ratio) -> int:
    """For the reported interval, which allows for unseen mistakes, to be 0.02 wide on average."""

    def is_narrow(size: int) -> bool:
        blocks = metric.numerator[: EPISODES // size * size].reshape(-1, size)
        widths = [np.ptp(mean_interval(block, metric.extremes)) for block in blocks]
        return bool(np.mean(widths) <= 2 * HALF_WIDTH)

    sizes = range(50, EPISODES // 4, 50)
    return sizes[bisect.bisect(sizes, False, key=is_narrow)]


def main() -> None:
    results = {}
    for policy in BUILT_IN:
        ratios = recov_env.evaluate(policy, episodes=EPISODES).ratios()
        results[policy] = {
            name: {
                "by_variance": by_variance(ratios[name]),
                "by_interval": by_interval(ratios[name]),
            }
            for name in ("err", "err_rollout")
        }
        print(policy, results[policy])
    write_json(Path(__file__).parent / "results" / "sample_size.json", results)


if __name__ == "__main__":
    main()
