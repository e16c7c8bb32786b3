"""Defaults that the commands share with the Python interface. `recov --help` imports this."""

from recov_env._util.errors import count_in_memory, real_number

ENV_ID, CHAT_ENV_ID = "ToolRecovery-v0", "ToolRecoveryChat-v0"
INCIDENT_ENV_ID, LIVE_ENV_ID = "ToolIncident-v1", "ToolRecoveryLive-v0"
HARD_ENV_ID = "ToolRecoveryHard-v0"
# The numeric envs, each with the arguments in which it differs from ToolRecovery-v0.
PRESETS: dict[str, dict[str, str]] = {
    ENV_ID: {},
    HARD_ENV_ID: {"tasks": "varied", "observation": "raw"},
}
NUMERIC_ENV_IDS = *PRESETS, INCIDENT_ENV_ID, "ToolIncident-v0"

TASKS = "controlled"
CHAT_TASKS = "workflows"  # for the commands that serve language models
NOISE = 0.3
EFFORT = 0.5
HARM = 1.0
GAMMA = 1.0
OBSERVATION = "summary"

EPISODES = 1000
WAIT_SECONDS = 1
AGENT_TIMEOUT = 300  # seconds with no call

LIVE_EPISODES, MOST_LIVE_EPISODES = 100, 10**6
INJECT = 0.3
LIVE_SUITE = "operations"

ITEMS = "generated"
DIFFICULTY = 3
STAGES = 4
CORRUPTION = "quantity"


def checked_episodes(episodes: object) -> int:
    return count_in_memory("episodes", episodes, bytes_each=200)


def checked_num_envs(argument: str, count: object) -> int:
    return count_in_memory(argument, count, bytes_each=1000)


def checked_wait_seconds(seconds: object) -> float:
    return real_number("wait_seconds", seconds, 0.001, 86_400)
