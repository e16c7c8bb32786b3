"""Live episodes one after another, driven by tool calls alone, and stored as an ordinary run."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from recov_env._util.errors import whole_number
from recov_env.core import defaults
from recov_env.core.tools.schemas import ToolSchema
from recov_env.envs.live import scoring
from recov_env.envs.live.conversation import LiveConversation
from recov_env.envs.live.episode import LiveEpisode
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.evaluation.incidents.report import make_live_report
from recov_env.evaluation.run_store import Run, open_run
from recov_env.tasks.live.sources import TaskSource

_SERIES = "episodes/0"
_LEFT = {"success": False, "mishap": "was cut off"}

START = ToolSchema.taking(
    "start_episode", "Start the next task. Returns its rules, its prompt and its tools."
)
CALL = ToolSchema(
    "call_tool",
    "Call one of the tools that start_episode has listed. It costs just what that tool costs.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The tool's name."},
            "arguments": {"type": "object", "description": "Its arguments, by name."},
        },
        "required": ["name"],
    },
)
# Each task has tools of its own, and MCP forbids a list that changes with other requests.
TOOLS = START, CALL
INSTRUCTIONS = (
    f"Call {START.name}, and carry out its task with {CALL.name}, until you end it with the tool "
    "finish or give_up. Repeat until no episode is left."
)


class ToolAnswer(NamedTuple):
    text: str
    is_error: bool = False


@contextmanager
def hosting(
    source: TaskSource, settings: LiveSettings, episodes: int, name: str, out: Path
) -> Iterator["Host"]:
    whole_number("episodes", episodes, 1, defaults.MOST_LIVE_EPISODES)
    settings = dataclasses.replace(settings, clock=settings.clock or "virtual")
    described = settings.described(episodes, source.to_dict()) | {
        "policies": [name],
        "clocks": [settings.clock],
        "suite": source.suite,
        "claims_success": None,
    }
    with open_run(out, "mcp", described) as run:
        yield Host(source, settings, described, run)


class Host:
    """Answers tool calls with the live env's text, which tells of no regret or hidden draw."""

    def __init__(
        self, source: TaskSource, settings: LiveSettings, described: dict[str, Any], run: Run
    ) -> None:
        self._source, self._settings, self._described, self._run = source, settings, described, run
        unplayed = set(range(described["episodes"])) - run.numbers(_SERIES)
        self._unplayed = sorted(unplayed, reverse=True)
        self._conversation: LiveConversation | None = None

    def call(self, name: str, arguments: dict[str, Any]) -> ToolAnswer:
        if name == START.name:
            return self._start()
        if (conversation := self._conversation) is None:
            return ToolAnswer(f"No episode is running. Call {START.name}.", is_error=True)
        if name == CALL.name:
            name, arguments = str(arguments.get("name", "")), arguments.get("arguments") or {}
        function = {"name": name, "arguments": arguments}
        conversation.say(json.dumps({"role": "assistant", "tool_calls": [{"function": function}]}))
        self._store(conversation)
        text = conversation.messages()[-1]["content"]
        if not conversation.ended:
            return ToolAnswer(text, conversation.just_failed)
        self._unplayed.pop()
        self._conversation = None
        more = f"Call {START.name} for the next; {len(self._unplayed)} left."
        return ToolAnswer(f"{text} {more if self._unplayed else self._summary()}")

    def _start(self) -> ToolAnswer:
        if self._conversation is not None:
            return ToolAnswer(
                "An episode is running. End it with finish or give_up.", is_error=True
            )
        if not self._unplayed:
            return ToolAnswer(self._summary())
        number = self._unplayed[-1]
        task = self._source.task(self._settings.seed, number)
        episode = LiveEpisode(task, Tracker(self._settings, number))
        conversation = self._conversation = LiveConversation(episode)
        system, user = (message["content"] for message in conversation.messages())
        opening = {"instructions": system, "prompt": user, "tools": conversation.tools()}
        return ToolAnswer(json.dumps(opening, ensure_ascii=False))

    def _store(self, conversation: LiveConversation) -> None:
        """Stores the episode so far, so that a client cannot hang up and meet its faults again."""
        if conversation.ended:
            record = conversation.record()
        else:
            tracker, task = conversation.episode.tracker, conversation.episode.task
            record = scoring.record_of(tracker, task.id, success=False) | _LEFT
            record["messages"] = conversation.messages()
        self._run.add(_SERIES, [(self._unplayed[-1], record)], replace=True)

    def _summary(self) -> str:
        (name,) = self._described["policies"]
        report = make_live_report(name, self._described, 0, self._run.each(_SERIES))
        self._run.finish([report.to_dict()])
        err = "none" if report.err is None else f"{report.err:.3f}"
        return (
            f"No episode is left. The payoff is {report.payoff:.3f}, ERR is {err}, and "
            f"{report.duplicates} writes were duplicates."
        )
