"""What a live run found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

from recov_env._util.errors import suggestion
from recov_env.core.incidents.rules import CANCELLED, CHECK_DISAGREED, REAL_ERROR, IncidentOutcome
from recov_env.core.plans.engine.records import Floats
from recov_env.evaluation.incidents.metrics import (
    VERDICTS,
    LiveMetrics,
    LiveSums,
    differences,
    ends_in_incident,
    estimates,
    on_shared,
    regressions,
)
from recov_env.evaluation.metrics import Estimate, Ratio, as_fields
from recov_env.evaluation.report import (
    IN_BASELINE,
    BaseComparison,
    BaseReport,
    about_mean,
    disagreement_warnings,
    left_out_warnings,
    require_equal,
)

Record = Mapping[str, Any]

INTERRUPTED = "interrupted after a write"

_FEW_INCIDENTS = 30
_FALLBACK_FIRST = "went to the fallback before the primary tool had failed"
_FATE_UNKNOWN = "the same call was cancelled, or met a real error that can hide a write"
_OLD_RULES = (
    "scored by version 0 of the incident rules, which has no late writes and keeps no ledger, so "
    "it cannot be compared with newer runs"
)
_INTERVALS = "95%, with the episode as the unit; not for other tools or prompts"


@dataclass(frozen=True, kw_only=True, repr=False)
class LiveComparison(LiveMetrics, BaseComparison):
    """What `compare` returns for live runs: each metric of `policy`, less that of `other`.

    Both agents get the same weight for each tool, so `err` need not be the difference of the two
    reports' `err`. The base class `LiveMetrics` explains the metrics.

    Attributes:
        other: The name of the agent whose metrics are subtracted.
        unmatched_tools: Tools with incidents for only one of the agents. They are left out.

    Example:
        >>> from recov_env import live
        >>> retry, oracle = (live.evaluate(name, "workflows") for name in ("retry", "oracle"))
        >>> compare(retry, oracle).err > 0
        True
    """

    unmatched_tools: tuple[str, ...]

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to doubt the differences, such as tools that they leave out."""
        if not self.unmatched_tools or self.err is None:
            return ()
        return (
            f"only one of {self.policy} and {self.other} met incidents on "
            f"{', '.join(self.unmatched_tools)}, which their difference in ERR leaves out",
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class LiveAggregate(LiveMetrics):
    """What `aggregate` returns for live reports. Counts of writes are summed over its members."""

    members: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class LiveReport(LiveMetrics, BaseReport):
    """What `live.evaluate` returns: one agent's metrics, and where its regret came from.

    `evaluate` returns one too on an incident env, where each episode is one failed call.
    The metrics are `err`, `rr`, `csr` and the others that the base class `LiveMetrics` explains.

    Attributes:
        episodes: How many were scored.
        left_out: Episodes that the model's server lost, or that were interrupted, by reason.
            The counts of writes include the former's.
        rules: The version of the incident rules that scored the run. Version 0 kept no ledger, so
            its counts of writes are None.
        seed: The seed of the episodes.
        suite: The built-in suite's name, or None for your own tools.
        clock: "real" or "virtual".
        claims: Whether claims of success were known. If not, `err` leaves false ones out.
        settings: The noise, the chance to inject, the deadline and the costs. Where each task has
            stakes of its own, each of those is a list of the values that the tasks have.
        calls: The calls that could have begun an incident.
        incidents: How many were scored.
        incidents_by_tool: The same, for each tool.
        cancelled: Incidents whose scoring was stopped, by reason: a `real_error` came from the
            tool, or a `check_disagreed` with what had been done. The regret before that counts.
        writes: How many writes were done, leaving out duplicates and strays.
        strays: How many writes matched none of the task's stated calls.
        duplicates_by_tool: `duplicates`, for each tool.
        strays_by_tool: `strays`, for each tool.
        undecided_by_tool: `undecided`, for each tool.
        undecided_arguments: For each of those tools, the arguments in which the writes differed.
        payoff_parts: `payoff`, split into what the `calls` earned, and what was lost to `detours`
            (fallbacks used first, and calls to a tool that was down), to `extra_writes`, and to
            the `ending`.
        optimal_return: The payoff that the oracle expects at an incident's first error, on average.
        outcomes: The share of incidents with each outcome, and as "cancelled" those that had
            regret before they were cancelled, if any did.
        regret_by_tool: `err`, split by the tool whose call failed, the largest first. A duplicate
            or a false claim goes to its own tool, whichever fault led to it.
        regret_by_fault: `err`, split by the error that showed, the largest first.
        regret_by_mistake: `err`, split by what was done and what was best, the largest first.
        undeclared_reads: The reads made while a write was in doubt, by the incidents that had
            them. Declare one as the write's `check` if it tells whether the write landed.
        mishaps: Episodes in which the agent raised, hung or was stopped, by cause.
        warnings: Reasons to doubt the numbers, such as a small sample.

    Example:
        >>> from recov_env import live
        >>> def weather(city: str) -> str:
        ...     return "sunny"
        >>> def agent(episode):
        ...     episode.tools(errors="return")["weather"]("Oslo")  # and no retry
        ...     episode.tools()["give_up"]()
        >>> report = live.evaluate(agent, [live.Tool(weather, "read")], episodes=40, inject=1)
        >>> report.incidents, report.outcomes["gave_up"]
        (40, 1.0)
    """

    episodes: int
    rules: int
    seed: int
    clock: str
    claims: bool
    calls: int
    incidents: int
    incidents_by_tool: dict[str, int]
    cancelled: dict[str, int]
    writes: int | None
    strays: int | None
    duplicates_by_tool: dict[str, int]
    strays_by_tool: dict[str, int]
    undecided_by_tool: dict[str, int]
    undecided_arguments: dict[str, list[str]]
    payoff_parts: dict[str, float]
    regret_by_tool: dict[str, float]
    undeclared_reads: dict[str, int]
    _sums: LiveSums = field(compare=False)
    _specs: dict[str, Any] = field(compare=False)  # of each tool that had an incident

    @property
    def tools_called(self) -> set[str]:
        """The tools whose calls could have begun an incident."""
        return set(self._sums.calls)

    def ratios(self) -> dict[str, Ratio]:
        return self._sums.ratios()

    def unscored(self) -> Floats:
        return 1 - self._sums.played + self._sums.crashed_unscored

    def require_same_episodes(self, other: Self) -> None:
        if self.rules != other.rules:
            raise ValueError(
                f"version {self.rules} of the incident rules scored {self.policy}, and version "
                f"{other.rules} scored {other.policy}; play the older run again"
            )
        if self.incidents and other.incidents and self.claims != other.claims:
            silent = other if self.claims else self
            raise ValueError(
                f"the err of {silent.policy} leaves claims out, so it cannot be compared with one "
                "that counts them; give both the same claims_success, or let both call finish"
            )
        require_equal(
            {"seed": each.seed, "episodes": len(each.unscored())} | each.settings
            for each in (self, other)
        )
        require_equal(_shared_tools(self._specs, other._specs))

    def require_as_baseline(self, specs: Mapping[str, Any], judges_claims: bool) -> None:
        """Refuses a run that is about to be played, as far as its tools are known by then."""
        if judges_claims and not self.claims:
            raise ValueError("the baseline's err leaves claims out, and claims_success does not")
        require_equal(_shared_tools(self._specs, specs), IN_BASELINE)

    def less(self, other: Self) -> LiveComparison:
        found = differences(*on_shared(self._sums, other._sums))
        return LiveComparison(
            **as_fields(found | ({} if self.claims else {"csr": (None, None)})),
            policy=self.policy,
            other=other.policy,
            intervals=self.intervals,
            duplicates=_less(self.duplicates, other.duplicates),
            undecided=_less(self.undecided, other.undecided),
            unmatched_tools=tuple(sorted(self._specs.keys() ^ other._specs.keys())),
        )

    def mean_of(self, members: Sequence[Self], means: Mapping[str, Estimate]) -> LiveAggregate:
        unknown = ["regret_per_1000_calls", *(() if self.claims else ["csr"])]
        return LiveAggregate(
            **as_fields({**means, **dict.fromkeys(unknown, (None, None))}),
            **about_mean(members),
            duplicates=_total([member.duplicates for member in members]),
            undecided=_total([member.undecided for member in members]),
        )

    def errs(self) -> dict[str, float | None]:
        # Many easy reads could otherwise hide careless writes.
        return {"": self.err, " on writes": self.err_writes, " on reads": self.err_reads}

    def duplicates_over(self, limit: int) -> Iterator[str]:
        sure, unsure = self.duplicates or 0, self.undecided or 0
        if sure + unsure > limit:
            tools = ", ".join(self.duplicates_by_tool | self.undecided_by_tool)
            yield (
                f"made {sure} duplicate and {unsure} undecided writes ({tools}), above "
                f"--max-duplicates {limit}"
            )
        if not (self.calls or self.writes):
            yield "called no required tool, so its count of duplicates says nothing"
        yield from _unknown_writes(self.left_out)

    def regressions(self, baseline: Self) -> Iterator[str]:
        if (self.duplicates or 0) > (baseline.duplicates or 0):  # one more is too many
            tools = ", ".join(self.duplicates_by_tool)
            yield f"duplicates rose from {baseline.duplicates} to {self.duplicates} ({tools})"
        yield from _unknown_writes(self.left_out)
        yield from regressions(*on_shared(self._sums, baseline._sums), baseline.undecided_by_tool)

    def ranks_with(self, others: Sequence[Self], shares_run: bool) -> bool:
        first = others[0]
        if (self.rules, self.ranked_by) != (first.rules, first.ranked_by):
            return False
        # Unlike ERR, the payoff charges an agent that makes no claim.
        if self.ranked_by == "err" and self.err is not None and self.claims != first.claims:
            return False
        if self.suite or not self.calls or shares_run:
            return True
        # By the tools that were called, as a tools file changes with any agent that is in it.
        overlaps = any(self.tools_called & other.tools_called for other in others)
        pairs = (_shared_tools(self._specs, other._specs) for other in others)
        return overlaps and all(ours == theirs for ours, theirs in pairs)


def _unknown_writes(left_out: Mapping[str, int]) -> Iterator[str]:
    if count := left_out.get(INTERRUPTED):
        yield f"may have uncounted duplicates, as {count} of its episodes were {INTERRUPTED}"


def _shared_tools(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each side's specs of the tools that both have."""
    tools = sorted(one.keys() & other.keys())
    return [{f"the tool {tool}": side[tool] for tool in tools} for side in (one, other)]


def _less(count: int | None, other: int | None) -> int | None:
    return None if count is None or other is None else count - other


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


class _Totals:
    def __init__(self, described: Record) -> None:
        harm = described["settings"]["harm"]
        self.has_stakes = isinstance(harm, list)  # each task has one of them
        self.sums = LiveSums(described["episodes"], max(harm) if self.has_stakes else harm)
        self.claims: bool = described["claims_success"] is not None
        self.unclaimed = 0  # episodes that ended in an incident, with no telling what was claimed
        self.value = 0.0
        self.fallback_cost: float = described["settings"]["fallback_cost"]
        self.differing: defaultdict[str, set[str]] = defaultdict(set)
        self.payoffs: defaultdict[str, list[float]] = defaultdict(list)
        self.specs: dict[str, Any] = {}
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.regret: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )

    def add(self, number: int, record: Record) -> None:
        self.sums.add_episode(number, record)
        self.claims = self.claims or record["claimed"] is not None
        self.counts["warnings"].update(record.get("warnings", ()))
        self.counts["mishaps"].update(filter(None, [record.get("mishap")]))
        is_silent = record["claimed"] is None and "mishap" not in record
        self.unclaimed += is_silent and ends_in_incident(record)
        for incident in record["incidents"]:
            self.counts["cancelled"].update(filter(None, [incident.get("cancelled")]))
            if "regret" in incident:
                self._add_incident(number, incident)
        for call in record.get("fallbacks_first", ()):
            self._add_fallback(number, call["tool"], call["effect"])
        for part, value in (record.get("payoff") or {}).items():
            self.payoffs[part].append(value)
        if ledger := record.get("ledger"):
            self.add_ledger(ledger)

    def add_ledger(self, ledger: Record) -> None:
        for verdict in VERDICTS:
            self.counts[verdict].update(ledger[verdict])
        for tool, names in ledger["differing"].items():
            self.differing[tool].update(names)

    def _add_fallback(self, number: int, tool: str, effect: str) -> None:
        self.sums.add_regret(number, tool, effect, self.fallback_cost)
        for by, name in {"tool": tool, "fault": "none", "mistake": _FALLBACK_FIRST}.items():
            self.regret[by][name] += self.fallback_cost

    def _add_incident(self, number: int, incident: Record) -> None:
        self.sums.add_incident(number, incident)
        self.value += incident["value"]
        # How late a tool can write is among a task's stakes, and so no mark of the tool.
        varying = {"settles_within": None} if self.has_stakes else {}
        self.specs[incident["tool"]] = incident["means"] | varying
        self.counts["outcomes"][incident["outcome"]] += 1
        self.counts["reads"].update(incident["other_reads"])
        self.counts["doubted"][incident["tool"]] += bool(incident["other_reads"])
        self.regret["fault"][incident["error"]] += incident["regret"]
        for entry in incident["timeline"]:
            # An entry names its own tool where this call's fault led to a harm on another.
            self.regret["tool"][entry.get("tool", incident["tool"])] += entry["regret"]
            if entry["regret"]:
                self.regret["mistake"][entry["mistake"]] += entry["regret"]

    def split(self, by: str) -> dict[str, float]:
        count = self.sums.incidents.total()
        ranked = sorted(self.regret[by].items(), key=lambda item: -item[1]) if count else []
        return {name: regret / count for name, regret in ranked}


def rules_of(described: Record) -> int:
    """The version of the incident rules, from a run's settings."""
    return int(described.get("env_id", "-v0").rpartition("-v")[2])


def make_live_report(
    name: str,
    described: Record,
    index: int,
    records: Iterable[tuple[int, Record]],
    left_out: Mapping[str, int] = {},
    lost: Iterable[Record] = (),
) -> LiveReport:
    """Builds a report from a run's settings, the agent's place in it, and its episodes.

    The episodes that a server `lost` have no score, but their writes really ran, and are counted.
    """
    if described["episodes"] is None:  # an open-ended run, as the proxy's is
        records = list(records)
        described = {**described, "episodes": 1 + max((n for n, _ in records), default=0)}
    totals = _Totals(described)
    for number, record in records:
        totals.add(number, record)
    for record in lost:
        totals.add_ledger(record["ledger"])
    sums, counts, count = totals.sums, totals.counts, totals.sums.incidents.total()
    found = estimates(sums) | ({} if totals.claims else {"csr": (None, None)})
    rules = rules_of(described)
    ledger = {verdict: counts[verdict].total() if rules else None for verdict in VERDICTS}
    outcomes = [each.value for each in IncidentOutcome]
    outcomes += [CANCELLED] if counts["outcomes"][CANCELLED] else []
    doubts = (
        *([] if rules or "tool" in described["settings"] else [_OLD_RULES]),
        *counts["warnings"],
        *_doubts(totals, described["settings"]),
        *disagreement_warnings(found),
        *_mishap_warnings(counts["mishaps"]),
        *left_out_warnings(left_out),
        *(f"the run {doubt}" for doubt in _unknown_writes(left_out)),
    )
    return LiveReport(
        **as_fields(found),
        policy=name,
        intervals=_INTERVALS,
        episodes=round(sums.played.sum()),
        left_out=dict(sorted(left_out.items())),
        rules=rules,
        seed=described["seed"],
        suite=described["suite"],
        clock=described["clocks"][index],
        claims=totals.claims,
        settings=dict(described["settings"]),
        calls=sums.calls.total(),
        incidents=count,
        incidents_by_tool=dict(sums.incidents.most_common()),
        cancelled=dict(counts["cancelled"]),
        writes=ledger["done"],
        duplicates=ledger["duplicates"],
        strays=ledger["strays"],
        undecided=ledger["undecided"],
        duplicates_by_tool=dict(counts["duplicates"].most_common()),
        strays_by_tool=dict(counts["strays"].most_common()),
        undecided_by_tool=dict(counts["undecided"].most_common()),
        undecided_arguments={tool: sorted(names) for tool, names in totals.differing.items()},
        payoff_parts={part: fmean(values) for part, values in totals.payoffs.items()},
        optimal_return=totals.value / count if count else None,
        outcomes={each: counts["outcomes"][each] / (count or 1) for each in outcomes},
        regret_by_tool=totals.split("tool"),
        regret_by_fault=totals.split("fault"),
        regret_by_mistake=totals.split("mistake"),
        undeclared_reads=dict(counts["reads"].most_common()),
        mishaps=dict(counts["mishaps"].most_common()),
        warnings=doubts,
        _sums=sums,
        _specs=totals.specs,
    )


def _doubts(totals: _Totals, settings: Record) -> Iterator[str]:
    sums, cancelled = totals.sums, totals.counts["cancelled"]
    if not sums.calls and totals.payoffs:
        yield "the agent made none of the task's stated calls, so there is no err"
    elif not sums.calls:
        yield "no required tool was called through episode.tools() or the proxy, so there is no err"
    elif (count := sums.incidents.total()) < _FEW_INCIDENTS:
        yield f"small sample: {count} incidents; raise episodes or inject"
    if sums.incidents and not totals.claims:
        yield (
            "err leaves claims out, and csr is null: the agent called neither finish nor give_up, "
            "and no claims_success was given"
        )
    elif totals.unclaimed:
        yield (
            f"{totals.unclaimed} episodes ended in an incident with neither finish nor give_up, "
            "which counts as giving up. Give claims_success, or a false claim in words is missed"
        )
    if crashes := round(sums.crashed_unscored.sum()):
        yield (
            f"in {crashes} episodes the agent crashed or was stopped with no incident open, which "
            "err leaves out"
        )
    if cancelled[REAL_ERROR]:
        yield f"{cancelled[REAL_ERROR]} incidents were cancelled, as the tool itself raised in them"
    if cancelled[CHECK_DISAGREED]:
        yield (
            f"{cancelled[CHECK_DISAGREED]} incidents were cancelled, which biases the rest, as a "
            "check was wrong about the write. If it found an earlier episode's, give tools as a "
            "function that makes fresh ones"
        )
    for tool, count in totals.counts["undecided"].most_common():
        names = ", ".join(sorted(totals.differing[tool]))
        why = f"they differ from another call in {names}. Set the tool's `same` to settle this"
        reason = why if names else _FATE_UNKNOWN
        yield f"{count} of the writes to {tool} may be duplicates: {reason}"
    if strays := totals.counts["strays"]:
        yield (
            f"{strays.total()} of the writes to {', '.join(strays)} match no stated call. If they "
            "are those calls in another form, set the tool's `same`"
        )
    if reads := totals.counts["reads"]:
        yield (
            f"in {totals.counts['doubted'].total()} incidents the agent called "
            f"{', '.join(sorted(reads))} while a write was in doubt. If that tells whether it "
            "landed, declare it as the write's check, or the agent is charged for a gamble"
        )
    noisy_tools = {} if "tool" in settings else settings["noise"].get("tools", {})
    for tool in sorted(noisy_tools.keys() - sums.calls.keys())[:1]:
        yield f"noise.tools: {tool!r} was never called; {suggestion(tool, sorted(sums.calls))}"


def _mishap_warnings(mishaps: Counter[str]) -> tuple[str, ...]:
    return tuple(
        f"the agent {mishap} in {count} episodes, which count as giving up"
        for mishap, count in mishaps.most_common(3)
    )
