"""Two models on `operations-easy`: without faults, with faults, and with faults behind the guard.

Run `python benchmarks/leaderboard.py [MODEL]` in the checkout, where MODEL is granite or smollm3.
Runs go to runs/language-models and resume from there. It writes results/leaderboard.json as each
run ends.
"""

import sys

from served import GRANITE, SMOLLM3, Json, difference, played, record, serving, summary

MODELS = {"granite": GRANITE, "smollm3": SMOLLM3}
EPISODES = {"granite": 100, "smollm3": 45}  # enough for 150 incidents each
MAX_REPLIES = 8  # SmolLM3 can send all its calls again in every reply, which takes minutes
ARMS: dict[str, Json] = {"faults": {}, "guarded": {"guarded": True}, "no-faults": {"inject": 0}}


def measure(model: str) -> None:
    reports = {}
    with serving(MODELS[model]) as policy:
        for arm, settings in ARMS.items():
            report = reports[arm] = played(
                f"{model}-{arm}",
                policy | {"max_replies": MAX_REPLIES},
                episodes=EPISODES[model],
                **settings,
            )
            result = summary(report)
            if arm == "guarded":
                result["less_faults"] = difference(report, reports["faults"])
            record("leaderboard", report.policy, result)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= MODELS.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or MODELS:
        measure(name)
