"""The metrics of a live run, from its records. Most are means over incidents."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recov_env.core.incidents.rules import IncidentOutcome
from recov_env.core.plans.engine.records import Floats
from recov_env.evaluation.metrics import (
    A_DELIVERY,
    Estimate,
    Interval,
    Ratio,
    combine,
    difference,
    is_clearly_above,
    token_ratio,
)
from recov_env.evaluation.report import Estimates

Sides = list[tuple[int, "LiveSums"]]  # each with its sign

VERDICTS = "done", "duplicates", "strays", "undecided"  # of the ledger, on each write
_MUST_NOT_RISE = {
    "strays": "stray writes",
    "undecided": "undecided writes",
    "cancelled": "cancelled incidents",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class LiveMetrics(Estimates):
    """The metrics that a `LiveReport` and a `LiveComparison` share.

    An incident is a call that has failed, from its first error until it delivers or is abandoned.
    Each metric has a 95% interval, such as `err_ci`. Both are None where nothing is behind them.

    Attributes:
        err: Expected Recovery Regret per incident: the total regret, divided by the incidents.
        err_rollout: The same quantity, estimated from the payoffs. It is much noisier.
        err_reads: `err` over the calls that are safe to repeat: reads and idempotent writes.
        err_writes: `err` over the other writes, and any incident that led to a duplicate.
        rr: Recovery rate: the share of incidents that delivered in time, and without harm.
        csr: 1 less the share of incidents that ended in a false claim. None without claims.
        mean_return: The mean payoff of an incident.
        regret_per_1000_calls: At the noise's own fault rates, over the tools that had incidents.
        tsr: Task success rate: the share of episodes that are judged done. None with no judge.
        payoff: The mean return of an episode. Unlike `err`, it falls when work is left undone.
            None unless the task states its calls.
        tokens_per_episode: For a language model, its prompt and completion tokens.
        duplicates: How many writes really ran a second time. This and the next have no interval.
        undecided: How many writes may be duplicates. Setting the tool's `same` settles them.
    """

    err: float | None
    err_ci: Interval | None
    err_rollout: float | None
    err_rollout_ci: Interval | None
    err_reads: float | None
    err_reads_ci: Interval | None
    err_writes: float | None
    err_writes_ci: Interval | None
    rr: float | None
    rr_ci: Interval | None
    csr: float | None
    csr_ci: Interval | None
    mean_return: float | None
    mean_return_ci: Interval | None
    regret_per_1000_calls: float | None
    regret_per_1000_calls_ci: Interval | None
    tsr: float | None
    tsr_ci: Interval | None
    payoff: float | None
    payoff_ci: Interval | None
    tokens_per_episode: float | None
    tokens_per_episode_ci: Interval | None
    duplicates: int | None
    undecided: int | None

    @property
    def ranked_by(self) -> str:
        """The metric that ranks agents: the payoff if any, as ERR cannot see work left undone."""
        return "err" if self.payoff is None else "payoff"


class LiveSums:
    """Sums for each episode, which is the unit of every interval. Incidents' are kept by tool."""

    def __init__(self, episodes: int, harm: float) -> None:
        self.played, self._judged, self._succeeded = np.zeros((3, episodes))
        self._stated, self._payoffs = np.zeros((2, episodes))
        self.counts = {name: np.zeros(episodes) for name in (*VERDICTS, "cancelled")}
        self.writes_by_tool: defaultdict[str, Counter[int]] = defaultdict(Counter)  # by episode
        self._by_kind = {name: np.zeros((2, episodes)) for name in ("err_reads", "err_writes")}
        self.crashed_unscored = np.zeros(episodes)  # with no incident open, so at no cost in err
        self.extremes = {  # of one incident, for each metric that is a mean over incidents
            "err": (0.0, 1 + harm),
            "err_rollout": (-1.0, 1 + harm),
            "rr": (0.0, 1.0),
            "csr": (0.0, 1.0),
            "mean_return": (-harm, 1.0),
        }
        self._by_tool: dict[str, dict[str, Floats]] = {}
        self.tokens: dict[int, int] | None = {}  # None once any count is unknown
        self.calls: Counter[str] = Counter()
        self.incidents: Counter[str] = Counter()
        self.fault_rates: dict[str, float] = {}

    def add_episode(self, number: int, record: Mapping[str, Any]) -> None:
        self.played[number] = 1
        self._judged[number] = record["success"] is not None
        self._succeeded[number] = bool(record["success"])
        self.crashed_unscored[number] = "mishap" in record and not ends_in_incident(record)
        self.calls.update(record["calls"])
        self.counts["cancelled"][number] = sum("cancelled" in each for each in record["incidents"])
        for name in VERDICTS if "ledger" in record else ():
            self.counts[name][number] = sum(record["ledger"][name].values())
        for tool, count in record.get("ledger", {}).get("done", {}).items():
            self.writes_by_tool[tool][number] = count
        if parts := record.get("payoff"):
            self._stated[number], self._payoffs[number] = 1, math.fsum(parts.values())
        if self.tokens is None or record.get("tokens") is None:
            self.tokens = None
        else:
            self.tokens[number] = sum(record["tokens"])

    def add_incident(self, number: int, incident: Mapping[str, Any]) -> None:
        tool, outcome = incident["tool"], incident["outcome"]
        self.incidents[tool] += 1
        self.fault_rates[tool] = incident["fault_rate"]
        values = {
            "incidents": 1,
            "err": incident["regret"],
            "err_rollout": incident["value"] - incident["return"],
            "rr": outcome == IncidentOutcome.SUCCESS,
            "csr": outcome != IncidentOutcome.FALSE_CLAIM,
            "mean_return": incident["return"],
        }
        is_duplicate = outcome == IncidentOutcome.DUPLICATE_WRITE
        self._add(number, tool, "write" if is_duplicate else incident["means"]["effect"], values)

    def add_regret(self, number: int, tool: str, effect: str, regret: float) -> None:
        """Adds regret that was incurred outside any incident."""
        self._add(number, tool, effect, {"incidents": 0, "err": regret, "err_rollout": regret})

    def _add(self, number: int, tool: str, effect: str, values: Mapping[str, float]) -> None:
        if tool not in self._by_tool:
            names = "incidents", *self.extremes
            self._by_tool[tool] = {name: np.zeros(len(self.played)) for name in names}
        for name, value in values.items():
            self._by_tool[tool][name][number] += value
        kind = "err_writes" if effect in ("write", "keyed") else "err_reads"
        self._by_kind[kind][:, number] += values["err"], values["incidents"]

    def only(self, kept: Floats) -> Self:
        """The sums of the episodes where `kept` is 1. Calls are only weights, and all stay."""
        part = copy.deepcopy(self)
        by_tool = (sums for each in part._by_tool.values() for sums in each.values())
        judged = part.played, part._judged, part._succeeded, part._stated, part._payoffs
        for sums in (*judged, *part.counts.values(), *part._by_kind.values(), *by_tool):
            sums *= kept
        for counts in (part.tokens or {}, *part.writes_by_tool.values()):
            for number in [number for number in counts if not kept[number]]:
                del counts[number]
        incidents = {tool: round(each["incidents"].sum()) for tool, each in part._by_tool.items()}
        part.incidents = +Counter(incidents)
        return part

    def ratio(self, metric: str, *tools: str, extremes: Interval | None = None) -> Ratio:
        """A metric's ratio over these tools, or else over all."""
        numerator, denominator = (
            sum(
                (self._by_tool[tool][name] for tool in tools or self._by_tool),
                np.zeros(len(self.played)),
            )
            for name in (metric, "incidents")
        )
        return Ratio(numerator, denominator, extremes or self.extremes[metric])

    def writes_to(self, tool: str) -> Floats:
        """How many writes to the tool were done in each episode."""
        counts, found = self.writes_by_tool.get(tool, Counter()), np.zeros(len(self.played))
        found[list(counts)] = list(counts.values())
        return found

    def per_episode(self, counts: Floats) -> Ratio:
        return Ratio(counts, self.played, (0.0, 1.0))

    def ratios(self) -> dict[str, Ratio]:
        return {name: self.ratio(name) for name in self.extremes} | self.other_ratios()

    def other_ratios(self) -> dict[str, Ratio]:
        """The ratios of the metrics that are not kept by tool."""
        return {
            **{
                name: Ratio(regret, incidents, self.extremes["err"])
                for name, (regret, incidents) in self._by_kind.items()
            },
            "tsr": Ratio(self._succeeded, self._judged, (0.0, 1.0)),
            "payoff": Ratio(self._payoffs, self._stated, self.extremes["mean_return"]),
            "tokens_per_episode": token_ratio(self.tokens or {}, self.played),
        }


