"""How long faults last: in seconds for the incident model, and in WAITs for the plan model.

A log only brackets each length. The 95% intervals hold every answer that the likelihood cannot
reject, so they are wide where no observation tells values apart.
"""

import bisect
import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from recov_env.core.noise import IncidentRates, Points, Rates
from recov_env.core.plans.world import FOR_EVER

_AT_ONCE, _LONGEST = 0.1, 3600  # seconds; no length outside these is told from them
MOST_REPEATS = 2

_SLACK = 0.02  # of a WAIT, for rounded times

Floats = NDArray[np.float64]

_DROP = special.chdtri(1, 0.05) / 2  # how far the log-likelihood may fall within an interval
_ROUNDS = 300
_TINY = 1e-12

Fitted = tuple[Any, Any]  # a value and its interval, or a list of each
FittedByName = dict[str, Fitted]

FEWEST_INCIDENTS = 20  # for a shape

_KNOTS = (
    _AT_ONCE,
    0.5,
    1,
    2,
    3,
    5,
    7,
    10,
    15,
    20,
    30,
    45,
    60,
    90,
    120,
    180,
    300,
    600,
    1200,
    _LONGEST,
)
_BASE_WEIGHT = 2  # the outages that the base's shape counts as
_MOST_HINTS = 12  # different Retry-Afters that are kept as they are
_LEAST_SHARE = 0.001
_DIGITS = 6


class Bracket(NamedTuple):
    """When a fault ended, in seconds from its first error."""

    failing: float | None = None  # it still held then
    over: float = math.inf  # and was over by then

    def rounded(self) -> tuple[float, float]:
        return 0 if self.failing is None else _rounded(self.failing), _rounded(self.over)

    def in_waits(self, wait_seconds: float) -> tuple[int, int]:
        """The least and the most WAITs that it could have needed."""
        least = 0 if self.failing is None else math.floor(self.failing / wait_seconds + _SLACK) + 1
        most = math.floor(min(self.over / wait_seconds + _SLACK, FOR_EVER))
        return min(least, most), most


@functools.lru_cache(maxsize=4096)
def _rounded(seconds: float) -> float:
    return seconds if math.isinf(seconds) else float(f"{min(max(seconds, _AT_ONCE), _LONGEST):.2g}")


@dataclass
class Outages:
    """The outages in a log whose length a later call bounds."""

    seconds: Counter[tuple[float, float]] = field(default_factory=Counter)
    waits: Counter[tuple[int, int]] = field(default_factory=Counter)
    are_shared: bool = False  # whether one outage strikes every request to the tool
    together: float = 1  # how many first calls met the same outage, on average over those calls

    def add(self, bracket: Bracket, wait_seconds: float) -> None:
        if bracket != Bracket():
            self.seconds[bracket.rounded()] += 1
        if (waits := bracket.in_waits(wait_seconds)) != (0, FOR_EVER):
            self.waits[waits] += 1


@dataclass
class Tally:
    """What a log shows of how long faults last, for one tool or for several."""

    outages: Outages = field(default_factory=Outages)
    hints: Counter[float] = field(default_factory=Counter)  # Retry-Afters, by seconds
    hints_in_waits: Counter[int] = field(default_factory=Counter)
    unhinted: Counter[tuple[float, float]] = field(default_factory=Counter)  # other rate limits
    repeats: Counter[tuple[int, int]] = field(default_factory=Counter)  # by the least and most

    def add_hint(self, seconds: float, wait_seconds: float) -> None:
        seconds = min(max(seconds, 0), 24 * _LONGEST)
        self.hints[float(f"{seconds:.3g}") if seconds >= _AT_ONCE else 0] += 1
        self.hints_in_waits[max(1, math.ceil(min(seconds / wait_seconds - _SLACK, FOR_EVER)))] += 1


def pooled(tallies: list[Tally]) -> Tally:
    every = Tally()
    for tally in tallies:
        every.outages.seconds.update(tally.outages.seconds)
        every.outages.waits.update(tally.outages.waits)
        every.hints.update(tally.hints)
        every.hints_in_waits.update(tally.hints_in_waits)
        every.unhinted.update(tally.unhinted)
        every.repeats.update(tally.repeats)
    if total := every.outages.seconds.total():
        outages = [tally.outages for tally in tallies]
        every.outages.together = sum(o.together * o.seconds.total() for o in outages) / total
    return every


