"""A corpus of trajectories, with set shares of faults and of flawed play.

Episodes are first played numerically, which is cheap. Only those of the kind that is needed are
then put into words.
"""

import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from recov_env._util.errors import checked_seed, one_of, real_number, whole_number
from recov_env._util.files import replacing
from recov_env._util.hashing import fraction
from recov_env._util.workers import Workers
from recov_env.core.actions import Action
from recov_env.core.fault_kinds import IS_FAULT, Event
from recov_env.core.outcomes import Outcome
from recov_env.core.plans.engine.engine import Engine, best_actions
from recov_env.core.plans.engine.records import Floats, Records
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.settings import Settings
from recov_env.evaluation.plans.rollouts import converse, play
from recov_env.policies.batch import BatchPolicy, Memory, certainly
from recov_env.policies.builtin import BUILT_IN
from recov_env.policies.chat import ChatPolicy
from recov_env.policies.exemplars.retrieval import Retriever
from recov_env.policies.llm.backend import NoReplyError
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.decision import Prompt
from recov_env.policies.llm.requests import Mode
from recov_env.policies.loading import load_plan_policy
from recov_env.studies.paladin.trajectories import Writer, reworded

# Gives the trajectories with these numbers, each after its kind.
Trajectories = Callable[[range], Iterable[tuple[str, dict[str, Any]]]]

CHUNK = 500  # trajectories in a piece of work

_MOST_TRAJECTORIES = 10**9  # terabytes of them

FIRST_PLAYED = 1 << 31  # of the episodes that a player gets, which no evaluation reaches

_TRIED_AT_ONCE = 512  # episodes
_MOST_FRUITLESS = 100  # such batches in a row
_FLAW_RATE = 0.25
_ADVICE = {
    "clean": "lower the noise, or set faults to 1",
    "faulty": "raise the noise, or set faults to 0",
    "flawed": "raise the noise or the budget, or set flawed to 0",
}

_Episode = tuple[str, int, list[Action]]  # its kind, its number and its actions


def write_corpus(
    trajectories: Trajectories,
    count: int,
    out: Path,
    workers: Workers,
    progress: Callable[[int], object],
) -> dict[str, int]:
    """Writes the trajectories, and counts those of each kind and with each outcome."""
    numbers = range(whole_number("count", count, 1, _MOST_TRAJECTORIES))
    chunks = (numbers[first : first + CHUNK] for first in numbers[::CHUNK])
    counts = Counter(trajectories=count, clean=0, faulty=0, flawed=0)
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        for lines, more in workers.map(partial(_lines, trajectories), chunks):
            file.writelines(lines)
            counts.update(more)
            progress(len(lines))
    return dict(counts)


def _lines(trajectories: Trajectories, numbers: range) -> tuple[list[str], Counter[str]]:
    lines, counts = [], Counter[str]()
    for kind, trajectory in trajectories(numbers):
        lines.append(json.dumps(trajectory, ensure_ascii=False) + "\n")
        counts.update((kind, trajectory["outcome"]))
    return lines, counts


class _Flawed(BatchPolicy):
    """The oracle, but with a share of its actions drawn from those that have a real call."""

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        possible = engine.action_masks(lanes)
        possible[:, Action.WAIT : Action.VERIFY] = True
        possible[:, Action.FINISH :] = False
        flaws = possible / possible.sum(axis=1, keepdims=True)
        best = certainly(best_actions(engine.q_values(lanes)))
        return (1 - _FLAW_RATE) * best + _FLAW_RATE * flaws, memory


