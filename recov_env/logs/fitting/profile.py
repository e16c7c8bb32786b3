"""From a log of tool calls to a noise profile, with 95% intervals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recov_env._util.errors import real_number
from recov_env.core.classifier import Classifier, RulesArgument
from recov_env.core.fault_kinds import EVENT_NAMES, FAULTS, OPAQUE_CAUSES, Event
from recov_env.core.noise import IncidentRates, Noise, Rates
from recov_env.core.plans.world import FOR_EVER
from recov_env.logs.fitting import lengths
from recov_env.logs.fitting.incidents import Counts, count_incidents
from recov_env.logs.fitting.lengths import (
    FEWEST_INCIDENTS,
    FittedByName,
    Outages,
    Tally,
    pooled,
    share,
)
from recov_env.logs.fitting.log import open_log

FEWEST_FIRST_CALLS = 200  # for a tool to get rates of its own
_MOST_WITH_LENGTHS = 50  # tools, since each takes a moment to fit

_NEVER_SHOWN = {
    "stale": "a wrong result looks like a success",
    "flagged": "it needs to know which results were wrong",
    "false_alarm": "it needs to know which results were right",
    "landed": "a log does not say what became of a timed-out write",
    "revoked": "a log of calls does not show refreshes",
    "glitch_landed": "a log does not say what became of a write that was cut off",
    "shared": "a log does not say which tool is another's fallback",
    "outage_landed": "a log does not say what became of a write that met an outage",
    "settle_seconds": "a log does not say when a write took effect",
}
_TOO_FEW = {
    "opaque": "too few glitches, auth errors and schema errors",
    "outage_waits": "too few outages were retried",
    "retry_after": "too few 429s have a Retry-After",
    "outage_seconds": "too few outages were retried",
    "retry_after_seconds": "too few 429s have a Retry-After or were retried",
    "hinted": "there are too few 429s, or the log may not record Retry-After",
    "repeats": "too few glitches and timeouts were retried",
}

_BY_TIME = (
    "no request id ties retries together, so they were told by time, which is a guess; an id that "
    "a call shares with its retries makes it sure"
)
_BUSY = (
    "{:,} of the tools kept their pace through failures, so calls at that pace count as first "
    "calls; if one caller was retrying at that pace, their rates are too high"
)
_LEFT_OUT = "rows that sum up others, or tell of no call's end, were left out: {:,}"
_NO_TIMES = (
    "these transcripts have no times, so they show how often calls fail but not for how long; they "
    "also count an agent's own mistakes as faults, and miss what a tool retried inside or did "
    "not word as an error"
)
_REPEATED = "{:,} spans were left out, since another span records the same call"


def estimate(counts: Counts, base: Noise) -> dict[str, Any]:
    """The fitted noise, with its intervals and notes. `base` gives what the log cannot."""
    every: Counter[int] = sum(counts.first_calls.values(), Counter())
    if not _classified(every):
        raise ValueError("the log has no first call that could be classified")
    tally = pooled(list(counts.tallies.values()))
    rates, shapes = Rates(**base.entries()), IncidentRates(**base.entries(IncidentRates._fields))
    general = _rates(every, every, tally) | _opaque(every) | lengths.in_waits(tally, rates)
    # With no Retry-After anywhere, it is likelier that the log leaves them out than the services.
    general |= lengths.in_seconds(tally, every[Event.RATE_LIMIT] if tally.hints else 0, shapes)
    sizes = {tool: _classified(own) for tool, own in sorted(counts.first_calls.items())}
    by_tool = {
        tool: _rates(counts.first_calls[tool], every, counts.tallies.get(tool))
        for tool, size in sizes.items()
        if size
    }
    busy = [tool for tool in by_tool if sizes[tool] >= FEWEST_FIRST_CALLS]
    own_lengths: dict[str, FittedByName] = {}
    for tool in sorted(busy, key=lambda tool: -sizes[tool])[:_MOST_WITH_LENGTHS]:
        limits = counts.first_calls[tool][Event.RATE_LIMIT] if tally.hints else 0
        own_lengths[tool] = lengths.in_seconds(
            counts.tallies[tool], limits, base.incident_rates(tool)
        )
    entries = base.model_dump(exclude_none=True) | _part(general, 0)
    for tool in busy:
        own = _part(by_tool[tool] | own_lengths.get(tool, {}), 0)
        entries["tools"][tool] = entries["tools"].get(tool, {}) | own
    noise = Noise.parse(entries | {"wait_seconds": counts.wait_seconds}, "the fitted noise")
    defaults = rates._asdict() | shapes._asdict()
    return {
        "noise": noise.model_dump(mode="json", exclude_none=True),
        "intervals": _part(general, 1),
        "first_calls": _classified(every),
        "retries": counts.retries,
        "tools": {
            tool: {
                "first_calls": sizes[tool],
                "rates": _part(each, 0),
                "intervals": _part(each | own_lengths.get(tool, {}), 1),
            }
            for tool, each in by_tool.items()
        },
        "left_at_default": {
            name: {"value": defaults[name], "why": why}
            for name, why in (_NEVER_SHOWN | _TOO_FEW).items()
            if name not in general
        },
        "notes": _notes(counts, tally, general),
    }


def _part(estimates: FittedByName, index: int) -> dict[str, Any]:
    return {name: np.asarray(pair[index]).tolist() for name, pair in estimates.items()}


def _classified(events: Mapping[int, int]) -> int:
    return sum(count for event, count in events.items() if event >= 0)


def _rates(events: Counter[int], every: Counter[int], tally: Tally | None) -> FittedByName:
    """Each fault's rate. Opaque errors are shared among their causes, like those that showed."""
    total, opaque = _classified(events), events[Event.OPAQUE]
    guides = [[each[cause] for cause in OPAQUE_CAUSES] for each in (events, every)]
    shown = next(filter(any, guides), [1, 0, 0])
    hidden = {cause: opaque * n / sum(shown) for cause, n in zip(OPAQUE_CAUSES, shown, strict=True)}
    rates = {}
    for fault in FAULTS:
        count = events[fault] + hidden.get(fault, 0)
        seen = events[fault] / count if events[fault] else 1  # what is inferred adds no data
        if fault is Event.OUTAGE and tally:
            seen /= tally.outages.together  # nor do more calls to the same outage
        rates[EVENT_NAMES[fault]] = count / total, share(count * seen, total * seen)[1]
    return rates


