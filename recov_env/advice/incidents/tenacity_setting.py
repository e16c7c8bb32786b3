"""The tenacity setting with the least exact ERR, as code. Finding it needs no tenacity."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recov_env.advice.incidents.exact import Play, may_have_landed
from recov_env.advice.incidents.schedule import longest_wait, seconds_in, statuses
from recov_env.core.actions import TIE, Action
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Problem, cases_of
from recov_env.core.incidents.costs import Costs, nanoseconds
from recov_env.core.incidents.oracle import Floats

PRELUDE = '''\
import tenacity

CLIENT_ERROR = Exception  # narrow this to your client's, such as httpx.HTTPError

def status(error):
    """None for an error that has no reply, such as a reset."""
    return getattr(getattr(error, "response", error), "status_code", None)

def retry_after(error):
    headers = getattr(getattr(error, "response", None), "headers", {})
    try:
        return float(headers.get("Retry-After") or error.retry_after)
    except (AttributeError, TypeError, ValueError):
        return 0

def retrying(statuses, backoff, attempts, longest):
    return tenacity.retry(
        retry=tenacity.retry_if_exception_type(CLIENT_ERROR)
        & tenacity.retry_if_exception(lambda e: status(e) in statuses and retry_after(e) <= longest),
        wait=lambda state: retry_after(state.outcome.exception()) or backoff(state),
        stop=tenacity.stop_after_attempt(attempts),
        reraise=True,
    )
'''  # noqa: E501

_MOST_RETRIES = 12
_SIXTIETHS = 0.25, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 45, 60  # of the deadline
_BASES = 1.5, 2, 3, 4, 6
# The errors that a status can tell apart. No other passes by retrying alone.
_GROUPS = (Event.GLITCH, Event.TIMEOUT, Event.OPAQUE), (Event.OUTAGE,), (Event.RATE_LIMIT,)


class Backoff(NamedTuple):
    """One of tenacity's waits, and the seconds that it gives before each retry."""

    function: str
    arguments: dict[str, float]
    waits: Sequence[float]


@dataclass(frozen=True)
class TenacitySetting:
    """A setting of tenacity's. Called on a play, it does what its code does."""

    kinds: Sequence[Event]  # that it retries
    statuses: Sequence[int | None]
    backoff: Backoff
    retries: int
    longest: float  # of the Retry-Afters that it waits for

    def __call__(self, play: Play) -> None:
        for seconds in self.backoff.waits[: self.retries]:
            if play.error.kind in self.kinds and (play.retry_after or 0) <= self.longest:
                play.sleep(play.retry_after or seconds)
                play.act(Action.CALL)

    def to_dict(self) -> dict[str, Any]:
        function, arguments, _ = self.backoff
        wait = ", ".join(f"{name}={value:.12g}" for name, value in arguments.items())
        line = (
            f"retry = retrying({list(self.statuses)}, tenacity.{function}({wait}), "
            f"attempts={self.retries + 1}, longest={self.longest:.12g})"
        )
        return {
            "statuses": list(self.statuses),
            "wait": {"function": function, **arguments},
            "attempts": self.retries + 1,
            "longest_retry_after": self.longest,
            "line": line,
            "code": f"{PRELUDE}\n{line}\n",
        }


def nearest_tenacity(problem: Problem) -> TenacitySetting:
    """The best setting that obeys Retry-After and the deadline, and resends no write in doubt."""
    spec, costs = problem.spec, problem.costs
    groups = list(_GROUPS)
    if spec.effect == "write":  # the first has every error with no reply, so no profile clears it
        groups = [kinds for kinds in groups[1:] if not may_have_landed(kinds[0], problem)]
    backoffs, ticks = _backoffs(costs)
    payoffs = np.array([_payoffs(problem, kinds, ticks) for kinds in groups])
    totals = np.where(ticks <= costs.ticks, np.maximum(payoffs, 0).sum(axis=0), -np.inf)
    # Among equals, the fewest retries and then the plainest wait.
    last, best = np.argwhere(totals.max() - TIE <= totals.T)[0].tolist()
    worthwhile = itertools.compress(groups, payoffs[:, best, last] >= 0)
    kinds = list(itertools.chain.from_iterable(worthwhile))
    alone = problem._replace(spec=spec._replace(fallback=False))
    codes = sorted(code for kind in kinds for code in statuses(kind, alone))
    no_reply = [None] if Event.GLITCH in kinds else []
    longest = seconds_in(max(0, longest_wait(costs)), costs)
    return TenacitySetting(kinds, [*no_reply, *codes], backoffs[best], last + 1, longest)


@functools.lru_cache(maxsize=16)
def _backoffs(costs: Costs) -> tuple[list[Backoff], NDArray[np.int64]]:
    """The back-offs to try, and for each the tick of each retry."""
    lengths = [float(f"{each * costs.deadline / 60:.3g}") for each in _SIXTIETHS]
    counts = range(_MOST_RETRIES)
    found = [Backoff("wait_fixed", {"wait": w}, [w for _ in counts]) for w in (0, *lengths)]
    for most, base, first in itertools.product(lengths[::-1], _BASES, lengths):
        if first < most:
            arguments = {"multiplier": first, "exp_base": base, "max": most}
            waits = [min(first * base**count, most) for count in counts]
            found.append(Backoff("wait_exponential", arguments, waits))
    for first, step in itertools.product((0, *lengths), lengths):
        arguments = {"start": first, "increment": step}
        found.append(Backoff("wait_incrementing", arguments, [first + step * n for n in counts]))
    times = np.cumsum([[nanoseconds(seconds) for seconds in each.waits] for each in found], axis=1)
    return found, times // nanoseconds(costs.tick)


def _payoffs(problem: Problem, kinds: Sequence[Event], ticks: NDArray[np.int64]) -> Floats:
    """The payoff of retrying those errors, by back-off and last retry, only to rank settings."""
    costs = problem.costs
    call, wait = rules.cost(Action.CALL, costs), rules.cost(Action.WAIT, costs)
    cases = {case: p for case, p in cases_of(problem).items() if case.error.kind in kinds}
    hinted = [(case.ends, cases.pop(case)) for case in list(cases) if case.error.retry_after]
    obeying = sum(p * max(0, 1 - call - ends * wait) for ends, p in hinted if ends <= costs.ticks)
    by_tick = _delivered(problem, list(cases), list(cases.values()))
    delivered = by_tick[np.arange(_MOST_RETRIES), np.minimum(ticks, costs.ticks)]
    still_open = sum(cases.values()) - np.pad(delivered[:, :-1], ((0, 0), (1, 0)))
    spent = still_open * (call + wait * np.diff(ticks, prepend=0))
    payoffs: Floats = obeying + delivered - spent.cumsum(axis=1)
    return payoffs


def _delivered(problem: Problem, cases: list[Case], chances: list[float]) -> Floats:
    """The chance that a retry or an earlier one delivers, by retry and by its tick."""
    never, rows = problem.costs.ticks + 1, []
    for _ in range(_MOST_RETRIES):
        since = [min(rules.ending(case, Action.CALL, problem).since, never) for case in cases]
        rows.append(np.bincount(np.array(since, int), chances, never).cumsum()[:never])
        cases = [rules.after(case, Action.CALL, problem) for case in cases]
    return np.array(rows)
