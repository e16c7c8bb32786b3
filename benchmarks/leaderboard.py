"""Two models on `operations-easy`: without faults, with faults, and with faults behind the guard.

Run `python benchmarks/leaderboard.py [MODEL]... [ARM]...` in the checkout, where MODEL is granite
or smollm3, and ARM is faults, guarded or no-faults. Runs go to runs/language-models and resume from
there. It writes results/leaderboard.json as each run ends.
"""

import sys
from collections.abc import Iterable

from served import GRANITE, SMOLLM3, Json, difference, played, record, serving, summary

MODELS = {"granite": GRANITE, "smollm3": SMOLLM3}
EPISODES = {"granite": 100, "smollm3": 45}  # enough for 150 incidents each
MAX_REPLIES = 8  # SmolLM3 can send all its calls again in every reply, which takes minutes
ARMS: dict[str, Json] = {"faults": {}, "guarded": {"guarded": True}, "no-faults": {"inject": 0}}


def measure(model: str, arms: Iterable[str]) -> None:
    reports = {}
    with serving(MODELS[model]) as policy:
        for arm in arms:
            report = reports[arm] = played(
                f"{model}-{arm}",
                policy | {"max_replies": MAX_REPLIES},
                episodes=EPISODES[model],
                **ARMS[arm],
            )
            result = summary(report)
            if arm == "guarded" and "faults" in reports:
                result["less_faults"] = difference(report, reports["faults"])
            record("leaderboard", report.policy, result)


if __name__ == "__main__":
    models, arms = ([name for name in known if name in sys.argv[1:]] for known in (MODELS, ARMS))
    if len(models + arms) < len(sys.argv[1:]):
        sys.exit(__doc__)
    for name in models or MODELS:
        measure(name, arms or ARMS)
