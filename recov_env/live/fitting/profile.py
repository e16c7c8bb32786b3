"""From a log of tool calls to a noise profile."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recov_env._util.errors import real_number
from recov_env.core.classifier import Classifier, RulesArgument
from recov_env.core.noise import Noise
from recov_env.live.fitting.estimates import estimate
from recov_env.live.fitting.incidents import count_incidents
from recov_env.live.fitting.log import open_log
from recov_env.live.fitting.tally import Outages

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
