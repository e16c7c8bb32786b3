"""The law on a live run, whose unit is the incident. The oracle meets the very same cases."""

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.incidents import rules
from recov_env.core.incidents.costs import Costs
from recov_env.core.incidents.rules import HARMFUL, IncidentOutcome
from recov_env.core.plans.engine.records import Floats
from recov_env.envs.live.settings import with_stakes
from recov_env.evaluation.report import left_out_warnings
from recov_env.evaluation.run_store import Run
from recov_env.evaluation.stored import Json, live_reports_of
from recov_env.studies.law import cells
from recov_env.studies.law.cells import Cell, Recoveries
from recov_env.tasks.live.suites.source import SUITES, load_suite


def stored_cells(described: Json, run: Run) -> Iterator[Cell]:
    """A cell for each agent of a stored live run."""
    settings, costs_of = described["settings"], _costs_by_episode(described, run)
    where = {
        "suite": described["suite"] or "own tools",
        "tasks": settings.get("tasks"),
        "split": settings.get("split"),
        "is_live": True,
    }
    condition = {"noise": settings.get("noise"), "fault": None, "budget": None}
    for index, report in enumerate(live_reports_of(described, run)):
        for doubt in left_out_warnings(report.left_out):
            warnings.warn(f"{report.policy}: {doubt}", stacklevel=1)
        rows, worst = [], 0.0
        for number, record in run.each(f"episodes/{index}"):
            costs = costs_of(number)
            rows.append(_episode(record, costs))
            worst = max(worst, costs.harm)
        ours, best = np.reshape(rows, (-1, 2, len(Recoveries._fields))).transpose(1, 2, 0)
        names = {"policy": report.policy, "condition": run.folder.resolve().name}
        yield where | names | condition | cells.measure(Recoveries(*ours), Recoveries(*best), worst)


def _episode(record: Json, costs: Costs) -> Floats:
    """The agent's row of `Recoveries`, and the oracle's. A cancelled incident has no outcome."""
    rows = np.zeros((2, len(Recoveries._fields)))
    for incident in record["incidents"]:
        if "cancelled" not in incident:
            ours = _as_played(incident, costs)
            # With no regret, the agent has played as the oracle would.
            rows += ours, _as_timed(incident["oracle"], costs) if incident["regret"] else ours
    rows[:, Recoveries._fields.index("played")] = 1
    return rows


def _as_played(incident: Json, costs: Costs) -> tuple[float, ...]:
    """The agent's row for one incident."""
    recovered = incident["outcome"] == IncidentOutcome.SUCCESS
    timeline = incident["timeline"]
    harm = costs.harm * sum(entry.get("outcome") in HARMFUL for entry in timeline)
    if harm:  # a delivery may have come before it, which is no recovery but was paid
        harm -= any(
            entry.get("outcome") == IncidentOutcome.SUCCESS and entry["at"] <= costs.deadline
            for entry in timeline
        )
    # The cost is read off the return, since a call that served two incidents was paid once.
    return 0, 1, incident["regret"], recovered, recovered - harm - incident["return"], harm


def _as_timed(timeline: Sequence[Json], costs: Costs) -> tuple[float, ...]:
    """The oracle's row for one incident, of which only the actions and their times are stored."""
    cost, outcome = 0.0, timeline[-1].get("outcome")
    for entry in timeline:
        action, times = Action[entry["action"]], 1
        if action is Action.WAIT:
            times = (min(entry["until"], costs.deadline) - entry["at"]) / costs.tick
        cost += times * rules.cost(action, costs)
    return 0, 1, 0, outcome == IncidentOutcome.SUCCESS, cost, costs.harm * (outcome in HARMFUL)


def _costs_by_episode(described: Json, run: Run) -> Callable[[int], Costs]:
    settings = described["settings"]
    given = {field.name: settings[field.name] for field in dataclasses.fields(Costs)}
    fixed = {name: value for name, value in given.items() if not isinstance(value, list)}
    costs = Costs(**fixed)
    if fixed == given:
        return lambda _: costs
    if described["suite"] not in SUITES:
        raise ValueError(f"the costs of {run.folder} vary by episode, and it does not store them")
    suite = load_suite(described["suite"], settings["split"])
    if suite.to_dict()["tasks_sha256"] != settings["tasks_sha256"]:
        raise ValueError(f"{suite.suite} has changed since the run in {run.folder}")

    def costs_of(number: int) -> Costs:
        stakes = suite.task(described["seed"], number).stakes
        assert stakes
        return with_stakes(costs, stakes.costs)

    return costs_of
