"""`evaluate`, and the choice of the plan or the incident evaluation that its arguments make."""

from collections.abc import Sequence
from typing import Any, Literal, cast, overload

from recov_env._util.errors import flag
from recov_env._util.files import StrPath
from recov_env._util.workers import Workers
from recov_env.core import defaults
from recov_env.envs.incident_settings import incident_env_of
from recov_env.envs.settings import EnvArguments
from recov_env.evaluation.driver import Evaluation
from recov_env.evaluation.incidents.evaluation import IncidentEvaluation
from recov_env.evaluation.incidents.report import LiveReport
from recov_env.evaluation.plans.evaluation import PlanEvaluation
from recov_env.evaluation.plans.report import Report
from recov_env.evaluation.report import warn_of
from recov_env.policies.incidents import env_trained_on, read_any
from recov_env.policies.loading import PolicyArgument, load_plan_policy
from recov_env.policies.wrappers.stack import Stack, Wrap


@overload
def evaluate(
    policy: PolicyArgument, *, env_id: Literal["ToolIncident-v0", "ToolIncident-v1"], **options: Any
) -> LiveReport: ...
@overload
def evaluate(policy: PolicyArgument, **options: Any) -> Report: ...
def evaluate(
    policy: PolicyArgument,
    *,
    env_id: str = defaults.ENV_ID,
    episodes: int = defaults.EPISODES,
    seed: int = 0,
    exact: bool = False,
    wrap: Wrap | None = None,
    chat: bool = False,
    guided: bool = True,
    wait_seconds: float | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    wandb: bool | str = False,
    workers: int = 1,
    ray: str | None = None,
    **arguments: Any,
) -> Report | LiveReport:
    """Measure a policy's regret and recovery, by default on the test split.

    Args:
        policy: A built-in's name, such as "playbook"; a `Policy`; a Stable-Baselines3 model; a
            function of `(messages, tools)` that gives a reply; or the path of a saved model, a .py
            file or a .yaml language model. Those that read text play in the chat env. For an agent
            that runs its own loop, use `live.evaluate`.
        env_id: "ToolRecovery-v0", or "ToolRecoveryHard-v0" for the tasks and observation of that.
            With "ToolIncident-v1" or "-v0", each episode is one failed call. A model that was
            trained on one of those, or a `tool`, selects it too.
        episodes: How many episodes to play.
        seed: Decides the episodes. Policies given the same seed face the same ones.
        exact: Compute the expected values, and play no episodes. Not for policies in chat.
        wrap: A function that puts an env inside the wrappers that the policy was trained in:
            Gymnasium's, or SB3's `VecEnv` wrappers. A model with its env attached needs none.
        chat: Send a numeric policy through the chat env too.
        guided: In chat, list the plan's tools in order.
        wait_seconds: In chat, the seconds that one `WAIT` stands for. By default those that the
            noise was fitted for, or 1.
        out: A folder that stores the run as it goes. The same call resumes it.
        resume: Trust the episodes that `out` holds. Without this, those of your own code are first
            played again, and must come out the same.
        wandb: True, or a project's name, to log the metrics to Weights & Biases.
        workers: How many local processes share the episodes.
        ray: The address of a Ray cluster to share them instead.
        **arguments: The environment's: `tasks`, `split`, `noise`, `budget`, `effort`, `harm`,
            `gamma`, `reward` and `observation`. `EnvArguments` explains them. Unless one is asked
            for, a model gets the observation that it was trained on. For an incident env, those of
            `IncidentArguments`.

    Returns:
        A `Report`, with each metric, its 95% interval, and where the regret came from. For an
        incident env, a `LiveReport`.

    Example:
        >>> evaluate("oracle", episodes=200).err
        0.0
        >>> report = evaluate("retry", episodes=200)
        >>> low, high = report.err_ci
        >>> 0 < low < report.err < high
        True
    """
    evaluation, policies = evaluation_of(
        [policy],
        env_id,
        arguments,
        episodes,
        seed,
        exact=exact,
        wrap=wrap,
        chat=chat,
        guided=guided,
        wait_seconds=wait_seconds,
        workers=Workers(workers, ray),
        resume=resume,
    )
    reports: list[Report | LiveReport] = evaluation.run(policies, out, wandb)
    warn_of(reports)
    return reports[0]


def evaluation_of(
    policies: Sequence[PolicyArgument],
    env_id: str,
    arguments: dict[str, Any],
    episodes: int,
    seed: int,
    *,
    exact: bool,
    wrap: Wrap | None = None,
    chat: bool,
    guided: bool,
    wait_seconds: float | None,
    workers: Workers,
    resume: bool,
) -> tuple[Evaluation[Any, Any], list[Any]]:
    """The evaluation in the model that these arguments call for, and the policies loaded for it."""
    policies = [read_any(policy) if wrap is None else policy for policy in policies]
    if incident_id := incident_env_of(env_id, arguments, map(env_trained_on, policies)):
        split = arguments.get("split")
        refuse_plan_options(
            exact=exact, wrap=wrap, chat=chat, wait_seconds=wait_seconds, split=split
        )
        incidents = IncidentEvaluation.of(incident_id, arguments, episodes, seed, workers, resume)
        return incidents, list(map(incidents.load, policies))
    plans = PlanEvaluation.of(
        cast(EnvArguments, arguments),
        episodes,
        seed,
        exact,
        env_id,
        guided=guided,
        wait_seconds=wait_seconds,
        workers=workers,
        resume=flag("resume", resume),
    )
    stack = None if wrap is None else Stack.made_by(wrap, plans.settings)
    loaded = [load_plan_policy(policy, flag("chat", chat), stack) for policy in policies]
    return plans.suited_to(loaded), loaded


def refuse_plan_options(**options: object) -> None:
    for name in (name for name, value in options.items() if value):
        raise ValueError(f"{name} is for the envs of plans, and not for an incident env")
