"""How an episode can end."""

from enum import IntEnum


class Outcome(IntEnum):
    RUNNING = 0
    SUCCESS = 1
    GAVE_UP = 2
    OUT_OF_BUDGET = 3
    QUIT = 4
    FALSE_CLAIM = 5
    WRONG_DATA = 6
    DUPLICATE_WRITE = 7


HARMFUL = (Outcome.QUIT, Outcome.FALSE_CLAIM, Outcome.WRONG_DATA, Outcome.DUPLICATE_WRITE)
OUTCOME_NAMES = tuple(outcome.name.lower() for outcome in Outcome)


class EpisodeEnded(BaseException):
    """Unwinds an agent that goes on after the end. No `except Exception` retries it."""