@dataclass
class Corpus:
    settings: Settings
    mode: str
    seed: int
    faults: float  # the share that meets a fault or a warning
    flawed: float  # the share of those in which the agent also errs
    hints: float  # the share that shows retrieved advice
    retriever: Retriever
    teacher: Path | None  # a language model that rewords the diagnoses
    calls_as_text: bool = False
    prompt: str = "full"
    diagnoses: bool = True
    player: str | None = None  # a policy that plays in the oracle's place, and is corrected by it

    def __post_init__(self) -> None:
        mode = cast(Mode, one_of("mode", self.mode, get_args(Mode)))
        if self.calls_as_text and mode != "native":
            raise ValueError("calls as text are for native mode only")
        prompt = cast(Prompt, one_of("prompt", self.prompt, get_args(Prompt)))
        corrects = bool(self.player) or not self.diagnoses
        if mode != "decision" and (corrects or prompt != "full"):
            raise ValueError("a player, a brief prompt and no diagnoses are for decision mode only")
        if self.teacher and not self.diagnoses:
            raise ValueError("a teacher rewords the diagnoses, so it needs them")
        for share in ("faults", "flawed", "hints"):
            real_number(share, getattr(self, share), 0, 1)
        chat_config, seed = ChatConfig(self.settings), checked_seed(self.seed)
        rewordings = reworded(LlmConfig.read(self.teacher), seed) if self.teacher else {}
        self.writer = Writer(
            chat_config, mode, rewordings, self.calls_as_text, prompt, self.diagnoses, corrects
        )

    def trajectories(self, numbers: range) -> Iterator[tuple[str, dict[str, Any]]]:
        episodes = self._played(self.player, numbers) if self.player else self._chosen(numbers)
        for number, (kind, episode, actions) in zip(numbers, episodes, strict=True):
            shows_hints = fraction("hints", self.seed, number) < self.hints
            advise = self.retriever.advise if shows_hints else None
            yield kind, self.writer.trajectory(self.seed, episode, actions, advise)

    def _chosen(self, numbers: range) -> Iterator[_Episode]:
        first = 3 * (numbers.start // CHUNK)
        of_kind = {kind: self._episodes(kind, (first + n) << 32) for n, kind in enumerate(_ADVICE)}
        return ((kind, *next(of_kind[kind])) for kind in map(self._kind, numbers))

    def _played(self, player: str, numbers: range) -> Iterator[_Episode]:
        """The player's own episodes, from among those that no evaluation reaches."""
        policy = load_plan_policy(player, chat=True)
        assert isinstance(policy, ChatPolicy)
        episodes = [FIRST_PLAYED + number for number in numbers]
        records = dict(converse(self.writer.chat_config, policy, self.seed, episodes))
        for episode in episodes:
            if isinstance(record := records[episode], NoReplyError):
                raise OSError(f"the player gave no reply: {record}")
            yield "played", episode, [Action[name] for name in record["turns"]["action"]]

    def _kind(self, number: int) -> str:
        """A trajectory's kind, spread so that a corpus's start has the shares of the whole."""
        faulty_before = _quota(number, self.faults)
        if _quota(number + 1, self.faults) == faulty_before:
            return "clean"
        is_flawed = _quota(faulty_before + 1, self.flawed) > _quota(faulty_before, self.flawed)
        return "flawed" if is_flawed else "faulty"

    def _episodes(self, kind: str, first: int) -> Iterator[tuple[int, list[Action]]]:
        engine = self.settings.engine
        policy = _Flawed(kind) if kind == "flawed" else BUILT_IN["oracle"]
        fruitless = 0
        for start in itertools.count(first, _TRIED_AT_ONCE):
            played = play(engine, policy, self.seed, range(start, start + _TRIED_AT_ONCE))
            ends = np.flatnonzero(played.turns["outcome"]) + 1
            fruitless += 1
            for episode, turns in enumerate(np.split(played.turns, ends[:-1]), start):
                if _kind_of(turns) == kind:
                    fruitless = 0
                    yield episode, [Action(action) for action in turns["action"].tolist()]
            if fruitless == _MOST_FRUITLESS:
                tried = _MOST_FRUITLESS * _TRIED_AT_ONCE
                raise ValueError(f"no {kind} episode turned up in {tried:,}; {_ADVICE[kind]}")


def _quota(count: int, share: float) -> int:
    return math.floor(count * share + 0.5)


def _kind_of(turns: Records) -> str | None:
    """An episode's kind, or None if it ends badly or its best move was to waste units."""
    events, flaws = turns["event"], turns["regret"] > 0
    wasted = (events == Event.IDLE) & ~flaws
    if flaws[-1] or wasted.any() or turns["outcome"][-1] == Outcome.OUT_OF_BUDGET:
        return None
    if not (IS_FAULT[events] | (events == Event.FLAGGED)).any():
        return None if flaws.any() else "clean"
    return "flawed" if flaws.any() else "faulty"
