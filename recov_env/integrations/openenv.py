"""ToolRecoveryLive-v0 as an OpenEnv server."""

# ruff: noqa: E402

import functools
from typing import Any

from recov_env._util.errors import require, whole_number

require("openenv", "openenv")

from fastapi import FastAPI
from openenv.core.env_server.http_server import create_fastapi_app
from openenv.core.env_server.interfaces import Environment
from openenv.core.env_server.types import Action, Observation, State
from pydantic import Field

from recov_env.integrations.episodes import make_env

__all__ = ["RecoveryAction", "RecoveryEnvironment", "RecoveryObservation", "create_app"]


class RecoveryAction(Action):
    reply: str | dict[str, Any] = Field(description="Text, or an assistant message of OpenAI's.")


class RecoveryObservation(Observation):
    text: str = Field(description="The opening prompt, or the answers to the reply's calls.")
    messages: list[dict[str, Any]] = Field(description="The conversation, in OpenAI's format.")
    tools: list[dict[str, Any]] = Field(description="The tools, in OpenAI's format.")
    truncated: bool = Field(False, description="Whether a limit has ended the episode.")
    info: dict[str, Any] = Field(description="The regret and the like. Keep it from the model.")


class RecoveryEnvironment(Environment[RecoveryAction, RecoveryObservation, State]):
    """One session's env. It takes the arguments of ToolRecoveryLive-v0."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self._env, self._state = make_env(arguments), State()

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, **options: Any
    ) -> RecoveryObservation:
        """`episode=n` begins that episode of the seed."""
        text, info = self._env.reset(seed=seed, options=options)
        self._state = State(episode_id=episode_id or f"{info['episode']} {info['task']}")
        return _observation(text, info)

    def step(
        self, action: RecoveryAction, timeout_s: float | None = None, **_: Any
    ) -> RecoveryObservation:
        text, reward, terminated, truncated, info = self._env.step(action.reply)
        self._state.step_count += 1
        done = terminated or truncated
        return _observation(text, info, reward=reward, done=done, truncated=truncated)

    @property
    def state(self) -> State:
        return self._state

    def close(self) -> None:
        self._env.close()


def create_app(sessions: int = 64, **arguments: Any) -> FastAPI:
    """Make the server's app, for uvicorn to run.

    Args:
        sessions: How many clients can each play an episode at once.
        **arguments: Those of ToolRecoveryLive-v0, such as `tools` and `reward`.

    Returns:
        An app with OpenEnv's endpoints.
    """
    factory = functools.partial(RecoveryEnvironment, **arguments)
    factory().close()  # so that bad arguments are refused now, and not at the first request
    most = whole_number("sessions", sessions, 1)
    return create_fastapi_app(factory, RecoveryAction, RecoveryObservation, most)


def _observation(text: str, info: dict[str, Any], **fields: Any) -> RecoveryObservation:
    chat = {name: info.pop(name) for name in ("messages", "tools")}
    return RecoveryObservation(text=text, info=info, **chat, **fields)
