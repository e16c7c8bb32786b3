"""The built-in agents on the test split of each live suite. operations.py has that suite's.

Run `python benchmarks/live_suites.py` in the checkout. It writes results/live_suites.json.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from recov_env import live
from recov_env._util.files import write_json
from recov_env.tasks.live.suites.source import SUITES, load_suite

AGENTS = ("oracle", "careful", "backoff", "retry", "give-up", "bluff")
EPISODES = 1000
FIELDS = (
    *("err", "err_ci", "err_rollout", "err_rollout_ci", "rr", "rr_ci", "tsr", "tsr_ci"),
    *("payoff", "payoff_ci", "duplicates", "undecided", "incidents", "cancelled", "mishaps"),
)


def measure(suite: str) -> dict[str, Any]:
    reports = {agent: live.evaluate(agent, suite, episodes=EPISODES) for agent in AGENTS}
    played, left_out = load_suite(suite, "all").selection
    return {
        "episodes": EPISODES,
        "settings": reports["oracle"].settings,
        "both_splits": {"tasks": len(played), "left_out": Counter(left_out.values())},
        "agents": {
            agent: {field: getattr(report, field) for field in FIELDS}
            for agent, report in reports.items()
        },
    }


if __name__ == "__main__":
    results = {suite: measure(suite) for suite in SUITES if suite != "operations"}
    write_json(Path(__file__).parent / "results" / "live_suites.json", results)
