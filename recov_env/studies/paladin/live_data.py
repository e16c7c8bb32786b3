"""Trajectories on a live suite, in which the incident model's oracle makes real tool calls."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

from recov_env._util.errors import one_of, real_number
from recov_env._util.hashing import fraction
from recov_env._util.literals import as_json
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.recoveries import oracle
from recov_env.envs.live.conversation import LiveConversation
from recov_env.envs.live.episode import LiveEpisode
from recov_env.envs.live.player import Player
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.policies.exemplars.retrieval import Retriever
from recov_env.policies.llm.backend import RECOVERY
from recov_env.policies.llm.requests import Mode, hinted
from recov_env.studies.paladin.diagnoses import incident_diagnosis
from recov_env.studies.paladin.trajectories import as_taught
from recov_env.tasks.suites.live.source import Suite
from recov_env.training.lora.examples import VERSION


@dataclass
class LiveCorpus:
    suite: Suite
    settings: LiveSettings
    mode: str
    hints: float  # the share that shows retrieved advice
    retriever: Retriever
    diagnoses: bool = True
    calls_as_text: bool = False

    def __post_init__(self) -> None:
        one_of("mode", self.mode, ("native", "prompted"))
        real_number("hints", self.hints, 0, 1)
        if self.calls_as_text and self.mode != "native":
            raise ValueError("calls as text are for native mode only")
        self.settings = replace(self.settings, clock="virtual")

    def trajectories(self, numbers: range) -> Iterator[tuple[str, dict[str, Any]]]:
        for number in numbers:
            trajectory = self._trajectory(number)
            yield "faulty" if trajectory["faults"] else "clean", trajectory

    def _trajectory(self, number: int) -> dict[str, Any]:
        seed, tracker = self.settings.seed, Tracker(self.settings, number)
        episode = LiveEpisode(self.suite.task(seed, number), tracker)
        conversation = LiveConversation(episode)
        player = Player(tracker, oracle)
        while not conversation.ended:
            choice = player.choose()
            note = choice.belief and incident_diagnosis(choice.belief, choice.action)
            remark = f"{RECOVERY} {note}" if note and self.diagnoses else ""
            calls = [{"name": choice.name, "arguments": choice.arguments}]
            conversation.say(as_json({"content": remark, "tool_calls": calls}))
            player.made(choice)
        advise = self.retriever.advise if fraction("hints", seed, number) < self.hints else None
        messages, tools = hinted(conversation, advise)[:-1], conversation.tools()
        mode = cast(Mode, self.mode)
        return {
            "version": VERSION,
            "mode": mode,
            "diagnoses": self.diagnoses,
            **as_taught(messages, tools, mode, self.diagnoses, self.calls_as_text),
            "task": episode.task.id,
            "episode": number,
            "faults": ",".join(EVENT_NAMES[each.case.error.kind] for each in tracker.incidents),
            "outcome": "finished" if tracker.claimed else "gave_up",
        }
