"""ToolRecoveryLive-v0 as a verifiers environment. examples/verifiers gives it a name to load."""

# ruff: noqa: E402

from collections.abc import Iterator
from typing import Any, Literal

from recov_env._util.errors import require

require("verifiers", "verifiers")

import verifiers.v1 as vf
from openai import AsyncOpenAI
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig

from recov_env.core import defaults
from recov_env.integrations.episodes import REWARDS, answers, make_env, openings

__all__ = ["RecoveryEnv", "RecoveryHarness", "RecoveryTaskset"]


class RecoveryData(vf.TaskData):
    seed: int
    episode: int
    arguments: dict[str, Any]  # of ToolRecoveryLive-v0


class RecoveryTask(vf.Task[RecoveryData]):
    """One episode. All its rollouts meet the same faults."""


class RecoveryTasksetConfig(vf.TasksetConfig):
    tools: str = defaults.LIVE_SUITE
    """A live suite."""
    split: Literal["train", "test", "all"] = "test"
    episodes: int = defaults.LIVE_EPISODES
    seed: int = 0
    reward: Literal["return", "regret"] = "return"
    inject: float = defaults.INJECT
    """The chance that a call fails."""
    arguments: dict[str, Any] = {}  # noqa: RUF012
    """Any others of ToolRecoveryLive-v0."""


class RecoveryTaskset(vf.Taskset[RecoveryTask, RecoveryTasksetConfig]):
    """The episodes that `live.evaluate` plays with the same arguments."""

    def load(self) -> Iterator[RecoveryTask]:
        config = self.config
        named = config.model_dump(include={"tools", "split", "reward", "inject"})
        arguments = named | config.arguments
        for info in openings(arguments, config.seed, config.episodes):
            system, prompt = (message["content"] for message in info["messages"])
            data = RecoveryData(
                name=info["task"],
                system_prompt=system,
                prompt=prompt,
                seed=config.seed,
                episode=info["episode"],
                arguments=arguments,
            )
            yield RecoveryTask(data, config.task)


class RecoveryHarness(vf.Harness[vf.HarnessConfig]):
    """Steps the env with each of the model's replies, in this process. It runs no code."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: Any,
        trace: vf.Trace,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: RecoveryData,
    ) -> ProgramResult:
        env = make_env(data.arguments)
        _, info = env.reset(seed=data.seed, options={"episode": data.episode})
        messages: list[Any] = [
            {"role": "system", "content": data.system_prompt},
            {"role": "user", "content": data.prompt},
        ]
        is_over = False
        try:
            # verifiers' proxy stands between, and does the retrying.
            async with AsyncOpenAI(base_url=endpoint, api_key=secret, max_retries=0) as client:
                while not is_over:
                    completion = await client.chat.completions.create(
                        model=ctx.model, messages=messages, tools=info["tools"]
                    )
                    reply = completion.choices[0].message.model_dump(exclude_none=True)
                    _, _, terminated, truncated, info = env.step(reply)
                    messages += [reply, *answers(reply, info["responses"])]
                    is_over = terminated or truncated
        finally:  # one of verifiers' limits may have stopped it, which is settled as any cut-off
            summary, reward = env.summary(), data.arguments["reward"]
            trace.record_reward(reward, summary[REWARDS[reward]])
            trace.record_metrics(summary)
        return ProgramResult(0, "", "")


class RecoveryEnvConfig(vf.EnvConfig):
    player: vf.AgentConfig = vf.AgentConfig(runtime=SubprocessConfig())
    """The model under test. Unlike verifiers' default, it needs no sandbox in a cloud."""


class RecoveryEnv(vf.Env[RecoveryEnvConfig]):
    def __init__(self, config: RecoveryEnvConfig) -> None:
        if (harness := config.player.harness) and harness.id != config.taskset.id:
            raise ValueError(
                f"the harness {harness.id!r} cannot call this environment's tools: leave out "
                "--env.player.harness"
            )
        super().__init__(config)

    async def run(self, task: RecoveryTask, agents: vf.Agents) -> None:
        await agents.player.run(task)
