"""A stored run as reports again, so that `compare` can pair its episodes with another run's."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from recov_env.evaluation import metrics
from recov_env.evaluation.incidents.report import LiveReport, make_live_report, rules_of
from recov_env.evaluation.plans import turn_stats
from recov_env.evaluation.plans.evaluation import stored_batches, summed
from recov_env.evaluation.plans.report import Report, ratios_of
from recov_env.evaluation.plans.rollouts import ChatTotals
from recov_env.evaluation.report import IN_BASELINE, require_equal
from recov_env.evaluation.run_store import Run, read_run, resumed_by
from recov_env.policies.llm.concurrency import are_too_many

Json = Mapping[str, Any]

_NO_TOKENS = {"tokens_per_episode": None, "tokens_per_episode_ci": None}


def load_reports(folder: Path) -> list[Report] | list[LiveReport]:
    """A report for each policy of a complete run. Neither its tasks nor its tools are needed."""
    with opened(folder) as (described, run):
        if not (is_live(described) or described["command"] in ("eval", "train")):
            raise ValueError(f"{folder} is a run of recov {described['command']}, with no reports")
        if not is_complete(described, run):
            how = resumed_by(described["command"])
            raise ValueError(f"the run in {folder} is not complete; {how} resumes it")
        if is_live(described):
            return live_reports_of(described, run)
        return [report_of(row, described, index, run) for index, row in enumerate(run.result())]


@contextmanager
def opened(folder: Path) -> Iterator[tuple[dict[str, Any], Run]]:
    """Opens a run as `read_run` does, and reports a missing or mistyped entry as damage."""
    with read_run(folder) as (described, run):
        try:
            yield described, run
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"the run in {folder} is damaged: {error!r}") from None


def require_as_baseline(folder: Path, described: Json) -> None:
    """Refuses a stored run whose episodes are not those of a run that is about to be played."""
    with opened(folder) as (header, _):
        if header["command"] == "train" or is_live(header) != is_live(described):
            raise ValueError(f"the baseline {folder} is a run of recov {header['command']}")
        if is_live(header) and rules_of(header) != rules_of(described):
            raise ValueError(
                f"version {rules_of(header)} of the incident rules scored the baseline {folder}, "
                f"and version {rules_of(described)} scores this run; store a new baseline"
            )
        require_equal(map(_episodes, (header, described)), IN_BASELINE)


def _episodes(described: Json) -> Any:
    """The settings that decide a run's episodes. One that names no env was on version 0."""
    version = {"the env's version": described.get("env_id", "-v0").rpartition("-")[2]}
    if is_live(described):
        found = {name: described[name] for name in ("episodes", "seed")} | described["settings"]
    else:
        of_policies = "command", "policies", "env_id", "observation", "guided", "wait_seconds"
        found = {name: value for name, value in described.items() if name not in of_policies}
    return json.loads(json.dumps(version | found))


def is_live(described: Json) -> bool:
    return "settings" in described  # the others have their settings at the top


def is_complete(described: Json, run: Run) -> bool:
    """Whether a run is finished. An open-ended one, as the proxy's is, always is."""
    if is_live(described) and described["episodes"] is None:
        return True
    if (result := run.result()) is None:
        return False
    # An earlier release finished a run however many episodes it had lost.
    rows = result if described["command"] == "eval" else ()
    return not any(are_too_many(sum(r["left_out"].values()), described["episodes"]) for r in rows)


def lost_episodes(run: Run, index: int) -> dict[int, Json]:
    """The records of an agent's live episodes that a server lost, and that no later try played."""
    played = run.numbers(f"episodes/{index}")
    return {number: each for number, each in run.each(f"lost/{index}") if number not in played}


def live_reports_of(described: Json, run: Run) -> list[LiveReport]:
    """A live run's reports, from its records. The result adds names, and what was left out."""
    rows = run.result() or [{"policy": name, "left_out": {}} for name in described["policies"]]
    reports = []
    for index, row in enumerate(rows):
        records, lost = run.each(f"episodes/{index}"), lost_episodes(run, index).values()
        name, left_out = row["policy"], row["left_out"]
        reports.append(make_live_report(name, described, index, records, left_out, lost))
        if described["episodes"] is not None:
            _require_records(row, reports[-1].episodes, run)
    return reports


def report_of(row: Json, described: Json, index: int, run: Run) -> Report:
    """A plan's report, from its row of the result and the records of its episodes."""
    row = {"unused_remedies": {}, "mishaps": {}, **_NO_TOKENS, **row}  # early runs lack these
    names = [field.name for field in dataclasses.fields(Report) if field.name != "_ratios"]
    fields = {name: row[name] for name in names}
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    if row["exact"]:
        return Report(**fields, _ratios=_exact_ratios(row))
    ratios = _sampled_ratios(row, run, f"episodes/{index}", described["episodes"])
    return Report(**fields, _ratios=ratios)


def _sampled_ratios(row: Json, run: Run, series: str, episodes: int) -> dict[str, metrics.Ratio]:
    settings, totals = row["settings"], ChatTotals()
    sums, _ = summed(stored_batches(run, series, range(episodes)), episodes, settings["gamma"])
    _require_records(row, round(sums["played"].sum()), run)
    for number, record in run.each(series) if row["tokens"] else ():
        totals.add(number, record)
    tokens = metrics.token_ratio(totals.episode_tokens, sums["played"])
    ratios = ratios_of(sums, settings["effort"], settings["harm"])
    return ratios | {"tokens_per_episode": tokens}


def _exact_ratios(row: Json) -> dict[str, metrics.Ratio]:
    """The ratios of an exact run, which needs no records: each metric is one number."""
    settings, zero = row["settings"], np.zeros(1)
    sums = dict.fromkeys(turn_stats.SUMS, zero)
    blank = ratios_of(sums, settings["effort"], settings["harm"])
    blank["tokens_per_episode"] = metrics.token_ratio({}, zero)
    return {
        name: ratio
        if row[name] is None
        else ratio._replace(numerator=zero + row[name], denominator=zero + 1)
        for name, ratio in blank.items()
    }


def _require_records(row: Json, found: int, run: Run) -> None:
    if found != row["episodes"]:
        raise ValueError(
            f"the run in {run.folder} is damaged, or was resumed and is not complete: its result "
            f"is of {row['episodes']} episodes, and it has the records of {found}"
        )
