"""ToolRecoveryLive-v0 as an Inspect task: `inspect eval recov_env/tool_recovery`."""

# ruff: noqa: E402

import json
from typing import Any

from recov_env._util.errors import require

require("inspect", "inspect_ai")

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    get_model,
)
from inspect_ai.scorer import (
    Metric,
    SampleScore,
    Score,
    Scorer,
    Target,
    mean,
    metric,
    scorer,
    stderr,
)
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolInfo

from recov_env.core import defaults
from recov_env.envs.chat.transcript import Message
from recov_env.integrations.episodes import answers, make_env, openings

__all__ = ["recovery_scorer", "tool_recovery"]

_SUMMARY = "recov_env:summary"  # its key in a sample's store


@task
def tool_recovery(
    tools: Any = defaults.LIVE_SUITE,
    split: str | None = None,
    episodes: int = defaults.LIVE_EPISODES,
    seed: int = 0,
    **arguments: Any,
) -> Task:
    """Make an Inspect task of the episodes that `live.evaluate` plays with the same arguments.

    Args:
        tools: A suite's name, a `Domain`, or a function that makes a `live.Task`.
        split: For a suite or a Domain, "test" (the default), "train" or "all".
        episodes: How many samples.
        seed: Decides their tasks and their faults.
        **arguments: The others of ToolRecoveryLive-v0, such as `inject`.

    Returns:
        A task with its own solver, and `recovery_scorer`.
    """
    arguments |= {"tools": tools, "split": split or (None if callable(tools) else "test")}
    samples = [
        Sample(
            [_to_inspect(each) for each in info["messages"]],
            id=info["episode"] + 1,
            metadata={"episode": info["episode"], "task": info["task"]},
        )
        for info in openings(arguments, seed, episodes)
    ]
    return Task(samples, solver=_stepping(arguments, seed), scorer=recovery_scorer())


@solver(name="tool_recovery")
def _stepping(arguments: dict[str, Any], seed: int) -> Solver:
    """Inspect's own tool loop would answer bad calls itself, and run a reply's calls apart."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        env = make_env(arguments)
        _, info = env.reset(seed=seed, options={"episode": state.metadata["episode"]})
        tools = [ToolInfo.model_validate(each["function"]) for each in info["tools"]]
        is_over = False
        try:
            while not is_over:
                state.output = await get_model().generate(state.messages, tools)
                reply = _from_inspect(state.output.message)
                _, _, terminated, truncated, info = env.step(reply)
                is_over = terminated or truncated
                state.messages.append(state.output.message)
                state.messages.extend(map(_to_inspect, answers(reply, info["responses"])))
        finally:  # one of Inspect's limits may have stopped it, which is settled as any cut-off
            state.store.set(_SUMMARY, env.summary())
        return state

    return solve


@metric
def err() -> Metric:
    """Expected Recovery Regret: all the regret, divided by all the incidents."""

    def compute(scores: list[SampleScore]) -> float:
        incidents = _total(scores, "incidents")
        return _total(scores, "episode_regret") / incidents if incidents else float("nan")

    return compute


@metric
def total() -> Metric:
    """The sum over the samples."""

    def compute(scores: list[SampleScore]) -> float:
        return float(sum(each.score.as_float() for each in scores))

    return compute


@scorer(
    metrics=[
        err(),
        {"payoff": [mean(), stderr()], "is_success": [mean(), stderr()], "duplicates": [total()]},
    ]
)
def recovery_scorer() -> Scorer:
    """Scores each sample with its episode's summary: the payoff, the regret and the duplicates."""

    async def score(state: TaskState, target: Target) -> Score:
        if (summary := state.store.get(_SUMMARY)) is None:
            raise ValueError("recovery_scorer needs the solver of tool_recovery, so give no other")
        values = {name: float(value) for name, value in summary.items()}
        return Score(value={"is_success": float("nan")} | values)

    return score


def _total(scores: list[SampleScore], name: str) -> float:
    values: list[Any] = [each.score.as_dict()[name] for each in scores]
    return float(sum(values))


def _from_inspect(message: ChatMessageAssistant) -> Message:
    calls = [
        # Inspect empties arguments that it cannot read, and they must not pass for none.
        (call.id, call.function, "{" if call.parse_error else json.dumps(call.arguments))
        for call in message.tool_calls or ()
    ]
    listed = [
        {"id": key, "function": {"name": name, "arguments": text}} for key, name, text in calls
    ]
    return {"role": "assistant", "content": message.text} | (
        {"tool_calls": listed} if calls else {}
    )


def _to_inspect(message: Message) -> ChatMessage:
    if message["role"] == "tool":
        return ChatMessageTool(content=message["content"], tool_call_id=message["tool_call_id"])
    kind = ChatMessageSystem if message["role"] == "system" else ChatMessageUser
    return kind(content=message["content"])
