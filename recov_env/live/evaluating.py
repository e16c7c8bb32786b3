"""`live.evaluate`: from agents and tools to reports."""

import dataclasses
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from recov_env._util.errors import brief, flag, whole_number
from recov_env._util.files import StrPath
from recov_env._util.hashing import identity_of
from recov_env._util.workers import Workers
from recov_env.core import defaults
from recov_env.core.incidents.costs import CostArguments, Costs
from recov_env.core.noise import NoiseArgument, load_noise
from recov_env.envs.live.conversation import ClaimsSuccess, checked_claims
from recov_env.envs.live.settings import Clock, LiveSettings
from recov_env.evaluation.driver import Collector, Evaluation, Progress, no_progress
from recov_env.evaluation.incidents.report import INTERRUPTED, LiveReport, make_live_report
from recov_env.evaluation.report import warn_of
from recov_env.evaluation.run_store import Run, scratch_run
from recov_env.evaluation.stored import lost_episodes
from recov_env.live.agents import Agent, RecoveryAgent, load_agent
from recov_env.live.rollouts import Rollouts
from recov_env.policies.chat import TurnPolicy
from recov_env.policies.llm.backend import NoReplyError
from recov_env.policies.loading import PolicyArgument
from recov_env.tasks.live.loading import load_tools
from recov_env.tasks.live.sources import TaskSource, ToolsArgument
from recov_env.tasks.live.task import Judge
from recov_env.tasks.plans.domain import Domain

_FOLDER = "writing"
_LOST_FOR_GOOD = "an earlier try lost it after a write, so play the run anew in another folder"

_MOST_AT_ONCE = 1024


@dataclass(frozen=True)
class WriteMarks:
    """An empty file for each episode of one agent's that has written, and is not stored yet.

    Files, since a worker process must leave its mark before the write, and may then be killed.
    """

    run_folder: Path
    index: int  # of the agent
    command_pid: int = field(default_factory=os.getpid)

    def __call__(self, number: int) -> None:
        (self.run_folder / _FOLDER).mkdir(exist_ok=True)
        self._path(number).touch()
        # A worker outlives a killed command for a moment, and the next may have read the marks.
        if self.command_pid not in (os.getpid(), os.getppid()):
            os._exit(1)

    def unfinished(self, run: Run) -> set[int]:
        """The episodes that cannot be played again. The marks of stored ones are cleared."""
        paths = (self.run_folder / _FOLDER).glob(f"{self.index}-[0-9]*")
        marked = {int(path.name.partition("-")[2]) for path in paths}
        stored = run.numbers(f"episodes/{self.index}")
        for number in marked & stored:
            self._path(number).unlink()
        with suppress(OSError):  # unless it is empty
            (self.run_folder / _FOLDER).rmdir()
        return marked - stored

    def _path(self, number: int) -> Path:
        return self.run_folder / _FOLDER / f"{self.index}-{number}"


def _refuse_used(run: Run, agents: int) -> None:
    stored = sum(len(run.numbers(f"episodes/{index}")) for index in range(agents))
    if stored or any((run.folder / _FOLDER).glob("[0-9]*-[0-9]*")):
        raise ValueError(
            f"{run.folder} already holds this run, with {stored} of its episodes stored. Give "
            "--resume (resume=True) to keep them and play the rest, or choose another folder"
        )


