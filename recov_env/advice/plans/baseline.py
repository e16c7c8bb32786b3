"""What the user does today, measured so that a playbook has something to beat."""

import math
from collections.abc import Sequence

from recov_env.advice.incidents.schedule import retry_name
from recov_env.envs.settings import Settings
from recov_env.evaluation.plans.evaluation import PlanEvaluation
from recov_env.evaluation.plans.exact import has_small_memory
from recov_env.evaluation.plans.report import Report
from recov_env.policies.batch import BatchPolicy
from recov_env.policies.builtin import BUILT_IN, retrying
from recov_env.policies.loading import load_plan_policy

_SAMPLED_EPISODES = 5000


def measure_retries(settings: Settings, seconds: Sequence[float], wait_seconds: float) -> Report:
    """The report on a client that sleeps for each of `seconds` in turn before it retries."""
    periods = [math.ceil(round(each / wait_seconds, 9)) for each in seconds]
    return PlanEvaluation(settings).report(retrying(retry_name(seconds), periods))


def measure_built_in(settings: Settings) -> Report:
    return PlanEvaluation(settings).report(BUILT_IN["playbook"])


def measure_policy(settings: Settings, policy: str, wait_seconds: float) -> Report:
    """The report on a policy: exact where that can be done, and otherwise sampled."""
    loaded = load_plan_policy(policy)
    is_exact = isinstance(loaded, BatchPolicy) and has_small_memory(loaded)
    episodes = 0 if is_exact else _SAMPLED_EPISODES
    return PlanEvaluation(settings, episodes, wait_seconds=wait_seconds).report(loaded)
