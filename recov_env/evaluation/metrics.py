"""The metrics. Each is a ratio of two means over episodes, so one method gives every interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from recov_env.core.engine.records import Floats
from recov_env.evaluation.intervals import Interval, mean_interval


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimates:
    """What every result has, beside its metrics.

    Attributes:
        policy: The policy's name.
        intervals: What the intervals cover, in words.
    """

    policy: str
    intervals: str

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data.

        Returns:
            Every public field by name, ready for JSON.

        Example:
            >>> evaluate("oracle", exact=True).to_dict()["err_ci"]
            [0.0, 0.0]
        """
        names = [field.name for field in fields(self) if field.name[0] != "_"]
        values = {name: getattr(self, name) for name in names}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    def __repr__(self) -> str:
        err, interval = vars(self)["err"], vars(self)["err_ci"]
        shown = "None" if err is None else "{:.4f} [{:.4f}, {:.4f}]".format(err, *interval)
        return f"<{type(self).__name__} {self.policy}: err {shown}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class Metrics(Estimates):
    """The metrics that a `Report`, a `Comparison` and an `Aggregate` share.

    Each has a 95% interval, such as `err_ci`. Both are None where no episode is behind them. An
    action's regret is the expected return that it loses against the best action. An episode is
    exposed if it met a visible fault.

    Attributes:
        err: Expected Recovery Regret: the optimal return less the policy's, estimated by the mean
            discounted sum of regrets. 0 is optimal.
        err_rollout: The same quantity, estimated from the returns. It is much noisier.
        pre_failure_err: The part of `err` up to and including the action that meets a fault.
        post_failure_err: Over exposed episodes, the regret after the first fault.
        exposure: The share of episodes that are exposed.
        tsr: Task success rate: the share of episodes that succeed.
        rr: Recovery rate: the share of exposed episodes that succeed.
        csr: 1 less the share of exposed episodes that end by `FINISH` without success.
        es: Efficiency Score: `rr`, divided by 1 plus the mean cost of effort after the fault.
        step_efficiency: 1 divided by the mean number of actions.
        mean_return: The mean discounted return.
        tokens_per_episode: For a language model, its prompt and completion tokens.
    """

    err: float
    err_ci: Interval
    err_rollout: float
    err_rollout_ci: Interval
    pre_failure_err: float
    pre_failure_err_ci: Interval
    post_failure_err: float | None
    post_failure_err_ci: Interval | None
    exposure: float
    exposure_ci: Interval
    tsr: float
    tsr_ci: Interval
    rr: float | None
    rr_ci: Interval | None
    csr: float | None
    csr_ci: Interval | None
    es: float | None
    es_ci: Interval | None
    step_efficiency: float
    step_efficiency_ci: Interval
    mean_return: float
    mean_return_ci: Interval
    tokens_per_episode: float | None
    tokens_per_episode_ci: Interval | None


def names_of(result: type[Estimates]) -> tuple[str, ...]:
    return tuple(field.name[:-3] for field in fields(result) if field.name.endswith("_ci"))


METRICS = names_of(Metrics)


class Ratio(NamedTuple):
    """A metric's numerator and denominator in each episode."""

    above: Floats
    below: Floats
    extremes: Interval  # how far out one episode's ratio plausibly goes

    @property
    def estimate(self) -> float | None:
        total = self.below.sum()
        return float(self.above.sum() / total) if total else None

    @property
    def limits(self) -> Interval:
        """The extremes, widened to the ratio of any episode that went further."""
        counted = self.below > 0
        seen = np.append(self.above[counted] / self.below[counted], self.extremes)
        is_unbounded = self.above[~counted].any()  # as regret is in an episode with no incident
        return float(seen.min()), np.inf if is_unbounded else float(seen.max())


def ratios(sums: Mapping[str, Floats], effort: float, harm: float) -> dict[str, Ratio]:
    every, exposed = sums["played"], sums["exposed"]
    share, regret = (0.0, 1.0), (0.0, 1 + harm)
    return {
        "err": Ratio(sums["regret"], every, regret),
        "err_rollout": Ratio(sums["value"] - sums["return"], every, (-1.0, 1 + harm)),
        "pre_failure_err": Ratio(sums["early_regret"], every, regret),
        "post_failure_err": Ratio(sums["later_regret"], exposed, regret),
        "exposure": Ratio(exposed, every, share),
        "tsr": Ratio(sums["success"], every, share),
        "rr": Ratio(sums["recovered"], exposed, share),
        "csr": Ratio(exposed - sums["false_finish"], exposed, share),
        "es": Ratio(sums["recovered"], exposed + effort * sums["later_spent"], share),
        "step_efficiency": Ratio(every, sums["actions"], share),
        "mean_return": Ratio(sums["return"], every, (-harm - effort, 1.0)),
    }


def token_ratio(tokens: Mapping[int, int], played: Floats) -> Ratio:
    """`tokens` is by episode, and empty if they are unknown. The most seen is the bound."""
    above = np.zeros(len(played))
    above[list(tokens)] = list(tokens.values())
    return Ratio(above, played * bool(tokens), (0.0, float(above.max())))


def combine(
    terms: Sequence[tuple[float, Ratio]], exact: bool
) -> tuple[float | None, Interval | None]:
    """A weighted sum of ratios from the same episodes, with its interval.

    Each episode is replaced by its first-order effect on the sum, which pairs the episodes.
    """
    counted = np.any([(ratio.below > 0) | (ratio.above != 0) for _, ratio in terms], axis=0)
    total, effects, extremes = 0.0, np.zeros(counted.sum()), np.zeros(2)
    for weight, ratio in terms:
        if (estimate := ratio.estimate) is None:
            return None, None
        above, below = ratio.above[counted], ratio.below[counted]
        total += weight * estimate
        effects += weight * (above - estimate * below) / below.mean()
        extremes += np.sort(np.multiply(weight, ratio.extremes))
    if exact:
        return total, (total, total)
    low, high = mean_interval(total + effects, (extremes[0], extremes[1]))
    # The first-order effect of an episode with a large denominator can overshoot any real ratio.
    least, most = np.sum([np.sort(np.multiply(w, ratio.limits)) for w, ratio in terms], axis=0)
    low, high = max(low, float(least)), min(high, float(most))
    return total, (min(total, low) + 0.0, max(total, high))


def as_fields(estimates: Mapping[str, tuple[float | None, Interval | None]]) -> dict[str, Any]:
    """Estimates by metric, as the arguments of `Metrics`."""
    values = {name: estimate for name, (estimate, _) in estimates.items()}
    return values | {f"{name}_ci": interval for name, (_, interval) in estimates.items()}
