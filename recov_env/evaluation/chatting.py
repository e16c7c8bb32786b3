"""Playing episodes in chat, several at a time, and the form in which they are stored."""

from collections import Counter
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recov_env.agents.speaker import Seat, Speaker
from recov_env.chat.conversation import Conversation
from recov_env.chat.stage import Stage
from recov_env.engine.records import LANE
from recov_env.evaluation import mistakes, tally
from recov_env.evaluation.sampling import Episodes
from recov_env.llm.backend import NoReplyError, Reply

Ending = tuple[int, dict[str, Any] | NoReplyError]

_PATIENCE = 10  # episodes in a row lost to the server before the run stops


@dataclass
class _Playing:
    number: int
    conversation: Conversation
    ask: Seat
    tokens: list[tuple[int, int] | None] = field(default_factory=list)  # for each move


def converse(
    stage: Stage, speaker: Speaker, seed: int, numbers: Iterable[int]
) -> Generator[Ending, None, None]:
    """Each episode's number as it ends, with its record or with why it is left out."""
    unplayed, lost_in_a_row = iter(numbers), 0
    pending: dict[Future[Reply], _Playing] = {}
    with speaker.session() as flush:
        while True:
            while len(pending) < speaker.width and (number := next(unplayed, None)) is not None:
                conversation = Conversation(stage, stage.settings.engine.begin(seed, number))
                playing = _Playing(number, conversation, speaker.join(conversation))
                pending[playing.ask()] = playing
            if not pending:
                return
            flush()
            done = wait(pending, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda each: pending[each].number):
                playing = pending.pop(future)
                try:
                    reply = future.result()
                except NoReplyError as error:
                    lost_in_a_row += error.passing
                    if lost_in_a_row >= max(_PATIENCE, speaker.width + 1):
                        raise OSError(
                            f"stopped, as {lost_in_a_row} episodes in a row got no reply: {error}"
                        ) from None
                    yield playing.number, error
                    continue
                moves = playing.conversation.say(reply.text)
                playing.tokens += [reply.tokens, *[(0, 0)] * (len(moves) - 1)]
                if playing.conversation.ended:
                    lost_in_a_row = 0
                    yield playing.number, _record(playing)
                else:
                    pending[playing.ask()] = playing


def _record(playing: _Playing) -> dict[str, Any]:
    conversation = playing.conversation
    settings, moves = conversation.stage.settings, conversation.moves
    engine = settings.engine
    lanes = np.frombuffer(bytearray(conversation.start + b"".join(m.lane for m in moves)), LANE)
    before, after = lanes[:-1], lanes[1:]
    turns = tally.open_turns(engine, before, after["action"].astype(np.int64))
    tally.close_turns(engine, turns, before["units"].astype(np.int64), after)
    for turn, move in zip(turns, moves, strict=True):
        if move.slip:
            turn["did"] = mistakes.DEEDS.index(move.slip)
    episode = Episodes(
        before["task"][:1].astype(int), engine.q_values(lanes[:1]).max(axis=1), turns
    )
    (record,) = episode.to_records(settings)
    record["turns"] |= {"message": [move.message for move in moves], "tokens": playing.tokens}
    return record | {"messages": conversation.messages()}


@dataclass
class ChatTotals:
    """What only chat has, counted over a run."""

    slips: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] | None = field(default_factory=Counter)  # None once any count is unknown
    left_out: Counter[str] = field(default_factory=Counter)
    episode_tokens: dict[int, int] = field(default_factory=dict)

    def add(self, number: int, record: dict[str, Any]) -> None:
        self.slips.update(deed for deed in record["turns"]["did"] if deed in mistakes.SLIPS)
        for tokens in record["turns"]["tokens"]:
            if tokens is None or self.tokens is None:
                self.tokens = None
            else:
                self.tokens.update(prompt=tokens[0], completion=tokens[1])
                self.episode_tokens[number] = self.episode_tokens.get(number, 0) + sum(tokens)
