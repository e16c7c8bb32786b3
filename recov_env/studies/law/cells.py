"""Tests of the law: a cell sets a policy beside the oracle, and a verdict sums up many cells."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from recov_env.core.plans.engine.records import Floats
from recov_env.envs.settings import Settings
from recov_env.evaluation.metrics import Ratio, combine

Sums = Mapping[str, Floats]
Cell = dict[str, Any]

TOLERANCE = 0.05
CAVEAT = (
    "All benchmarks share one fault model, so they are not independent confirmations of the law."
)


class Recoveries(NamedTuple):
    """What followed the faults, summed for each episode."""

    played: Floats
    exposed: Floats  # 1 if a plan met a fault; on live tools, the number of incidents
    regret: Floats
    recovered: Floats
    cost: Floats
    harm: Floats

    @classmethod
    def of_plans(cls, sums: Sums, settings: Settings) -> Self:
        cost, harm = settings.effort * sums["later_spent"], settings.harm * sums["later_harm"]
        return cls(
            sums["played"], sums["exposed"], sums["later_regret"], sums["recovered"], cost, harm
        )

    @property
    def es(self) -> Ratio:
        return Ratio(self.recovered, self.exposed + self.cost, (0.0, 1.0))


def measure(policy: Recoveries, oracle: Recoveries, harm: float) -> Cell:
    """The cell's figures. They are None, and the verdict `no_faults`, if either met no fault."""
    observed = Ratio(policy.regret, policy.exposed, (0.0, 1 + harm))
    es, best_es = policy.es, oracle.es
    residual, interval = combine([(1, observed), (-1, best_es), (1, es)], exact=False)
    cell = {
        "episodes": round(policy.played.sum()),
        "exposed": round(policy.exposed.sum()),
        "observed": observed.estimate,
        "observed_ci": combine([(1, observed)], exact=False)[1],
        "predicted": combine([(1, best_es), (-1, es)], exact=True)[0],
        "residual": residual,
        "residual_ci": interval,
        "es": es.estimate,
        "oracle_es": best_es.estimate,
        "one_minus_es": None if es.estimate is None else 1 - es.estimate,
    }
    if residual is None or interval is None:
        return cell | {"verdict": "no_faults", "clear": False, "sources": None}
    holds, (low, high) = abs(residual) <= TOLERANCE, interval
    inside, outside = max(-low, high) <= TOLERANCE, max(low, -high) > TOLERANCE
    gaps, best_gaps = _gaps(policy), _gaps(oracle)
    sources = {name: gaps[name] - best_gaps[name] for name in gaps}
    sources["first_fault_state"] = residual - sum(sources.values())
    return cell | {
        "verdict": "holds" if holds else "breaks",
        "clear": inside or outside,  # the whole interval agrees with the verdict
        "sources": sources,
    }


def _gaps(sums: Recoveries) -> dict[str, float]:
    """ES less the mean return after a fault, in three parts that sum to it exactly.

    That return is RR − C − H, and ES is RR / (1 + C).
    """
    rr, cost, harm = (
        float(each.sum() / sums.exposed.sum()) for each in (sums.recovered, sums.cost, sums.harm)
    )
    return {
        "harm": harm,
        "low_rr": cost * (1 - rr) / (1 + cost),
        "high_cost": cost**2 / (1 + cost),
    }


class LawVerdict(NamedTuple):
    name: str
    cells: int
    holds: int
    no_faults: int
    worst: Cell | None  # the cell with the largest residual
    main_source: str | None  # the largest source, over the cells where the law breaks
    oracle_free_holds: int  # cells where 1 − ES is within the tolerance

    @property
    def breaks(self) -> int:
        return self.cells - self.holds - self.no_faults


def grouped(cells: Iterable[Cell], key: str) -> dict[str, list[Cell]]:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell[key], []).append(cell)
    return groups


def by_benchmark(cells: Iterable[Cell]) -> dict[str, list[Cell]]:
    titled = (cell | {"title": _title(cell)} for cell in cells)
    return grouped(titled, "title")


def _title(cell: Cell) -> str:
    tasks = f" ({cell['tasks']} tasks, split {cell['split']})" if cell["tasks"] else ""
    return f"{cell['suite']}{tasks}{', live' if cell.get('is_live') else ''}"


def verdict(name: str, cells: Sequence[Cell]) -> LawVerdict:
    tested = [cell for cell in cells if cell["residual"] is not None]
    broken = [cell["sources"] for cell in tested if cell["verdict"] == "breaks"]
    sizes = {key: statistics.fmean(abs(each[key]) for each in broken) for key in (*broken, {})[0]}
    return LawVerdict(
        name,
        cells=len(cells),
        holds=len(tested) - len(broken),
        no_faults=len(cells) - len(tested),
        worst=max(tested, key=lambda cell: abs(cell["residual"]), default=None),
        main_source=max(sizes, key=sizes.__getitem__, default=None),
        oracle_free_holds=sum(abs(c["observed"] - c["one_minus_es"]) <= TOLERANCE for c in tested),
    )


def by_policy(cells: Iterable[Cell]) -> list[LawVerdict]:
    return [verdict(policy, group) for policy, group in grouped(cells, "policy").items()]