def _opaque(every: Counter[int]) -> FittedByName:
    could_hide = sum(every[each] for each in (*OPAQUE_CAUSES, Event.OPAQUE))
    is_enough = could_hide >= FEWEST_INCIDENTS
    return {"opaque": share(every[Event.OPAQUE], could_hide)} if is_enough else {}


def _notes(counts: Counts, tally: Tally, general: FittedByName) -> list[str]:
    notes = []
    if "outage_seconds" in general:
        until = lengths.horizon(tally.outages.seconds)
        if any(np.isinf(over) for _, over in tally.outages.seconds):
            notes.append(
                f"no outage was watched for over {until:g} s, so from there on outage_seconds "
                "has the shape of the base, and is an assumption"
            )
    if shared := sum(each.outages.are_shared for each in counts.tallies.values()):
        notes.append(
            f"on {shared:,} of the tools an outage strikes every request, so its end was taken "
            "from the first success of any"
        )
    edges = {edge for least, most in tally.outages.waits for edge in (least, most + 1)}
    blind = [str(n - 1) for n in range(1, FOR_EVER + 1) if n not in edges]
    if blind and "outage_waits" in general:
        notes.append(
            f"no outage was retried after exactly {' or '.join(blind)} waits, so the shares of "
            "outage_waits on either side keep their default proportions"
        )
    if longer := tally.hints_in_waits[FOR_EVER]:
        notes.append(
            f"{longer:,} Retry-Afters are over {FOR_EVER - 1} waits, and count as that in "
            "retry_after; a larger --wait-seconds would fit them"
        )
    if counts.unordered:
        notes.append(
            f"{counts.unordered:,} calls have the same time as one that ended otherwise, and no "
            "request id, so the order of the rows decided which was the retry"
        )
    return notes


def fit_profile(
    logs: Sequence[Path],
    base: Noise,
    wait_seconds: float | None,
    window: float,
    columns: Mapping[str, str],
    time_format: str | None,
    rules: RulesArgument = None,
) -> dict[str, Any]:
    """The estimates, with what became of the log's rows. `base` gives what a log cannot show."""
    wait_seconds, window = base.seconds_per_wait(wait_seconds), real_number("window", window, 0)
    with open_log(logs, columns, time_format, Classifier.of(rules), window) as (summary, calls):
        counts = count_incidents(calls, wait_seconds, window)
    counts.name_tools(list(summary.tools))
    if not summary.has_times:  # the calls were only numbered
        for tally in counts.tallies.values():
            tally.outages, tally.unhinted = Outages(), Counter()
    result = estimate(counts, base)
    if not summary.has_times:
        result["notes"].append(_NO_TIMES)
        for name in ("outage_waits", "outage_seconds"):
            result["left_at_default"][name]["why"] = "transcripts have no times"
    if summary.repeated_spans:
        result["notes"].append(_REPEATED.format(summary.repeated_spans))
    result["notes"] += (
        [] if summary.order.has_requests or summary.order.has_attempts else [_BY_TIME]
    )
    result["notes"] += [_BUSY.format(summary.order.busy_tools)] * bool(summary.order.busy_tools)
    if left_out := sum(each.left_out for each in summary.readings):
        result["notes"].append(_LEFT_OUT.format(left_out))
    result["notes"] += dict.fromkeys(note for each in summary.readings for note in each.notes)
    result["columns"] = {k: name for each in summary.readings for k, name in each.columns.items()}
    result |= {"rows": summary.rows, "unclassified": summary.unclassified}
    return result | {"unclassified_rows": summary.listed}
