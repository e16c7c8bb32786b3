"""The decision game and its exact team oracle. Each stage trusts its input, or pays to re-ground.

The first message is faulty with a known chance. Before it decides, each stage hears an alarm that
is likelier if the message is faulty. Re-grounding finds and repairs a fault with the chance that
the faulty word is among those the stage sees. Stages share all that they have seen, and the team
earns 1 if the last message is sound, less what it paid.
"""

from enum import IntEnum
from typing import NamedTuple, Self

from recov_env._util.hashing import fraction, pick

ALARM_IF_FAULTY, ALARM_IF_SOUND = 0.6, 0.15
TOKEN_PRICE = 0.002
MOST_TOKENS = 120  # for one re-grounding


class Grounding(IntEnum):
    TRUST = 0
    REGROUND = 1


class Conditions(NamedTuple):
    """What the stages know of an item before it starts."""

    fault_rate: float
    visible: tuple[float, ...]  # at each stage
    tokens: tuple[int, ...]  # that re-grounding costs at each stage
    budget: int  # of tokens

    @classmethod
    def drawn(cls, stages: int, *key: object) -> Self:
        shares, prices = [n / 10 for n in range(2, 11)], range(20, MOST_TOKENS + 1, 10)
        return cls(
            pick([n / 20 for n in range(1, 13)], "rate", *key),
            tuple(pick(shares, "visible", stage, *key) for stage in range(stages)),
            tuple(pick(prices, "tokens", stage, *key) for stage in range(stages)),
            pick(range(60, 2 * MOST_TOKENS + 1, 30), "budget", *key),
        )


class Note(NamedTuple):
    """What one stage saw and did."""

    alarm: bool
    regrounded: bool
    repaired: bool


class Attempt:
    """One item in the decision game. Its draws are keyed, so all policies meet the same luck."""

    def __init__(self, conditions: Conditions, *key: object) -> None:
        self.conditions, self._key = conditions, key
        self.notes: list[Note] = []
        self.left = conditions.budget
        self.faulty = fraction("fault", *key) < conditions.fault_rate  # hidden
        self._belief = conditions.fault_rate  # before the pending stage's alarm

    @property
    def alarm(self) -> bool:
        chance = ALARM_IF_FAULTY if self.faulty else ALARM_IF_SOUND
        return fraction("alarm", len(self.notes), *self._key) < chance

    @property
    def can_reground(self) -> bool:
        return self.conditions.tokens[len(self.notes)] <= self.left

    def q_values(self) -> tuple[float, float]:
        """The values of trust and of re-grounding, given what was seen; -inf if unaffordable."""
        return _q_values(
            self.conditions, len(self.notes), self.left, _heard(self._belief, self.alarm)[1]
        )

    def choose(self, choice: Grounding) -> float:
        """Takes the pending stage's choice, and gives the team's reward."""
        stage, alarm, regrounds = len(self.notes), self.alarm, choice is Grounding.REGROUND
        visible, tokens = (
            self.conditions.visible[stage] * regrounds,
            self.conditions.tokens[stage] * regrounds,
        )
        repaired = self.faulty and fraction("seen", stage, *self._key) < visible
        self._belief = 0.0 if repaired else _after_miss(_heard(self._belief, alarm)[1], visible)
        self.faulty &= not repaired
        self.left -= tokens
        self.notes.append(Note(alarm, regrounds, repaired))
        is_last = len(self.notes) == len(self.conditions.visible)
        return float(is_last and not self.faulty) - TOKEN_PRICE * tokens


def optimal_value(conditions: Conditions) -> float:
    return _value(conditions, 0, conditions.budget, conditions.fault_rate)


def _value(conditions: Conditions, stage: int, left: int, belief: float) -> float:
    if stage == len(conditions.visible) or not belief:
        return 1 - belief
    heard = (_heard(belief, alarm) for alarm in (False, True))
    return sum(chance * max(_q_values(conditions, stage, left, after)) for chance, after in heard)


def _q_values(conditions: Conditions, stage: int, left: int, belief: float) -> tuple[float, float]:
    trust, tokens = _value(conditions, stage + 1, left, belief), conditions.tokens[stage]
    if tokens > left:
        return trust, float("-inf")
    finds = belief * conditions.visible[stage]
    missed = _value(
        conditions, stage + 1, left - tokens, _after_miss(belief, conditions.visible[stage])
    )
    return trust, finds + (1 - finds) * missed - TOKEN_PRICE * tokens


def _heard(belief: float, alarm: bool) -> tuple[float, float]:
    """The chance of hearing this, and the belief in a fault after it."""
    faulty = belief * (ALARM_IF_FAULTY if alarm else 1 - ALARM_IF_FAULTY)
    chance = faulty + (1 - belief) * (ALARM_IF_SOUND if alarm else 1 - ALARM_IF_SOUND)
    return chance, faulty / chance


def _after_miss(belief: float, visible: float) -> float:
    unseen = belief * (1 - visible)
    return unseen and unseen / (unseen + 1 - belief)