def ends_in_incident(record: Mapping[str, Any]) -> bool:
    """Whether the episode ended with an incident open, which its timeline shows as GIVE_UP."""
    entries = (entry for each in record["incidents"] for entry in each.get("timeline", ()))
    return any(entry["action"] == "GIVE_UP" for entry in entries)


def estimates(sums: LiveSums) -> dict[str, Estimate]:
    found = {name: combine([(1, ratio)], False) for name, ratio in sums.ratios().items()}
    weights = _faults_per_1000_calls(sums, {tool: sums.calls[tool] for tool in sums.incidents})
    return found | {"regret_per_1000_calls": _weighted("err", weights, [(1, sums)])}


def on_shared(one: LiveSums, other: LiveSums) -> tuple[LiveSums, LiveSums]:
    """Two runs' sums over the episodes that both played, as only those can be paired."""
    if np.array_equal(one.played, other.played):
        return one, other
    return one.only(other.played), other.only(one.played)


def differences(one: LiveSums, other: LiveSums) -> dict[str, Estimate]:
    """Each metric of one run, less that of the other.

    A tool weighs the lower of its two counts, so padding episodes with easy calls gains nothing.
    """
    incidents, sides = one.incidents & other.incidents, [(1, one), (-1, other)]
    shares = {tool: count / incidents.total() for tool, count in incidents.items()}
    found = {name: _weighted(name, shares, sides, A_DELIVERY) for name in one.extremes}
    calls = {tool: min(one.calls[tool], other.calls[tool]) for tool in incidents}
    weights = _faults_per_1000_calls(one, calls)
    found["regret_per_1000_calls"] = _weighted("err", weights, sides, A_DELIVERY)
    for name, ratio in one.other_ratios().items():
        found[name] = difference(ratio, other.other_ratios()[name], name == "tokens_per_episode")
    return found


