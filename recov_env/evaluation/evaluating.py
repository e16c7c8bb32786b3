"""`evaluate`: from policies to reports, by way of a stored run if one is asked for."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, cast, overload

from recov_env._util.errors import checked_seed, flag
from recov_env._util.files import StrPath
from recov_env._util.workers import ALONE, Workers
from recov_env.core import defaults
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.incident_settings import incident_env_of
from recov_env.envs.settings import EnvArguments, Settings, preset
from recov_env.evaluation import exact as exact_evaluation
from recov_env.evaluation.chat_rollouts import ChatTotals
from recov_env.evaluation.incidents import IncidentEvaluation
from recov_env.evaluation.live_report import LiveReport
from recov_env.evaluation.recording import recorded
from recov_env.evaluation.report import Report, make_report, warn_of
from recov_env.evaluation.run_store import Run
from recov_env.evaluation.runner import Progress, Sample
from recov_env.policies.batch import BatchPolicy, require_observation
from recov_env.policies.chat import ChatPolicy
from recov_env.policies.incidents import env_trained_on, read_any
from recov_env.policies.loading import PolicyArgument, load_policy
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
    pool, policy = Workers(workers, ray), read_any(policy) if wrap is None else policy
    if incident_id := incident_env_of(env_id, arguments, [env_trained_on(policy)]):
        refuse_plan_options(exact=exact, wrap=wrap, chat=chat, wait_seconds=wait_seconds)
        incidents = IncidentEvaluation.of(incident_id, arguments, episodes, seed, pool, resume)
        (found,) = incidents.run([incidents.load(policy)], out, wandb)
        warn_of([found])
        return found
    evaluation = Evaluation.of(
        cast(EnvArguments, arguments),
        episodes,
        seed,
        exact,
        env_id,
        guided=guided,
        wait_seconds=wait_seconds,
        workers=pool,
        resume=flag("resume", resume),
    )
    stack = None if wrap is None else Stack.made_by(wrap, evaluation.settings)
    loaded = load_policy(policy, flag("chat", chat), stack)
    (report,) = evaluation.suited_to([loaded]).run([loaded], out, wandb)
    warn_of([report])
    return report


def refuse_plan_options(**options: object) -> None:
    for name in (name for name, value in options.items() if value):
        raise ValueError(f"{name} is for the envs of plans, and not for an incident env")


@dataclass(frozen=True)
class Evaluation:
    """The episodes on which policies are measured."""

    settings: Settings
    episodes: int = 0  # 0 for exact evaluation
    seed: int = 0
    guided: bool = True
    wait_seconds: float | None = None
    workers: Workers = ALONE
    resume: bool = False
    env_id: str = defaults.ENV_ID
    observation_is_asked_for: bool = True

    @classmethod
    def of(
        cls,
        arguments: EnvArguments,
        episodes: int,
        seed: int,
        exact: bool = False,
        env_id: str = defaults.ENV_ID,
        **fields: Any,
    ) -> Self:
        """From a user's arguments, which are checked. The split is by default the test split."""
        episodes, seed = defaults.checked_episodes(episodes), checked_seed(seed)
        arguments = EnvArguments(split="test") | preset(env_id) | arguments
        settings = Settings.of(**arguments)
        if not settings.regret:
            raise ValueError("regret=False is for training: an evaluation needs the oracle")
        made = cls(settings) if flag("exact", exact) else cls(settings, episodes, seed, **fields)
        return replace(made, env_id=env_id, observation_is_asked_for="observation" in arguments)

    def suited_to(self, policies: Sequence[BatchPolicy | ChatPolicy]) -> Self:
        """With the observation that they were trained on, unless another was asked for."""
        trained_on = {policy.observation for policy in policies if policy.observation}
        if len(trained_on) > 1:
            raise ValueError(
                f"the policies were trained on different observations, {sorted(trained_on)}; "
                "evaluate each with an --out of its own, and recov report compares them"
            )
        if self.observation_is_asked_for or trained_on <= {self.settings.observation}:
            return self
        return replace(self, settings=replace(self.settings, observation=trained_on.pop()))

    @functools.cached_property
    def chat_config(self) -> ChatConfig:
        return ChatConfig(self.settings, self.guided, self.wait_seconds)

    def run(
        self,
        policies: Sequence[BatchPolicy | ChatPolicy],
        out: StrPath | None = None,
        wandb: bool | str = False,
        progress: Progress = lambda _: None,
    ) -> list[Report]:
        policies = self._checked(policies)
        in_chat = any(isinstance(policy, ChatPolicy) for policy in policies)
        identities = [policy.identity() for policy in policies]
        described = self.described(identities, self.chat_config if in_chat else None)

        def measure(run: Run | None) -> list[Report]:
            return [
                self.report(policy, run, f"episodes/{index}", progress)
                for index, policy in enumerate(policies)
            ]

        return recorded("eval", described, measure, out, wandb)

    def _checked(
        self, policies: Sequence[BatchPolicy | ChatPolicy]
    ) -> Sequence[BatchPolicy | ChatPolicy]:
        """Refuse what cannot work before a folder is bound to it."""
        _ = self.settings.engine  # building it refuses a budget that is too small
        for policy in policies:
            require_observation(policy.name, policy.observation, self.settings.observation)
        return policies if self.episodes else list(map(self._for_exact, policies))

    def _for_exact(self, policy: BatchPolicy | ChatPolicy) -> BatchPolicy:
        if isinstance(policy, ChatPolicy):
            raise ValueError(f"exact evaluation cannot run in chat, where {policy.name} plays")
        policy = policy.under(self.settings, exact=True)
        exact_evaluation.require_small_memory(policy)
        return policy

    def described(
        self, identities: Sequence[str], chat: ChatConfig | None = None
    ) -> dict[str, Any]:
        """The settings that a stored run is bound to."""
        return {
            "policies": identities,
            "exact": not self.episodes,
            "episodes": self.episodes,
            "seed": self.seed,
            **self.settings.to_dict(),
            **({"guided": chat.guided, "wait_seconds": chat.wait_seconds} if chat else {}),
            "env_id": defaults.CHAT_ENV_ID if chat else self.env_id,
            "observation": self.settings.observation,
        }

    def report(
        self,
        policy: BatchPolicy | ChatPolicy,
        run: Run | None = None,
        series: str = "",
        progress: Progress = lambda _: None,
    ) -> Report:
        if isinstance(policy, BatchPolicy) and not self.episodes:
            sums, breakdown = exact_evaluation.expected_sums(self.settings.engine, policy)
            progress(1)
            return make_report(policy.name, self.settings, None, sums, breakdown)
        sample = Sample(
            self.settings,
            self.seed,
            range(self.episodes),
            series,
            progress,
            self.workers,
            self.resume,
        )
        if isinstance(policy, BatchPolicy):
            totals, batches = None, sample.numeric(policy, run)
        else:
            batches = sample.in_chat(policy, self.chat_config, run, totals := ChatTotals())
        return make_report(policy.name, self.settings, self.seed, *sample.summed(batches), totals)