def evaluate(
    agent: PolicyArgument,
    tools: ToolsArgument | Domain | StrPath,
    *,
    prompts: Sequence[str] | None = None,
    split: str | None = None,
    episodes: int = defaults.LIVE_EPISODES,
    seed: int = 0,
    inject: float = defaults.INJECT,
    noise: NoiseArgument = defaults.NOISE,
    clock: Clock | None = None,
    turn_seconds: float = 0,
    claims_success: ClaimsSuccess | None = None,
    is_done: Judge | None = None,
    guarded: bool = False,
    name_remedies: bool = False,
    priors: bool = True,
    agent_timeout: float = defaults.AGENT_TIMEOUT,
    concurrency: int | None = None,
    workers: int = 1,
    name: str | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    wandb: bool | str = False,
    **costs: Unpack[CostArguments],
) -> LiveReport:
    """Inject faults into real tools, and measure the regret of each decision that follows one.

    The tools really run, and a duplicate write really happens. Point them at a sandbox.

    Args:
        agent: A function of `episode`, sync or async, which is handed an `Episode` and runs its own
            loop; a function of `(messages, tools)` that gives a reply; or the path of a .py file
            or a .yaml language model. Where the task states its calls, also "oracle", "careful",
            "backoff", "retry", "give-up" or "bluff"; or an SB3 model of ToolIncident, or its path.
            These make the stated calls, and choose only how to recover.
        tools: A list of `Tool`, or a `Task`; a function that makes either afresh for each episode,
            and may take a seeded `random.Random`; a `Domain`; or a built-in suite: "operations",
            "operations-easy", "workflows" or "bfcl".
        prompts: For your own tools, the tasks, which the episodes take in turn.
        split: For a suite or a Domain, "test" (the default), "train" or "all".
        episodes: How many episodes to play.
        seed: Decides the faults. Agents given the same seed face the same ones.
        inject: The chance that a new call fails, and so begins an incident.
        noise: The mix of faults and their lengths: a mapping or a noise file. Its total rate
            matters only to `regret_per_1000_calls`.
        clock: "real", on which the time that really passes counts too, or "virtual". The default
            is "real" for an agent that runs its own loop.
        turn_seconds: On the virtual clock, the time that each call or reply takes.
        claims_success: Tells from the agent's answer whether it claims success.
        is_done: For your own tools, tells from the answer's text, or from your own records,
            whether the task got done. It gives the report its `tsr`.
        guarded: Put `guard` around each tool, with the same noise and costs.
        name_remedies: Let the instructions say what each fallback and check is for.
        priors: Let the instructions say how faults tend to behave, which the oracle knows.
        agent_timeout: The seconds with no call, after which an agent's own loop has hung.
        concurrency: How many episodes run at a time. By default 1, or a language model's own.
        workers: How many local processes share the episodes.
        name: The agent's name in reports.
        out: A folder that stores the run as it goes.
        resume: Keep the episodes that `out` holds, and play the rest. Without this, a folder that
            holds any is refused.
        wandb: True, or a project's name, to log the metrics to Weights & Biases.
        **costs: As for ToolIncident-v1: `deadline` and `tick` in seconds, `time_cost`,
            `call_cost`, `fallback_cost` and `harm`. Each task of `operations` has its own, and
            takes only the two costs of a call.

    Returns:
        A `LiveReport`, with ERR per incident, where the regret came from, and the duplicates.

    Example:
        >>> from recov_env import live
        >>> def weather(city: str) -> str:
        ...     return "sunny"
        >>> def agent(episode):
        ...     for _ in range(4):
        ...         try:
        ...             return episode.tools()["weather"]("Oslo")
        ...         except faults.ToolError:
        ...             pass
        >>> tools = [live.Tool(weather, "read")]
        >>> report = live.evaluate(agent, tools, episodes=200, inject=1, claims_success=bool)
        >>> next(iter(report.regret_by_mistake))
        'gave up when it should have waited'
    """
    source = load_tools(tools, prompts, split, is_done, costs=costs)
    settings = LiveSettings(
        Costs.of(costs),
        load_noise(noise),
        seed,
        inject,
        clock,
        turn_seconds,
        name_remedies,
        guarded,
        priors,
    )
    evaluation = LiveEvaluation(
        source,
        settings,
        episodes,
        claims_success,
        concurrency,
        workers=Workers(workers),
        resume=flag("resume", resume),
    )
    agents = [load_agent(agent, agent_timeout)]
    names = evaluation.names_of(agents, None if name is None else [name])
    (report,) = evaluation.run(agents, out, wandb, names=names)
    warn_of([report])
    return report


