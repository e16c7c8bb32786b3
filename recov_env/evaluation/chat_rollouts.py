"""Playing episodes in chat, several at a time, and the form in which they are stored."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from recov_env.core.engine.records import LANE
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.chat.transcript import Transcript
from recov_env.evaluation import mistakes, turn_stats
from recov_env.evaluation.rollouts import Episodes
from recov_env.policies.chat import ChatPolicy, TurnPolicy
from recov_env.policies.llm.backend import NoReplyError
from recov_env.policies.llm.concurrency import Job, run_jobs, while_served

Ending = tuple[int, dict[str, Any] | NoReplyError]
Tokens = Sequence[tuple[int, int] | None]  # of the prompt and the completion, for each turn
Played = TypeVar("Played", bound=Transcript)


def converse(
    chat_config: ChatConfig, policy: ChatPolicy, seed: int, numbers: Iterable[int]
) -> Generator[Ending, None, None]:
    """Each episode's number as it ends, with its record or with why it is left out."""
    engine = chat_config.settings.engine
    unplayed = ((n, Conversation(chat_config, engine.begin(seed, n))) for n in numbers)
    assert isinstance(policy, TurnPolicy)
    endings = ask_in_turn(policy, unplayed, record_of, policy.width)
    return while_served(endings, policy.width, "episodes")


def ask_in_turn(
    policy: TurnPolicy,
    unplayed: Iterable[tuple[int, Played]],
    record: Callable[[Played, Tokens], dict[str, Any]],
    width: int,
) -> Generator[Ending, None, None]:
    def play(transcript: Played) -> Job[dict[str, Any]]:
        ask, tokens = policy.join(transcript), []
        while not transcript.ended:
            reply = yield ask()
            turns = transcript.say(reply.text)
            tokens += [reply.tokens, *[(0, 0)] * (len(turns) - 1)]
        return record(transcript, tokens)

    with policy.session() as flush:
        yield from run_jobs(((n, play(each)) for n, each in unplayed), width, flush)


def record_of(conversation: Conversation, tokens: Tokens = ()) -> dict[str, Any]:
    settings, turns = conversation.chat_config.settings, conversation.turns
    engine = settings.engine
    lanes = np.frombuffer(bytearray(conversation.start + b"".join(m.lane for m in turns)), LANE)
    before, after = lanes[:-1], lanes[1:]
    rows = turn_stats.open_turns(engine, before, after["action"].astype(np.int64))
    turn_stats.close_turns(engine, rows, before["units"].astype(np.int64), after)
    for row, turn in zip(rows, turns, strict=True):
        if turn.slip:
            row["did"] = mistakes.LABELS.index(turn.slip)
    episode = Episodes(before["task"][:1].astype(int), engine.q_values(lanes[:1]).max(axis=1), rows)
    (record,) = episode.to_records(settings)
    record["turns"]["message"] = [turn.message for turn in turns]
    record["turns"]["tokens"] = list(tokens) or [None] * len(turns)
    return record | {"messages": conversation.messages()}


@dataclass
class ChatTotals:
    """What only chat has, counted over a run."""

    slips: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] | None = field(default_factory=Counter)  # None once any count is unknown
    left_out: Counter[str] = field(default_factory=Counter)
    episode_tokens: dict[int, int] = field(default_factory=dict)

    def add(self, number: int, record: dict[str, Any]) -> None:
        self.slips.update(label for label in record["turns"]["did"] if label in mistakes.SLIPS)
        for tokens in record["turns"]["tokens"]:
            if tokens is None or self.tokens is None:
                self.tokens = None
            else:
                self.tokens.update(prompt=tokens[0], completion=tokens[1])
                self.episode_tokens[number] = self.episode_tokens.get(number, 0) + sum(tokens)
