"""tenacity in the hands of someone careful about writes, and the search for its settings.

That person knows all that the declared guard is told: which errors are refusals, how late the
server can commit, and which checks may find an earlier write.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx
import tenacity

from flaky_shop.api import SHARED_CHECKS, directly, retry_after_of, status_of
from flaky_shop.server import SETTLES_WITHIN
from flaky_shop.traffic import TERMS, Client, Function, InDoubtError, Process, Traffic, play
from recov_env import live

_REFUSALS = 401, 404, 429


class Settings(NamedTuple):
    """Seconds, but for the counts, the factor and the switches."""

    wait_on_503: float = 8
    wait_on_429: float = 3  # with no Retry-After
    wait_otherwise: float = 3
    at_once: int = 1  # retries with no wait, on those other errors
    factor: float = 2
    longest_wait: float = 20
    attempts: int = 10
    stop_after: float = TERMS.deadline  # the last wait is cut short, to try once more then
    patience: float = 16  # it tries the fallback before any wait that is this long
    check_on_503: float = SETTLES_WITHIN  # the wait before the first check of a write in doubt
    check_otherwise: float = SETTLES_WITHIN
    check_again: float = SETTLES_WITHIN
    asks_shared_first: bool = True  # if not, it has no use for a check that may find another write
    asks_own_first: bool = False  # which can find a write that a restart has made it forget


_WAITS = 0.5, 1, 2, 3, 5, 8, 12, 20
CHOICES: dict[str, Sequence[Any]] = {
    "asks_shared_first": (False, True),
    "asks_own_first": (False, True),
    "wait_on_503": _WAITS,
    "wait_on_429": _WAITS,
    "wait_otherwise": _WAITS,
    "at_once": (0, 1, 2),
    "factor": (1, 1.5, 2, 3, 4),
    "longest_wait": (5, 10, 15, 20, 30, 60),
    "attempts": (4, 6, 8, 10, 20),
    "stop_after": (30, 45, TERMS.deadline),
    "patience": (0, 2, 4, 8, 16, 32, 61),
    "check_on_503": (0, 4, 8, SETTLES_WITHIN),
    "check_otherwise": (0, 4, 8, SETTLES_WITHIN),
    "check_again": (4, 8, SETTLES_WITHIN),
}


@dataclass
class Memory:
    """What a process knows of one tool's writes, by order. It stops a caller's resend too."""

    settles_at: dict[str, float] = field(default_factory=dict)  # of those in doubt
    found_before: dict[str, object] = field(default_factory=dict)  # by the check


class _UnsettledError(InDoubtError):
    """The check has found nothing, but the server may yet commit."""


class CarefulCall:
    """It obeys Retry-After, refreshes its token, and never resends a write that may have landed."""

    def __init__(self, tool: live.Tool, settings: Settings, memory: Memory, order: str) -> None:
        self._tool, self._settings, self._memory, self._order = tool, settings, memory, order
        is_shared = tool.name in SHARED_CHECKS
        self._asks_first = settings.asks_shared_first if is_shared else settings.asks_own_first
        self._check = None if is_shared and not self._asks_first else tool.check
        self._is_expired = self._is_check_due = False
        self._failures, self._deadline = 0, math.inf
        self._wait: float | None = None  # None to give up

    @property
    def is_in_doubt(self) -> bool:
        return self._order in self._memory.settles_at

    def run(self) -> object:
        return self.retried(lambda: self.ask_first() or self.look() or self.send())

    def retried(self, step: Callable[[], object]) -> object:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((httpx.HTTPError, _UnsettledError)),
            wait=lambda _: self._wait or 0,
            stop=lambda _: self._wait is None,
            reraise=True,
        )
        return retrying(self._attempt, step)

    def ask_first(self) -> object:
        """The write, if a check that can find no other finds it before it is sent."""
        before = self._memory.found_before
        if not (self._check and self._asks_first) or self._order in before:
            return None
        found = self._check(self._order)
        if found and self._tool.name not in SHARED_CHECKS:
            return found
        before[self._order] = found
        return None

    def look(self) -> object:
        """The write in doubt, if it has landed, or None once it is safe to send.

        It compares the check's answers, so an earlier write on the same order does not blind it.
        """
        if not self.is_in_doubt:
            return None
        if not self._check:
            raise InDoubtError
        has_settled = time.monotonic() >= self._memory.settles_at[self._order]
        if (found := self._check(self._order)) != self._memory.found_before.get(self._order):
            return found
        if not has_settled:
            raise _UnsettledError
        del self._memory.settles_at[self._order]
        return None

    def send(self) -> object:
        try:
            return self._tool.function(self._order)
        except httpx.HTTPError as error:
            if self._tool.effect == "write" and status_of(error) not in _REFUSALS:
                self._memory.settles_at[self._order] = time.monotonic() + SETTLES_WITHIN
                self._is_check_due = True
            raise

    def _attempt(self, step: Callable[[], object]) -> object:
        tool = self._tool
        try:
            if self._is_expired and tool.reauth:
                tool.reauth(self._order)
                self._is_expired = False
            return step()
        except (httpx.HTTPError, _UnsettledError) as error:
            self._is_expired |= status_of(error) == 401
            self._wait, self._is_check_due = self._next_wait(error), False
            is_long = self._wait is None or self._wait >= self._settings.patience
            if tool.fallback and is_long and status_of(error) not in (401, 404):
                return self._fall_back(tool.fallback)
            raise

    def _fall_back(self, fallback: Function) -> object:
        """If it fails, the time that it took counts towards the wait."""
        started = time.monotonic()
        try:
            return fallback(self._order)
        finally:
            self._wait = self._wait and max(0, self._wait - (time.monotonic() - started))

    def _next_wait(self, error: Exception) -> float | None:
        settings, status, hint = self._settings, status_of(error), retry_after_of(error)
        now = time.monotonic()
        self._deadline = min(self._deadline, now + settings.stop_after)
        left = self._deadline - now
        if status == 404 or left <= (hint or 0) or (self.is_in_doubt and not self._check):
            return None
        if status == 401 or hint:
            return hint or 0
        if isinstance(error, _UnsettledError):
            unsettled = max(0, self._memory.settles_at[self._order] - now) + 1e-6
            return min(settings.check_again, unsettled, left)
        self._failures += 1
        if self._is_check_due:
            return min(settings.check_on_503 if status == 503 else settings.check_otherwise, left)
        if self._failures >= settings.attempts:
            return None
        first = {503: settings.wait_on_503, 429: settings.wait_on_429}.get(status or 0)
        doublings = self._failures - 1 - (0 if first else settings.at_once)
        wait = (first or settings.wait_otherwise) * settings.factor**doublings
        return 0 if doublings < 0 else min(wait, settings.longest_wait, left)


def careful(settings: Settings) -> Client:
    def client(tool: live.Tool, process: Process) -> Function:
        memory = Memory()
        return lambda order: CarefulCall(tool, settings, memory, order).run()

    return client


def tune(
    client_of: Callable[[Settings], Client], traffic: Traffic, best: Settings, is_near: bool = False
) -> tuple[Settings, int]:
    """Change one setting at a time until none helps. Also returns how many were tried.

    The first round tries every choice, unless the start `is_near`, and later rounds only the next
    ones up and down. The jobs are replayed against the server itself. A wait matters only to those
    that meet trouble, so the others are replayed only when a switch changes.
    """
    calm: dict[tuple[bool, bool], tuple[float, Traffic]] = {}  # their payoff, and the rest
    payoffs: dict[Settings, float] = {}

    def payoff(settings: Settings) -> float:
        if (switches := (settings.asks_shared_first, settings.asks_own_first)) not in calm:
            played = play(client_of(settings), traffic, directly)
            pairs = zip(traffic.jobs, played, strict=True)
            troubled = [job for job, (_, history) in pairs if history.met_trouble]
            earned = sum(outcome.payoff for outcome, history in played if not history.met_trouble)
            calm[switches] = earned, traffic._replace(jobs=troubled)
        if settings not in payoffs:
            earned, rest = calm[switches]
            played = play(client_of(settings), rest, directly)
            payoffs[settings] = earned + sum(outcome.payoff for outcome, _ in played)
        return payoffs[settings]

    previous = None
    while best != previous:
        previous = best
        for name, choices in CHOICES.items():
            at = choices.index(getattr(best, name))
            tried = choices[max(0, at - 1) : at + 2] if is_near else choices
            best = max([best, *(best._replace(**{name: each}) for each in tried)], key=payoff)
        is_near = True
    return best, len(payoffs)
