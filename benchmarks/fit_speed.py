"""`recov fit` on a million rows and a million spans, against the release 21f8157, on one core.

Run `python benchmarks/fit_speed.py` on an idle machine, in a clone with its history and with
chardet 7 installed, which the release needs. It writes results/fit_speed.json.
"""

import itertools
import os
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from call_log import logged_calls
from command_speed import cost
from fitting import write_log
from release import released
from span_log import write_spans

from recov_env._util.files import write_json

CALLS, ROUNDS = 10**6, 3

Row = Mapping[str, Any]


def repeated(rows: list[Row], count: int) -> Iterator[Row]:
    """The same calls over and over, each time later and under new ids."""
    length = rows[-1]["time"] - rows[0]["time"] + 1000
    for lap, row in itertools.product(range(count // len(rows)), rows):
        request = lap * len(rows) + int(row["request_id"].removeprefix("r"))
        yield {**row, "time": round(row["time"] + lap * length, 3), "request_id": f"r{request}"}


def measure(write: Callable[[Path, Iterable[Row]], Path], release: Path) -> dict[str, Any]:
    rows: list[Row] = list(logged_calls(100_000))
    with tempfile.TemporaryDirectory() as folder:
        log = write(Path(folder, "log"), repeated(rows, CALLS))
        rounds = [
            (cost("fit", log), cost("fit", log, PYTHONPATH=str(release))) for _ in range(ROUNDS)
        ]
        large = cost("fit", write(log, repeated(rows, 10 * CALLS)))
    now, then = (
        sorted(each, key=lambda c: c["seconds"])[ROUNDS // 2] for each in zip(*rounds, strict=True)
    )
    ratio = statistics.median(old["seconds"] / new["seconds"] for new, old in rounds)
    return {"now": now, "release": then, "ratio": round(ratio, 2), "ten_times": large}


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with released() as old:
        results = {"rows": measure(write_log, old), "spans": measure(write_spans, old)}
    write_json(Path(__file__).parent / "results" / "fit_speed.json", results)
    print(results)
