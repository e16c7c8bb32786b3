"""The ERR–ES law on real tools, by the incident, and where its authors are said to see it break.

Run `python benchmarks/law_live.py` in the checkout. Runs go to runs/law-live and resume from there.
It writes results/law_live.json. Each language model's cell is in the results of its own run.
"""

from pathlib import Path

from served import RESULTS, SUITE, law_of

from recov_env._util.files import write_json
from recov_env.core.incidents.costs import MOST_CALLS, Costs
from recov_env.core.incidents.recoveries import RECOVERIES, retrying
from recov_env.core.noise import NoiseArgument, load_noise
from recov_env.envs.live.settings import LiveSettings
from recov_env.live.agents import RecoveryAgent
from recov_env.live.evaluating import LiveEvaluation
from recov_env.tasks.live.suites.source import load_suite

RUNS = Path("runs", "law-live")
EPISODES = 500
NOISES: dict[str, NoiseArgument] = {
    "mixed": 0.3,
    "schema-drift": {"schema_drift": 0.3},
    # Half of the outages last from 15 to 60 s, and the others never end.
    "lasting": {"outage": 0.2, "gone": 0.1, "outage_seconds": [[15, 0], [60, 0.5]]},
}
AGENTS = {name: RECOVERIES[name] for name in ("careful", "backoff", "retry", "give-up", "bluff")}
AGENTS["unbounded"] = retrying(*[1] * MOST_CALLS)  # once a second, until the episode stops it

if __name__ == "__main__":
    results = {}
    agents = [RecoveryAgent(name, recovery, name) for name, recovery in AGENTS.items()]
    for condition, noise in NOISES.items():
        settings = LiveSettings(Costs(), load_noise(noise), 0, 1, None, 0, name_remedies=False)
        evaluation = LiveEvaluation(load_suite(SUITE, "test"), settings, EPISODES, resume=True)
        evaluation.run(agents, out=RUNS / condition)
        results[condition] = law_of(RUNS / condition)
    write_json(RESULTS / "law_live.json", results)
