"""Trajectories on a live suite, in which the incident model's oracle makes real tool calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from recov_env._util.errors import one_of, real_number
from recov_env._util.hashing import fraction
from recov_env._util.literals import as_json
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.recoveries import oracle
from recov_env.envs.chat.transcript import MAX_REPLIES
from recov_env.envs.live.conversation import LiveConversation
from recov_env.envs.live.episode import LiveEpisode
from recov_env.envs.live.player import Player
from recov_env.envs.live.scoring import standing
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.evaluation.driver import ask_in_turn
from recov_env.policies.chat import TurnPolicy
from recov_env.policies.exemplars.retrieval import Retriever
from recov_env.policies.llm.backend import RECOVERY, NoReplyError
from recov_env.policies.llm.requests import Mode, hinted
from recov_env.policies.loading import read_policy
from recov_env.studies.paladin.data import FIRST_PLAYED
from recov_env.studies.paladin.trajectories import as_taught, incident_diagnosis
from recov_env.tasks.live.suites.source import Suite
from recov_env.training.lora.examples import VERSION

_TOLERANCE = 0.1  # of the reward, which a player may lose before the oracle takes over
_REPLY_COST = 0.03  # so that a loop of free calls is a loss too


@dataclass
class LiveCorpus:
    suite: Suite
    settings: LiveSettings
    mode: str
    hints: float  # the share that shows retrieved advice
    retriever: Retriever
    diagnoses: bool = True
    calls_as_text: bool = False
    player: str | None = None  # a policy that plays until the oracle must take over

    def __post_init__(self) -> None:
        one_of("mode", self.mode, ("native", "prompted"))
        real_number("hints", self.hints, 0, 1)
        if self.calls_as_text and self.mode != "native":
            raise ValueError("calls as text are for native mode only")
        self.settings = replace(self.settings, clock="virtual")

    def trajectories(self, numbers: range) -> Iterator[tuple[str, dict[str, Any]]]:
        openings = self._played(self.player, numbers) if self.player else ((n, []) for n in numbers)
        for number, replies in openings:
            trajectory = self._trajectory(number, replies)
            yield "faulty" if trajectory["faults"] else "clean", trajectory

    def _played(self, player: str, numbers: range) -> Iterator[tuple[int, list[str]]]:
        """Each episode, with the player's replies before its first costly one."""
        policy = read_policy(player)
        if not isinstance(policy, TurnPolicy) or policy.needs_plan:
            raise ValueError(
                "the player must be a language model in native or prompted mode, or a function "
                f"of (messages, tools), and {player} is neither"
            )
        episodes = [FIRST_PLAYED + number for number in numbers]
        unplayed = ((n, self._begun(n, policy.max_replies)) for n in episodes)
        records = dict(ask_in_turn(policy, unplayed, lambda each, _: each.record(), policy.width))
        for number in episodes:
            if isinstance(record := records[number], NoReplyError):
                raise OSError(f"the player gave no reply: {record}")
            replies = [as_json(m) for m in record["messages"] if m["role"] == "assistant"]
            yield number, self._before_the_loss(number, replies)

    def _before_the_loss(self, number: int, replies: list[str]) -> list[str]:
        """The replies before the first costly one. If none was, the oracle plays it all."""
        enough = self._worth(number, []) - _TOLERANCE
        costly = (n for n in range(len(replies)) if self._worth(number, replies[: n + 1]) < enough)
        return replies[: next(costly, 0)]

    def _worth(self, number: int, replies: Sequence[str]) -> float:
        conversation = self._finished(number, replies)
        earned = standing(conversation.episode.tracker, conversation.is_done).regret_reward
        said = sum(each["role"] == "assistant" for each in conversation.messages())
        return earned - _REPLY_COST * said

    def _begun(self, number: int, max_replies: int = MAX_REPLIES) -> LiveConversation:
        task, tracker = self.suite.task(self.settings.seed, number), Tracker(self.settings, number)
        return LiveConversation(LiveEpisode(task, tracker), max_replies=max_replies)

    def _finished(self, number: int, replies: Sequence[str]) -> LiveConversation:
        """The episode that begins with these replies, and that the oracle plays to its end."""
        conversation = self._begun(number)
        for reply in replies:
            conversation.say(reply)
        player = Player(conversation.episode.tracker, oracle)
        while not conversation.ended:
            choice = player.choose()
            note = choice.belief and incident_diagnosis(choice.belief, choice.action)
            remark = f"{RECOVERY} {note}" if note and self.diagnoses else ""
            calls = [{"name": choice.name, "arguments": choice.arguments}]
            conversation.say(as_json({"content": remark, "tool_calls": calls}))
            player.made(choice)
        return conversation

    def _trajectory(self, number: int, replies: Sequence[str]) -> dict[str, Any]:
        conversation, seed = self._finished(number, replies), self.settings.seed
        advise = self.retriever.advise if fraction("hints", seed, number) < self.hints else None
        messages, tools = hinted(conversation, advise)[:-1], conversation.tools()
        mode, tracker = cast(Mode, self.mode), conversation.episode.tracker
        taught = as_taught(messages, tools, mode, self.diagnoses, self.calls_as_text)
        said = [m for m in taught["messages"] if m["role"] == "assistant" and "weight" not in m]
        for message in said[: len(replies)]:
            message["weight"] = 0
        return {
            "version": VERSION,
            "mode": mode,
            "diagnoses": self.diagnoses,
            **taught,
            "task": conversation.episode.task.id,
            "episode": number,
            "faults": ",".join(EVENT_NAMES[each.case.error.kind] for each in tracker.incidents),
            "outcome": "finished" if tracker.claimed else "gave_up",
        }