@dataclass(frozen=True)
class LiveEvaluation(Evaluation[Agent, LiveReport]):
    """An evaluation on whole tasks with real tools."""

    command = "live"

    source: TaskSource
    settings: LiveSettings
    episodes: int
    claims_success: ClaimsSuccess | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        whole_number("episodes", self.episodes, 1, defaults.MOST_LIVE_EPISODES)
        if self.concurrency is not None:
            whole_number("concurrency", self.concurrency, 1, _MOST_AT_ONCE)
        checked_claims(self.claims_success)

    def names_of(self, agents: Sequence[Agent], given: Sequence[str] | None) -> Sequence[str]:
        """The names that the user has given, or else the agents' own."""
        names = given or [agent.name + ", guarded" * self.settings.guarded for agent in agents]
        if len(names) != len(agents) or not all(isinstance(each, str) and each for each in names):
            raise ValueError(f"name must be one text for each agent, not {brief(names)}")
        return names

    def reports(
        self, policies: Sequence[Agent], run: Run | None = None, progress: Progress = no_progress
    ) -> list[LiveReport]:
        if run and not self.resume:
            _refuse_used(run, len(policies))
        return super().reports(policies, run, progress)

    def report(
        self,
        policy: Agent,
        run: Run | None = None,
        index: int = 0,
        progress: Progress = no_progress,
    ) -> LiveReport:
        # A suite's writes are in memory, so its episodes can be played again.
        marks = WriteMarks(run.folder, index) if run and not self.source.suite else None
        with nullcontext(run) if run else scratch_run() as store:
            left_out = self._fill(store, index, self._rollouts(policy), marks, progress)
            records, lost = store.each(f"episodes/{index}"), lost_episodes(store, index).values()
            described = self.described([policy])
            return make_live_report(policy.name, described, 0, records, left_out, lost)

    def _fill(
        self, store: Run, index: int, play: Rollouts, marks: WriteMarks | None, progress: Progress
    ) -> Counter[str]:
        """Plays the episodes that the store lacks. Gives the count of those left out, by reason."""
        written = marks.unfinished(store) if marks else set()
        errors = {
            number: NoReplyError(record["reason"], _LOST_FOR_GOOD, passing=False)
            for number, record in lost_episodes(store, index).items()
            if record["has_written"]
        }
        unplayable = {number: errors.get(number) for number in written}

        def keep(number: int, error: NoReplyError) -> None:
            record = {"reason": error.reason, **error.record}
            store.add(f"lost/{index}", [(number, record)], replace=True)

        play = dataclasses.replace(play, on_write=marks) if marks else play
        # A worker opens a language model anew for each share, so those are larger.
        share = play.width * (8 if isinstance(play.agent, TurnPolicy) else 2)
        progress(len(unplayable))
        collector = Collector(play, share, self.workers, on_loss=keep, unplayable=unplayable)
        left_out = collector.fill(store, f"episodes/{index}", range(self.episodes), progress)
        if marks:
            marks.unfinished(store)
        return left_out + Counter({INTERRUPTED: len(written - errors.keys())})

    def _rollouts(self, agent: Agent) -> Rollouts:
        if self.settings.guarded and isinstance(agent, RecoveryAgent) and agent.name == "oracle":
            raise ValueError("the oracle must see each fault from its start, so it takes no guard")
        is_virtual = isinstance(agent, TurnPolicy | RecoveryAgent) or self.settings.turn_seconds
        clock = self.settings.clock or ("virtual" if is_virtual else "real")
        settings = dataclasses.replace(self.settings, clock=clock)
        width = self.concurrency or (1 if self.source.shares_state else agent.width)
        return Rollouts(self.source, settings, agent, self.claims_success, width)

    def described(self, policies: Sequence[Agent]) -> dict[str, Any]:
        rollouts = list(map(self._rollouts, policies))
        claims = self.claims_success and identity_of(self.claims_success)
        described = self.settings.described(self.episodes, self.source.to_dict())
        return described | {
            "policies": [each.agent.identity() for each in rollouts],
            "clocks": [each.settings.clock for each in rollouts],
            "suite": self.source.suite,
            "tools": self.source.identity(),
            "claims_success": claims,
        }