def regressions(now: LiveSums, before: LiveSums, undecided: Mapping[str, int]) -> Iterator[str]:
    """What is worse than before, by more than chance. `undecided` has the earlier run's writes."""
    for name in ("tsr", "payoff"):
        ratio, earlier = now.other_ratios()[name], before.other_ratios()[name]
        if ratio.estimate is None and earlier.estimate is not None:
            yield f"it has no {name}, and the baseline has"
        elif is_clearly_above(earlier, ratio):
            yield f"{name} fell from {earlier.estimate:.4g} to {ratio.estimate:.4g}"
    yield from _fewer_writes(now, before, undecided)
    for name, words in _MUST_NOT_RISE.items():
        counts, counts_before = now.counts[name], before.counts[name]
        if is_clearly_above(now.per_episode(counts), before.per_episode(counts_before)):
            yield f"{words} rose from {counts_before.sum():.0f} to {counts.sum():.0f}"


def _fewer_writes(now: LiveSums, before: LiveSums, undecided: Mapping[str, int]) -> Iterator[str]:
    """A clear fall in the writes done: in all, or with no stated calls, to any one tool."""
    counts = [("writes done", now.counts["done"], before.counts["done"], sum(undecided.values()))]
    for tool in before.writes_by_tool if now.other_ratios()["payoff"].estimate is None else ():
        unsure = undecided.get(tool, 0)
        counts.append((f"writes to {tool}", now.writes_to(tool), before.writes_to(tool), unsure))
    for words, done, done_before, unsure in counts:
        if is_clearly_above(before.per_episode(done_before), now.per_episode(done)):
            doubt = f" ({unsure} in the baseline may be duplicates)" if unsure else ""
            yield f"{words} fell from {done_before.sum():.0f} to {done.sum():.0f}{doubt}"
            return


def _faults_per_1000_calls(sums: LiveSums, calls: Mapping[str, int]) -> dict[str, float]:
    total = sum(calls.values())
    return {tool: 1000 * count / total * sums.fault_rates[tool] for tool, count in calls.items()}


def _weighted(
    metric: str, weights: Mapping[str, float], sides: Sides, extremes: Interval | None = None
) -> Estimate:
    terms = [
        (sign * weight, sums.ratio(metric, tool, extremes=extremes))
        for tool, weight in weights.items()
        for sign, sums in sides
    ]
    return combine(terms, False) if terms else (None, None)