@dataclass(frozen=True)
class Bracketed:
    fits: Floats  # (observations, values): how well each value agrees with each observation
    counts: Floats  # (observations,): how many independent ones each row stands for

    def shares(self, prior: Floats, weight: float = 0) -> Floats:
        """Turnbull's estimate. Values that no row tells apart keep the proportions of `prior`.

        The prior also counts as `weight` observations, which steadies what few rows tell apart.
        """
        shares = np.maximum(prior, 1e-6)
        for _ in range(_ROUNDS):
            shares = shares * self._slopes(shares) + weight * prior
            shares /= shares.sum()
        return shares

    def intervals(self, shares: Floats, sums: Floats) -> Floats:
        """The profile-likelihood interval of each of `sums @ shares`, as (sums, 2)."""
        if len(shares) == 1:
            return np.ones((len(sums), 2))
        floor = self._log_likelihood(self.shares(shares)) - _DROP
        axes = self._axes(shares)
        constraints = [
            {"type": "ineq", "fun": lambda step: shares + axes @ step, "jac": lambda _: axes},
            {
                "type": "ineq",
                "fun": lambda step: self._log_likelihood(shares + axes @ step) - floor,
                "jac": lambda step: self._slopes(shares + axes @ step) @ axes,
            },
        ]

        def least(weights: Floats) -> float:
            direction = weights @ axes / (np.linalg.norm(weights @ axes) + _TINY)
            found = optimize.minimize(  # type: ignore[call-overload]
                direction.__matmul__,
                np.zeros_like(direction),
                jac=lambda _: direction,
                method="SLSQP",
                constraints=constraints,
                options={"maxiter": 200, "ftol": 1e-5},
            )
            if not found.success:
                return float(weights.min())  # then nothing is ruled out
            return float(weights @ shares + min(0, weights @ axes @ found.x))

        return np.array([(least(row), -least(-row)) for row in sums]).clip(0, 1)

    def _axes(self, shares: Floats) -> Floats:
        """Steps that keep the sum, each about a standard error long. SLSQP is lost without them."""
        level = linalg.null_space(np.ones((1, len(shares))))
        scores = self.fits @ level / (self.fits @ shares + _TINY)[:, None]
        information, directions = np.linalg.eigh(scores.T * self.counts @ scores)
        axes: Floats = level @ directions / np.sqrt(information.clip(0) + 1)
        return axes

    def _log_likelihood(self, shares: Floats) -> float:
        """The log-likelihood, carried on in a straight line near 0, where a search may step."""
        chances = self.fits @ shares
        safe = np.maximum(chances, self._least_chances)
        return float(self.counts @ (np.log(safe) + chances / safe - 1))

    def _slopes(self, shares: Floats) -> Floats:
        return self.counts / np.maximum(self.fits @ shares, self._least_chances) @ self.fits

    @functools.cached_property
    def _least_chances(self) -> Floats:
        """A floor for each row's chance, far below the least that a fit can give it."""
        least: Floats = self.fits.max(axis=1) * self.counts / self.counts.sum() / 100 + _TINY
        return least


def share(count: float, total: float) -> tuple[float, tuple[float, float]]:
    """A share with Clopper and Pearson's interval. SciPy's `binomtest` takes only whole counts."""
    low = special.betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = special.betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return count / total, (float(low), float(high))


def in_seconds(tally: Tally, rate_limits: int, base: IncidentRates) -> FittedByName:
    """Fits those of the incident model's entries that the tally has enough incidents for."""
    found: FittedByName = {}
    if tally.outages.seconds.total() >= FEWEST_INCIDENTS:
        found["outage_seconds"] = _outage_seconds(tally.outages, base.outage_seconds)
    if tally.hints.total() + tally.unhinted.total() >= FEWEST_INCIDENTS:
        found["retry_after_seconds"] = _retry_after_seconds(tally, base.retry_after_seconds)
    if rate_limits >= FEWEST_INCIDENTS:
        found["hinted"] = share(tally.hints.total(), rate_limits)
    if tally.repeats.total() >= FEWEST_INCIDENTS:
        found["repeats"] = _by_class(tally.repeats, base.repeats)
    return found


def in_waits(tally: Tally, base: Rates) -> FittedByName:
    found: FittedByName = {}
    if (total := tally.hints_in_waits.total()) >= FEWEST_INCIDENTS:
        capped = [tally.hints_in_waits[waits] for waits in range(1, len(base.retry_after))]
        shares = [share(count, total) for count in (*capped, total - sum(capped))]
        found["retry_after"] = [each for each, _ in shares], [ends for _, ends in shares]
    if (outages := tally.outages).waits.total() >= FEWEST_INCIDENTS:
        found["outage_waits"] = _by_class(outages.waits, base.outage_waits, outages.together)
    return found


