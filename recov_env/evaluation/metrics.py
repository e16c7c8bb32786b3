"""Metrics with 95% intervals. Each is a ratio of two means over episodes, so one method serves all.

Each end is a quantile of the Bayesian bootstrap, with one observation added at the extreme on that
side. It stands for what a small sample has not yet met; on 0-or-1 data this gives the
Clopper-Pearson interval. The quantile is approximated from the posterior's first three moments, so
nothing is resampled.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special  # scipy.stats is much slower to import

from recov_env.core.plans.engine.records import Floats

Interval = tuple[float, float]
Estimate = tuple[float | None, Interval | None]

# How far out a difference allows an unseen episode to be, unless one was seen further out. With
# harm too, that one episode would hide a tripled ERR in some 60 incidents.
A_DELIVERY = 0.0, 1.0
ROUNDING = 1e-9

_TAIL = 0.025


class Ratio(NamedTuple):
    """A metric's numerator and denominator in each episode."""

    numerator: Floats
    denominator: Floats
    extremes: Interval  # how far out one episode's ratio plausibly goes

    @property
    def estimate(self) -> float | None:
        total = self.denominator.sum()
        return float(self.numerator.sum() / total) if total else None

    def only(self, kept: Floats) -> "Ratio":
        """The ratio over the episodes where `kept` is 1."""
        return Ratio(self.numerator * kept, self.denominator * kept, self.extremes)

    @property
    def limits(self) -> Interval:
        """The extremes, widened to the ratio of any episode that went further."""
        counted = self.denominator > 0
        seen = np.append(self.numerator[counted] / self.denominator[counted], self.extremes)
        is_unbounded = self.numerator[~counted].any()  # as regret is in an episode with no incident
        return float(seen.min()), np.inf if is_unbounded else float(seen.max())


def token_ratio(tokens: Mapping[int, int], played: Floats) -> Ratio:
    """Tokens per episode, bounded by the most seen. `tokens` is empty if they are unknown."""
    numerator = np.zeros(len(played))
    numerator[list(tokens)] = list(tokens.values())
    return Ratio(numerator, played * bool(tokens), (0.0, float(numerator.max())))


def combine(terms: Sequence[tuple[float, Ratio]], exact: bool) -> Estimate:
    """A weighted sum of ratios from the same episodes, with its interval.

    Each episode is replaced by its first-order effect on the sum, which pairs the episodes.
    """
    counted = np.any(
        [(ratio.denominator > 0) | (ratio.numerator != 0) for _, ratio in terms], axis=0
    )
    total, effects, extremes = 0.0, np.zeros(counted.sum()), np.zeros(2)
    for weight, ratio in terms:
        if (estimate := ratio.estimate) is None:
            return None, None
        numerator, denominator = ratio.numerator[counted], ratio.denominator[counted]
        total += weight * estimate
        effects += weight * (numerator - estimate * denominator) / denominator.mean()
        extremes += np.sort(np.multiply(weight, ratio.extremes))
    if exact:
        return total, (total, total)
    low, high = mean_interval(total + effects, (extremes[0], extremes[1]))
    # The first-order effect of an episode with a large denominator can overshoot any real ratio.
    least, most = np.sum([np.sort(np.multiply(w, ratio.limits)) for w, ratio in terms], axis=0)
    low, high = max(low, float(least)), min(high, float(most))
    return total, (min(total, low) + 0.0, max(total, high))


def difference(one: Ratio, other: Ratio, keeps_extremes: bool = False) -> Estimate:
    """The paired difference of two ratios over the same episodes."""
    if not keeps_extremes:
        one, other = (each._replace(extremes=A_DELIVERY) for each in (one, other))
    return combine([(1, one), (-1, other)], False)


def is_clearly_above(one: Ratio, other: Ratio) -> bool:
    _, interval = difference(one, other)
    return interval is not None and interval[0] > ROUNDING


def mean_over_seeds(ratios: Sequence[Ratio], exact: bool) -> Estimate:
    """The mean of one ratio for each model, with an interval that covers their spread too."""
    terms = [(1 / len(ratios), ratio) for ratio in ratios]
    mean, shared_luck = combine(terms, exact)
    if mean is None or shared_luck is None:
        return None, None
    spread = t_half_width(np.array([ratio.estimate for ratio in ratios]))
    below, above = (math.hypot(end - mean, spread) for end in shared_luck)
    least, most = min(each.limits[0] for each in ratios), max(each.limits[1] for each in ratios)
    return mean, (max(mean - below, min(least, mean)), min(mean + above, max(most, mean)))


def as_fields(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Estimates by metric, as the fields of a result."""
    values = {name: estimate for name, (estimate, _) in estimates.items()}
    return values | {f"{name}_ci": interval for name, (_, interval) in estimates.items()}


def mean_interval(values: Floats, extremes: Interval) -> Interval:
    """The interval for the mean of `values`, (n,), allowing for one more at `extremes`."""
    return -_upper_end(-values, -extremes[0]), _upper_end(values, extremes[1])


def _upper_end(values: Floats, extreme: float) -> float:
    points = np.append(values, max(extreme, values.max()))
    count, mean = len(points), points.mean()
    variance = points.var() / (count + 1)
    if variance < 1e-30:
        return float(points[-1])
    third_moment = 2 * np.mean((points - mean) ** 3) / ((count + 1) * (count + 2))
    end = mean + math.sqrt(variance) * _gamma_quantile(third_moment / variance**1.5)
    return float(min(max(end, values.mean()), points[-1]))


def _gamma_quantile(skew: float) -> float:
    """The upper quantile of a gamma distribution with mean 0, variance 1 and this skew."""
    if abs(skew) < 1e-4:
        return float(special.ndtri(1 - _TAIL))
    shape = 4 / skew**2
    quantile = special.gammaincinv(shape, 1 - _TAIL if skew > 0 else _TAIL)
    return float((quantile - shape) * skew / 2)


def t_half_width(values: Floats) -> float:
    """Half the width of Student's interval for the mean of a few values, (n,) with n ≥ 2."""
    error = values.std(ddof=1) / math.sqrt(len(values))
    return float(special.stdtrit(len(values) - 1, 1 - _TAIL) * error)
