"""Where the law holds, for each benchmark and policy. No cell is dropped."""

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from recov_env.studies.law.cells import TOLERANCE, Cell


class Verdict(NamedTuple):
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


def verdict(name: str, cells: Sequence[Cell]) -> Verdict:
    tested = [cell for cell in cells if cell["residual"] is not None]
    broken = [cell["sources"] for cell in tested if cell["verdict"] == "breaks"]
    sizes = {key: statistics.fmean(abs(each[key]) for each in broken) for key in (*broken, {})[0]}
    return Verdict(
        name,
        cells=len(cells),
        holds=len(tested) - len(broken),
        no_faults=len(cells) - len(tested),
        worst=max(tested, key=lambda cell: abs(cell["residual"]), default=None),
        main_source=max(sizes, key=sizes.__getitem__, default=None),
        oracle_free_holds=sum(abs(c["observed"] - c["one_minus_es"]) <= TOLERANCE for c in tested),
    )


def by_policy(cells: Iterable[Cell]) -> list[Verdict]:
    return [verdict(policy, group) for policy, group in grouped(cells, "policy").items()]