def horizon(brackets: Mapping[tuple[float, float], int]) -> float:
    """The longest after a first error that the log still looked at a fault."""
    return max(over if np.isfinite(over) else failing for failing, over in brackets)


def _columns(brackets: Mapping[Any, int]) -> tuple[Floats, Floats, Floats]:
    """Each bracket's two ends, as columns, and its count."""
    rows = np.array([(*ends, count) for ends, count in sorted(brackets.items())], float)
    return rows[:, :1], rows[:, 1:2], rows[:, 2]


def _by_class(
    spans: Mapping[tuple[int, int], int], base: tuple[float, ...], together: float = 1
) -> Fitted:
    least, most, counts = _columns(spans)
    classes = np.arange(len(base))
    seen = Bracketed(((least <= classes) & (classes <= most)).astype(float), counts / together)
    shares = seen.shares(np.array(base))
    return shares.round(9), seen.intervals(shares, np.eye(len(base))).round(9)


def _outage_seconds(outages: Outages, base: Points) -> Fitted:
    """Fits the share of outages ended by each knot. The last class is of those that outlast all."""
    seen_until, base_until = horizon(outages.seconds), base[-1][0]
    known = _KNOTS[: bisect.bisect_left(_KNOTS, seen_until) + 1]
    knots = np.array([0, *known, *(seconds for seconds, _ in base if seconds > known[-1])])
    prior = np.diff(np.interp(knots, *np.array([(0, 0), *base]).T), append=1)
    # The base is flat after its last point, but where the log looks further, outages may end.
    is_past_base = np.append(knots[:-1] >= base_until, True)
    prior[is_past_base] = prior[-1] / is_past_base.sum()

    def ended_by(seconds: Floats) -> Floats:
        return np.hstack([((seconds - knots[:-1]) / np.diff(knots)).clip(0, 1), np.isinf(seconds)])

    failing, over, counts = _columns(outages.seconds)
    failing = np.minimum(failing, over * 0.99)  # rounding can close a bracket
    seen = Bracketed(ended_by(over) - ended_by(failing), counts / outages.together)
    shares, sums = seen.shares(prior, _BASE_WEIGHT), ended_by(knots[1:, None])
    points = np.column_stack([knots[1:], shares.cumsum()[:-1].round(_DIGITS)])
    return points, seen.intervals(shares, sums).round(_DIGITS)


def _retry_after_seconds(tally: Tally, base: Points) -> Fitted:
    """Fits how long rate limits last: as long as each says, or else as its retries bracket."""
    hints = tally.hints if len(tally.hints) <= _MOST_HINTS else _coarser(tally.hints)
    prior = Counter[float]()
    for seconds, base_share in base if tally.unhinted else ():
        prior[seconds] += base_share  # type: ignore[assignment]
    values = np.array(sorted({*hints, *prior, *(_KNOTS if tally.unhinted else ())}), float)
    rows = [values == seconds for seconds in hints]
    for failing, over in tally.unhinted:
        first = min(int(values.searchsorted(failing, "right")), len(values) - 1)
        rows.append((values >= values[first]) & (values <= max(over, values[first])))
    counts = np.array([*hints.values(), *tally.unhinted.values()], float)
    # Most brackets hold the same values as some other.
    fits, which = np.unique(rows, axis=0, return_inverse=True)
    seen = Bracketed(fits.astype(float), np.bincount(which, counts).astype(float))
    shares = seen.shares(np.array([prior[seconds] + _LEAST_SHARE / 10 for seconds in values]))
    kept = shares >= _LEAST_SHARE
    points = np.column_stack([values[kept], (shares[kept] / shares[kept].sum()).round(9)])
    return points, seen.intervals(shares, np.eye(len(values))[kept]).round(_DIGITS)


def _coarser(hints: Counter[float]) -> Counter[float]:
    """The Retry-Afters, each rounded up to a knot or to the longest."""
    steps = [*(knot for knot in _KNOTS if knot < max(hints)), max(hints)]
    coarse = Counter[float]()
    for seconds, count in hints.items():
        coarse[steps[bisect.bisect_left(steps, seconds)]] += count
    return coarse
