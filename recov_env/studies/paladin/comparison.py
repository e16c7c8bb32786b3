"""Agents side by side on the same episodes, each paired with the first."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from recov_env.evaluation.comparing import versus_first
from recov_env.evaluation.driver import Progress
from recov_env.evaluation.plans.evaluation import PlanEvaluation
from recov_env.evaluation.report import warn_of
from recov_env.policies.batch import BatchPolicy
from recov_env.policies.chat import ChatPolicy
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.policy import LlmPolicy
from recov_env.policies.loading import load_plan_policy

_UNTUNED = {"untuned": "plain", "critic": "critic", "reflect": "reflect"}


def contestants(policies: Sequence[str]) -> list[BatchPolicy | ChatPolicy]:
    """The agents to compare, each once, so two fine-tunes of a model share its untuned ones."""
    agents: dict[str, BatchPolicy | ChatPolicy] = {}
    for policy in policies:
        is_tuned = (Path(policy) / "policy.yaml").is_file()
        for agent in _ladder(Path(policy)) if is_tuned else [load_plan_policy(policy)]:
            agents.setdefault(agent.identity(), agent)
    return list(agents.values())


def _ladder(folder: Path) -> Iterator[BatchPolicy | ChatPolicy]:
    tuned = LlmConfig.read(folder / "policy.yaml")
    for name, agent in _UNTUNED.items():
        config = tuned.model_copy(update={"adapter": None, "retrieval": None, "agent": agent})
        yield LlmPolicy(config, f"{Path(config.model).name}, {config.mode}, {name}")
    yield from (load_plan_policy(folder / name) for name in ("policy.yaml", "retrieval.yaml"))


def measure(
    evaluation: PlanEvaluation,
    agents: Sequence[BatchPolicy | ChatPolicy],
    out: Path | None,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Reports on the agents. Each has its own stored run, so adding one replays no other."""
    reports = []
    for agent in agents:
        folder = out and out / re.sub(r"\W+", "-", agent.name).strip("-")[-100:]
        reports += evaluation.run([agent], folder, progress=progress)
    warn_of(reports)
    return versus_first(reports)
