"""What the results of both models share: reports, and the differences between them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from recov_env._util.errors import brief
from recov_env.core.plans.engine.records import Floats
from recov_env.evaluation.metrics import Estimate, Interval, Ratio
from recov_env.evaluation.run_store import mismatches

IN_BASELINE = "the baseline is from other episodes: {} is {} there and {} here"
_OTHER_EPISODES = "reports must come from the same episodes, but {} is {} in one and {} in another"


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimates:
    """What every result has, beside its metrics.

    Attributes:
        policy: The policy's name.
        intervals: What the intervals cover, in words.
    """

    policy: str
    intervals: str
    err: float | None
    err_ci: Interval | None

    @property
    def ranked_by(self) -> str:
        """The metric by which policies are ranked."""
        return "err"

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
        ends = self.err_ci
        shown = f"{self.err:.4f} [{ends[0]:.4f}, {ends[1]:.4f}]" if ends else "None"
        return f"<{type(self).__name__} {self.policy}: err {shown}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class BaseComparison(Estimates):
    """Each metric of `policy`, less that of `other`."""

    other: str

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to doubt the differences."""
        return ()


@dataclass(frozen=True, kw_only=True, repr=False)
class BaseReport(Estimates, ABC):
    """One policy's results, in either model.

    The methods are what `compare`, `aggregate`, the gate and the leaderboards ask of a model. They
    are not part of the public interface.
    """

    episodes: int | None
    left_out: dict[str, int]
    seed: int | None
    suite: str | None
    settings: dict[str, Any]
    optimal_return: float | None
    outcomes: dict[str, float]
    regret_by_fault: dict[str, float]
    regret_by_mistake: dict[str, float]
    mishaps: dict[str, int]
    warnings: tuple[str, ...]

    @abstractmethod
    def ratios(self) -> Mapping[str, Ratio]:
        """Each metric, episode by episode."""

    @abstractmethod
    def unscored(self) -> Floats:
        """1 for each episode that went wrong at no cost in `err`, and 0 for the others."""

    @abstractmethod
    def require_same_episodes(self, other: Self) -> None:
        """Refuses a report that cannot be paired with this one."""

    @abstractmethod
    def less(self, other: Self) -> BaseComparison:
        """The paired differences from a report on the same episodes."""

    @abstractmethod
    def mean_of(self, members: Sequence[Self], means: Mapping[str, Estimate]) -> Estimates:
        """The aggregate of reports like this one, given the means of their `ratios`."""

    @property
    def is_exact(self) -> bool:
        """Whether the values were computed, and not sampled."""
        return self.episodes is None

    def errs(self) -> dict[str, float | None]:
        """The parts of ERR that a limit applies to, by the words that follow each in a message."""
        return {"": self.err}

    def duplicates_over(self, limit: int) -> Iterator[str]:
        """Why the run breaks this limit on duplicate writes, if it does."""
        yield from ()

    def regressions(self, baseline: Self) -> Iterator[str]:
        """The ways in which the run is worse than a baseline that `err` cannot see."""
        yield from ()

    def ranks_with(self, others: Sequence[Self], shares_run: bool) -> bool:
        """Whether it belongs on the leaderboard of others that have the same settings."""
        return True


def names_of(result: type[Estimates]) -> tuple[str, ...]:
    return tuple(field.name[:-3] for field in fields(result) if field.name.endswith("_ci"))


def about_mean(members: Sequence[BaseReport]) -> dict[str, Any]:
    """The fields of an aggregate that are not metrics."""
    sampling = "" if members[0].is_exact else " and the luck of the episodes"
    return {
        "policy": f"mean of {len(members)}",
        "members": tuple(member.policy for member in members),
        "intervals": f"95%, for the spread between training seeds{sampling}; not for other tasks",
    }


def require_equal(settings: Iterable[dict[str, Any]], message: str = _OTHER_EPISODES) -> None:
    """Refuses settings that differ. `message` has places for a name and its two values."""
    first, *others = settings
    for other in others:
        for name, one, another in mismatches("", first, other):
            raise ValueError(message.format(name, brief(one), brief(another)))


def warn_of(reports: Sequence[BaseReport]) -> None:
    """Give each distinct warning once, at the line that called the caller."""
    for warning in dict.fromkeys(warning for report in reports for warning in report.warnings):
        names = [report.policy for report in reports if warning in report.warnings]
        whose = "" if len(names) == len(reports) else f" ({', '.join(names)})"
        warnings.warn(warning + whose, stacklevel=3)


def disagreement_warnings(estimates: Mapping[str, tuple[Any, Any]]) -> tuple[str, ...]:
    """A warning if the two estimates of ERR differ, as when a policy knows what is hidden."""
    (err, one), (rollout, other) = estimates["err"], estimates["err_rollout"]
    if one is None or max(one[0], other[0]) <= min(one[1], other[1]):
        return ()
    return (
        f"err ({err:.3f}) and err_rollout ({rollout:.3f}) disagree, so err may misrank this "
        "policy. Regret assumes that it knows only what this episode has shown. One that remembers "
        "values across episodes, or reads what is hidden, is charged for gambles that were none",
    )


def left_out_warnings(left_out: Mapping[str, int]) -> tuple[str, ...]:
    if not left_out:
        return ()
    reasons = ", ".join(f"{reason} {count}" for reason, count in sorted(left_out.items()))
    return (f"episodes left out ({reasons}); long ones are likelier to be, which biases the rest",)
