"""Playing seeded episodes, numeric or in chat, and the form in which they are stored."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.outcomes import OUTCOME_NAMES, Outcome
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import LANE, Floats, Ints, Records
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.settings import Settings
from recov_env.evaluation.driver import Played, TurnTokens, ask_in_turn
from recov_env.evaluation.plans import mistakes, turn_stats
from recov_env.policies.batch import BatchPolicy, sample_actions
from recov_env.policies.chat import ChatPolicy, TurnPolicy
from recov_env.policies.llm.concurrency import while_served

_ACTION_NAMES = tuple(action.name for action in Action)

# Codes are stored by name, so that a stored run can be read without this package.
_NAMES = {
    "action": _ACTION_NAMES,
    "best": _ACTION_NAMES,
    "event": EVENT_NAMES,
    "fault": mistakes.FAULT_KINDS,
    "did": mistakes.LABELS,
    "should": mistakes.LABELS,
}
_NUMBERS = ("regret", "reward", "spent")


class Episodes(NamedTuple):
    """Complete episodes, with their turns end to end."""

    tasks: Ints
    values: Floats  # V* at the start
    turns: Records

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def owners(self) -> Ints:
        """The episode that each turn belongs to."""
        ends = self.turns["outcome"] != Outcome.RUNNING
        owners: Ints = np.cumsum(ends) - ends
        return owners

    def weights(self, gamma: float) -> turn_stats.Weights:
        owners, position = self.owners(), np.arange(len(self.turns))
        starts = np.searchsorted(owners, owners)
        first_fault = np.full(len(self.tasks), len(self.turns))
        met = turn_stats.met_fault(self.turns)
        np.minimum.at(first_fault, owners[met], position[met])
        since_fault = position - first_fault[owners] - 1
        later = (since_fault >= 0).astype(float)
        discounted = gamma ** (position - starts)
        return turn_stats.Weights(
            plain=np.ones(len(position)),
            discounted=discounted,
            early_discounted=(1 - later) * discounted,
            later=later,
            later_discounted=later * gamma ** np.maximum(since_fault, 0),
        )

    def sums(self, weights: turn_stats.Weights) -> dict[str, Floats]:
        """Each of `turn_stats.SUMS`, for each episode."""
        owners, terms = self.owners(), turn_stats.terms(self.turns, weights)
        totals = {name: np.bincount(owners, term).astype(float) for name, term in terms.items()}
        return {"played": np.ones(len(self.values)), "value": self.values, **totals}

    def to_records(self, settings: Settings) -> Iterator[dict[str, Any]]:
        columns = {key: np.take(names, self.turns[key]).tolist() for key, names in _NAMES.items()}
        columns |= {key: self.turns[key].tolist() for key in _NUMBERS}
        ends = np.flatnonzero(self.turns["outcome"]) + 1
        for task, value, start, end in zip(self.tasks, self.values, (0, *ends), ends, strict=False):
            yield {
                "task": settings.tasks[task].id,
                "value": float(value),
                "outcome": OUTCOME_NAMES[self.turns["outcome"][end - 1]],
                "turns": {key: column[start:end] for key, column in columns.items()},
            }

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]], settings: Settings | None) -> Self:
        """Reads stored episodes. Without the settings, each task's number is -1."""
        ends = np.cumsum([len(record["turns"]["action"]) for record in records])
        turns = np.zeros(ends[-1], turn_stats.TURN)
        turns["outcome"][ends - 1] = [OUTCOME_NAMES.index(record["outcome"]) for record in records]
        for key in (*_NAMES, *_NUMBERS):
            column = [entry for record in records for entry in record["turns"][key]]
            turns[key] = list(map(_NAMES[key].index, column)) if key in _NAMES else column
        tasks = np.array([settings.task_number(one["task"]) if settings else -1 for one in records])
        return cls(tasks, np.array([record["value"] for record in records]), turns)


def play(engine: Engine, policy: BatchPolicy, seed: int, numbers: Sequence[int]) -> Episodes:
    """The episodes of `seed` that have these numbers."""
    lanes = engine.begin(seed, numbers)
    tasks, values = lanes["task"].astype(np.int64), engine.q_values(lanes).max(axis=1)
    playing, memory = np.arange(len(lanes)), policy.blank_memory(len(lanes))
    all_owners, all_turns = [], []
    while len(lanes):
        chances, memory = policy.decide(engine, lanes, memory)
        actions = sample_actions(chances, lanes)
        turns, units = (
            turn_stats.open_turns(engine, lanes, actions),
            lanes["units"].astype(np.int64),
        )
        engine.act(lanes, actions)
        turn_stats.close_turns(engine, turns, units, lanes)
        all_owners.append(playing)
        all_turns.append(turns)
        running = np.flatnonzero(lanes["outcome"] == Outcome.RUNNING)
        lanes, playing, memory = lanes.take(running), playing[running], memory[running]
    order = np.concatenate(all_owners).argsort(kind="stable")
    return Episodes(tasks, values, np.concatenate(all_turns).take(order))


def converse(
    chat_config: ChatConfig, policy: ChatPolicy, seed: int, numbers: Iterable[int]
) -> Generator[Played, None, None]:
    """Each episode's number as it ends, with its record or with why it is left out."""
    engine = chat_config.settings.engine
    unplayed = ((n, Conversation(chat_config, engine.begin(seed, n))) for n in numbers)
    assert isinstance(policy, TurnPolicy)
    endings = ask_in_turn(policy, unplayed, record_of, policy.width)
    return while_served(endings, policy.width, "episodes")


def record_of(conversation: Conversation, tokens: TurnTokens = ()) -> dict[str, Any]:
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
