import csv
import io
import json
import random
import re
from datetime import UTC, datetime

import pytest
from call_log import PROFILE, logged_calls
from hypothesis import given
from hypothesis import strategies as st
from span_log import write_spans
from support import FAULTS

from recov_env import evaluate
from recov_env.logs.reading.times import TimeReader

ROWS = list(logged_calls(2500))


def as_csv(rows, delimiter=",", names=None):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows([names or rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def changed(key, change):
    return [row | {key: change(row[key])} for row in ROWS]


def without_ids(rows):
    return [{key: value for key, value in row.items() if key != "request_id"} for row in rows]


@pytest.fixture
def fit(recov, tmp_path):
    def run(content, *options):
        log = tmp_path / "log.txt"
        log.write_bytes(content if isinstance(content, bytes) else content.encode())
        status, out, err = recov("fit", log, "--json", *options)
        return json.loads(out) if status == 0 else err

    return run


@pytest.mark.slow
@pytest.mark.parametrize("prepare", [list, without_ids])
def test_a_known_profile_is_recovered_in_spite_of_retries(fit, prepare):
    rows = list(logged_calls(30_000))
    found = fit(as_csv(prepare(rows)))
    assert found["first_calls"] == len({row["request_id"] for row in rows})
    for name in FAULTS:
        assert found["noise"][name] == pytest.approx(PROFILE[name], abs=0.006)
    for name in ("opaque", "outage_waits", "retry_after"):
        assert found["noise"][name] == pytest.approx(PROFILE[name], abs=0.035)
    assert list(found["left_at_default"]) == [
        "stale",
        "flagged",
        "false_alarm",
        "landed",
        "revoked",
        "glitch_landed",
        "shared",
        "outage_landed",
        "settle_seconds",
    ]
    low, high = found["intervals"]["outage"]
    assert low < found["noise"]["outage"] < high < low + 0.01


@pytest.mark.filterwarnings("ignore:noise.tools")
def test_each_tool_gets_its_own_rates_and_the_file_is_noise(fit, tmp_path):
    noise = {"glitch": 0.1, "opaque": 0, "tools": {"store": {"outage": 0.5}}}
    out = tmp_path / "noise.json"
    found = fit(as_csv(list(logged_calls(4000, noise))), "--out", out, "--base", '{"stale": 0.2}')
    assert found["noise"]["tools"]["store"]["outage"] == pytest.approx(0.5, abs=0.06)
    assert found["noise"]["tools"]["fetch"]["outage"] == 0
    assert found["left_at_default"]["stale"]["value"] == 0.2
    assert evaluate("oracle", noise=out, episodes=200).settings["noise"]["stale"] == 0.2


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


EXPORTS = {
    "semicolons": as_csv(ROWS, ";"),
    "tabs": as_csv(ROWS, "\t"),
    "decimal commas": as_csv(changed("time", lambda t: str(t).replace(".", ",")), ";"),
    "BOM and CRLF": as_csv(ROWS).replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": as_csv(ROWS, "\t").encode("utf-16"),
    "Windows-1252": ("Appels – été\n" + as_csv(ROWS, ";")).encode("cp1252"),
    "a title": "Tool calls, March;;\n\n" + as_csv(ROWS, ";"),
    "blank rows": as_csv(ROWS).replace("\n", "\n,,,,,\n\n"),
    "other names": as_csv(
        ROWS,
        names=["Timestamp", "Tool Name", "HTTP status", "errorMessage", "ReqId", "Retry-After"],
    ),
    "429.0": as_csv(changed("status", lambda status: status and float(status))),
    "ISO": as_csv(changed("time", iso)),
    "milliseconds": as_csv(changed("time", lambda t: round(t * 1000))),
    "shuffled": as_csv(random.Random(0).sample(ROWS, len(ROWS))),
    "JSON Lines": as_lines(ROWS),
    "nulls": as_lines([{key: value or None for key, value in row.items()} for row in ROWS]),
    "under a key": json.dumps({"count": len(ROWS), "calls": ROWS}),
    "a JSON array": json.dumps(ROWS, indent=1),
}


@pytest.mark.slow
@pytest.mark.parametrize("export", EXPORTS)
def test_exports_give_the_same_profile(fit, export):
    assert fit(EXPORTS[export]) | {"columns": None} == fit(as_csv(ROWS)) | {"columns": None}


@pytest.mark.slow
def test_spans_give_the_same_profile(fit, tmp_path):
    spans = write_spans(tmp_path / "spans.jsonl", ROWS).read_text()
    assert fit(spans) == fit(as_csv(ROWS)) | {"columns": {}}


def test_ids_that_are_new_for_each_attempt_are_not_trusted(fit):
    renumbered = [row | {"request_id": number} for number, row in enumerate(ROWS)]
    assert fit(as_csv(renumbered))["noise"] == fit(as_csv(ROWS))["noise"]


def test_every_row_is_accounted_for(fit):
    odd = [ROWS[0] | change for change in ({"status": 418}, {"time": "noon"}, {"tool": ""})]
    odd[0]["request_id"] = "odd"
    found = fit(as_lines(odd) + "{broken\n" + as_lines(ROWS))
    assert [row.split(":")[0] for row in found["unclassified_rows"]] == [
        f"line {number}" for number in (1, 2, 3, 4)
    ]
    assert found["rows"] == len(ROWS) + 4 == found["first_calls"] + found["retries"] + 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("time,tool,status\n", "no rows"),
        ("time,who,status\n1,a,200\n", "no column for tool"),
        ('{"tool": "a", "status": 200}\n', "no column for time"),
        ("time,tool,status,Status\n1,a,200,500\n", "two columns are named"),
        ("time,tool,status\n01/02/2026 10:00,a,200\n", "line 2: .*--time-format"),
        ("time,tool,status\n46286.59,a,200\n", "a spreadsheet's days"),
        ("time,tool,status\n1.79E+09,a,200\n", "was rounded"),
        ("time,tool,status\n2026-01-01 10:00,a,200\n2026-01-01 10:01Z,a,200\n", "zone"),
        ('time,tool,status\n1,"a,200\n2,a,200\n', "quote left open"),
    ],
)
def test_an_ambiguous_file_gets_a_message_with_the_cause(fit, content, cause):

    assert re.search(cause, fit(content))


def test_columns_and_the_time_format_can_be_named(fit):
    options = "--column", "tool=who", "--time-format", "%d/%m/%Y %H:%M"
    assert fit("time,who,status\n01/02/2026 10:00,a,503\n", *options)["noise"]["outage"] == 1


@given(st.text())
def test_no_text_breaks_the_clock(text):
    try:
        assert isinstance(TimeReader(None).seconds(text), float)
    except ValueError as problem:
        assert "time" in str(problem)  # noqa: PT017


def test_a_users_rules_classify_their_errors(fit, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text("- {text: shelf is full, kind: rate_limit}")
    log = "time,tool,status,error\n1,a,500,The shelf is full\n"
    assert fit(log)["noise"]["outage"] == fit(log, "--rules", rules)["noise"]["rate_limit"] == 1
