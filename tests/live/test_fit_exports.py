"""Logs as people really have them: each is read rightly or refused, and nothing is leaked."""

import bz2
import gzip
import json
import lzma
import random
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from support import FAULTS, shared

from recov_env.tasks.traces.times import Clock

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def table(header, *rows):
    return "".join(f"{','.join(map(str, row))}\n" for row in [header.split(), *rows])


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def fit(recov, tmp_path):
    def run(content, *options, name="log.txt"):
        log = tmp_path / name
        log.write_bytes(content if isinstance(content, bytes) else content.encode())
        status, out, err = recov("fit", log, "--json", *options)
        return json.loads(out) if status == 0 else err

    return run


@pytest.fixture
def imported(recov, tmp_path):
    def run(content, name="runs.jsonl"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status, _, err = recov(
            "import", "auto", tmp_path / name, "--out", out := tmp_path / "t.jsonl"
        )
        return [json.loads(line) for line in out.read_text().splitlines()] if status == 0 else err

    return run


def counts(found):
    """First calls, retries, and the rates that are not 0."""
    rates = {name: round(found["noise"][name], 3) for name in FAULTS if found["noise"][name]}
    return found["first_calls"], found["retries"], rates


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("time_is_latency.csv", (2, 1, {"outage": 0.5})),
        ("compact_time.csv", (2, 1, {"outage": 0.5})),
        ("generic_span_names.json", (2, 0, {"outage": 0.5})),
        ("zipkin.json", (10, 0, {"outage": 0.1})),
        ("load_test.csv", (10, 0, {"outage": 0.2})),
        ("summary_rows.csv", (3, 0, {})),
        ("inspect.json", (1, 1, {"timeout": 1})),
        ("wrapped_items.jsonl", (1, 1, {"glitch": 1})),
        ("jaeger.json", (1, 0, {})),
        ("access.log", (2, 0, {"outage": 0.5})),
    ],
)
def test_the_shared_cases(fit, name, expected):
    assert counts(fit(shared(f"cases/exports/{name}").read_bytes(), name=name)) == expected


RETRIED = (0, "pay", 503), (20, "pay", 200), (600, "pay", 200)


@pytest.mark.parametrize("as_json", [False, True])
def test_a_column_is_chosen_by_its_values(fit, as_json):
    header = "time ts tool status outcome"
    rows = [(0.3, at(t), tool, "finished it", code) for t, tool, code in RETRIED]
    records = (dict(zip(header.split(), row, strict=True)) for row in rows)
    found = fit(lines(*records) if as_json else table(header, *rows))
    assert counts(found) == (2, 1, {"outage": 0.5})
    assert found["columns"] == {"time": "ts", "tool": "tool", "status": "outcome"}


def test_it_says_when_two_columns_could_serve(fit):
    log = table("timestamp created_at tool status", *((at(t), at(0), *row) for t, *row in RETRIED))
    assert any("'created_at' could serve too" in note for note in fit(log)["notes"])
    assert not any(
        "could serve" in note for note in fit(log, "--column", "time=timestamp")["notes"]
    )


def test_exit_codes_are_no_grpc_statuses(fit):
    rows = [(at(600 * n), "deploy", code) for n, code in enumerate([0, 0, 124, 14])]
    assert counts(fit(table("time tool exit_code", *rows))) == (
        4,
        0,
        {"timeout": 0.25, "glitch": 0.25},
    )


def test_a_row_with_a_list_in_it_is_still_a_call(fit):
    calls = [{"time": at(600 * n), "tool": "pay", "notes": [{"text": "sent"}]} for n in range(3)]
    log = lines(*calls, {"time": at(9000), "tool": "pay", "error": "timed out"})
    assert counts(fit(log)) == (4, 0, {"timeout": 0.25})


def test_a_refusal_names_the_commonest_cause(fit):
    log = table("time tool status", ("soon", "pay", 200), *((at(n), "", 200) for n in range(5)))
    assert fit(log).strip().endswith("line 3: no tool")


def test_a_huge_cell_is_read(fit):
    log = table("time tool status body", (at(0), "pay", 200, "x" * 200_000))
    assert counts(fit(log)) == (1, 0, {})


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%Y%m%d%H%M%S"]
)
def test_one_late_day_tells_the_order_of_all_the_dates(form):
    moments = [datetime(2026, 1, day, 13, 0, 50, tzinfo=UTC) for day in (2, 3, 13)]
    written = [each.strftime(form) for each in moments]
    clock = Clock(None, lambda: written)
    assert list(map(clock.seconds, written)) == [each.timestamp() for each in moments]


@pytest.mark.parametrize("dates", [("01/02/2026", "02/02/2026"), ("13/01/2026", "01/14/2026")])
def test_dates_that_do_not_tell_their_order_are_refused(fit, dates):
    log = table("time tool status", *((f"{date} 10:00", "pay", 200) for date in dates))
    assert "either way round" in fit(log)


def busy(gap, retries=(), ids=True):
    """Five calls a second for 50 minutes, with one outage of five."""
    rng, now, calls = random.Random(0), 0.0, []
    while (now := now + gap(rng)) < 3000:
        for moment in (now, *(now + wait for wait in retries)):
            calls.append(
                (round(START.timestamp() + moment, 3), 503 if 900 <= moment < 1200 else 200)
            )
            if calls[-1][1] == 200:
                break
    rows = [(t, "pay", code, f"r{n}")[: 3 + ids] for n, (t, code) in enumerate(sorted(calls))]
    return table("time tool status" + " request_id" * ids, *rows)


@pytest.mark.parametrize(
    "log",
    [
        lambda: busy(lambda rng: 0.2),
        lambda: busy(lambda rng: rng.expovariate(5), ids=False),
        lambda: busy(lambda rng: rng.expovariate(5), retries=(1, 3)),
    ],
)
def test_a_busy_tools_calls_are_not_each_others_retries(fit, log):
    found = fit(log())
    low, high = found["intervals"]["outage"]
    assert found["noise"]["outage"] == pytest.approx(0.1, abs=0.01)
    assert low < 0.05 < 0.2 < high  # one outage is one observation
    assert any("kept their pace" in note for note in found["notes"])


def test_a_call_that_began_before_a_failure_ended_is_no_retry(fit):
    rows = [(0, 30, 504), (1, 2, 200), (2, 3, 200), (31, 32, 200)]
    log = table("start_time end_time tool status", *((at(a), at(b), "pay", c) for a, b, c in rows))
    assert counts(fit(log)) == (3, 1, {"timeout": 0.333})


def test_another_clients_request_in_an_access_log_is_no_retry(fit):
    line = '{} - - [02/Mar/2026:09:00:0{} +0100] "GET /orders/{}?k=1 HTTP/1.1" {} 5 "-" "curl"\n'
    requests = ("192.0.2.1", 1, 7, 503), ("192.0.2.2", 2, 8, 200), ("192.0.2.1", 3, 7, 200)
    found = fit("".join(line.format(*each) for each in requests))
    assert counts(found) == (2, 1, {"outage": 0.5})
    assert list(found["tools"]) == ["GET /orders/{id}"]


def test_nothing_private_reaches_the_output_or_the_profile(recov, tmp_path):
    url = "https://ana:hunter2@api.example.com/v1/users/ana/charges/ch_{}Lm2Xy9Zt?token=t0ps3cret"
    rows = [(at(n), url.format(n), 200, "") for n in range(250)]
    rows.append((at(999), url.format(0), 409, f"bo@example.com already has {url.format(0)}"))
    (log := tmp_path / "log.csv").write_text(table("time endpoint status error", *rows))
    _, out, err = recov("fit", log, "--out", profile := tmp_path / "noise.json")
    assert list(json.loads(profile.read_text())["tools"]) == [
        "https://api.example.com/v1/users/{id}/charges/{id}"
    ]
    for private in ("hunter2", "t0ps3cret", "Lm2Xy9Zt", "bo@", "/ana"):
        assert private not in out + err + profile.read_text()


LOG = table("time tool status", *((at(t), *row) for t, *row in RETRIED))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(fit, suffix, module):
    packed = module.compress(LOG.encode())
    assert fit(packed, name=f"log.csv.{suffix}") == fit(LOG)
    assert "cannot read" in fit(packed[:-12], name=f"log.csv.{suffix}")


def test_parquet(fit):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [{"time": START + timedelta(seconds=t), "tool": n, "status": c} for t, n, c in RETRIED]
    parquet.write_table(arrow.Table.from_pylist(rows), sink := arrow.BufferOutputStream())
    assert fit(sink.getvalue().to_pybytes(), name="log.parquet") == fit(LOG)
    assert "as Parquet" in fit(LOG, name="log.parquet")


def test_an_export_that_cannot_show_failures_is_refused(fit):
    run = {"run_id": "a", "name": "pay", "run_type": "tool", "start_time": at(0), "end_time": at(1)}
    assert "says nothing of failures" in fit(lines(run))
    assert counts(fit(lines(run | {"outputs": {"output": "paid"}}))) == (1, 0, {})


@pytest.mark.parametrize("name", ["running tool: pay", "execute_tool pay", "tools/call pay", "pay"])
def test_a_tracers_prefix_is_no_part_of_a_name(fit, name):
    span = {"type": "TOOL", "traceId": "t", "name": name, "startTime": at(0), "level": "DEFAULT"}
    assert list(fit(lines(span))["tools"]) == ["pay"]
    assert "does not name its tool" in fit(lines(span | {"name": "running tool"}))


def test_jaegers_logs_tell_why_a_span_failed(fit):
    def pairs(**fields):
        return [{"key": key.replace("_", "."), "value": value} for key, value in fields.items()]

    tags = pairs(span_kind="client", http_method="GET", http_url="http://shop/orders/7", error=True)
    logs = [{"fields": pairs(event="error", message="read timed out")}]
    span = {"traceID": "t", "spanID": "s", "operationName": "HTTP GET", "startTime": 1.7e15}
    found = fit(json.dumps({"data": [{"spans": [span | {"tags": tags, "logs": logs}]}]}))
    assert counts(found) == (1, 0, {"timeout": 1})
    assert list(found["tools"]) == ["GET http://shop/orders/{id}"]


def inspect_sample(number, score):
    call = {"id": "c", "function": "get_order", "arguments": {"id": number}}
    messages = [
        {"role": "user", "content": f"Look up order {number}"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "function": "get_order", "content": "paid"},
    ]
    return {"id": number, "epoch": 1, "messages": messages, "scores": {"match": {"value": score}}}


def test_inspects_archives_give_only_the_samples_that_were_right(imported, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "made.zip", "w") as archive:
        archive.writestr("header.json", "{}")
        for number, score in enumerate("CI"):
            archive.writestr(f"samples/{number}.json", json.dumps(inspect_sample(number, score)))
    assert [task["id"] for task in imported(path.read_bytes(), "run.eval")] == ["sample-0-epoch-1"]


def session_line(seconds, role, content, **more):
    message = {"role": role, "content": content}
    return {"type": role, "sessionId": "s", "timestamp": at(seconds), "message": message, **more}


def used(seconds, name, result, is_error=False, **more):
    call = {"type": "tool_use", "id": f"c{seconds}", "name": name, "input": {"id": 7}}
    answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
    return (
        session_line(seconds, "assistant", [call], **more),
        session_line(seconds + 0.1, "user", [answer | {"is_error": is_error}], **more),
    )


def test_a_sub_agents_turns_are_not_its_parents(imported):
    asked, answered = used(1, "Task", "It is paid")
    inner = (
        session_line(2, "user", "Fetch it", isSidechain=True),
        *used(3, "get", "ok", isSidechain=True),
    )
    summary = {"type": "summary", "summary": "An order"}
    (task,) = imported(
        lines(summary, session_line(0, "user", "Check order 7"), asked, *inner, answered)
    )
    assert task["prompt"].startswith("Check order 7")
    assert "Fetch it" not in task["prompt"]
    assert [step["tool"] for step in task["steps"]] == ["Task"]


def test_a_coding_agents_times_show_how_long_outages_last(fit):
    turns = [
        line
        for start in range(0, 30_000, 1000)
        for line in (
            *used(start, "get", "503 Service Unavailable", is_error=True),
            *used(start + 5, "get", "503 Service Unavailable", is_error=True),
            *used(start + 20, "get", "paid"),
        )
    ]
    ended = dict(fit(lines(*turns))["noise"]["outage_seconds"])
    assert ended[5] < 0.05 < 0.95 < ended[20]


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (
            {"type": "tool_call", "id": "c", "name": "get_order", "arguments": {"id": 7}},
            {"type": "tool_call_response", "id": "c", "response": "paid"},
        ),
        (
            {"functionCall": {"name": "get_order", "args": {"id": 7}}},
            {"functionResponse": {"name": "get_order", "response": "paid"}},
        ),
    ],
)
def test_messages_made_of_parts(imported, call, result):
    said = [("user", {"text": "Look up order 7"}), ("model", call), ("user", result)]
    (task,) = imported(lines({"messages": [{"role": r, "parts": [part]} for r, part in said]}))
    assert [(s["tool"], s["arguments"], s["result"]) for s in task["steps"]] == [
        ("get_order", {"id": 7}, "paid")
    ]


def test_an_imported_task_has_stand_ins_for_its_secrets_and_still_flows(imported):
    def called(name, arguments, result):
        call = {"id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
        answer = {"role": "tool", "tool_call_id": name, "content": json.dumps(result)}
        return {"role": "assistant", "tool_calls": [call]}, answer

    messages = [
        {"role": "user", "content": "Sign in as ana with hunter2, and pay."},
        *called("login", {"user": "ana", "password": "hunter2"}, {"access_token": "a1b2c3d4"}),
        *called("pay", {"session": "a1b2c3d4", "page_token": "p123"}, {"paid": True}),
    ]
    (task,) = imported(lines({"messages": messages}))
    assert task["prompt"] == "Sign in as ana with secret-1, and pay."
    assert task["steps"][1]["arguments"] == {"session": "secret-2", "page_token": "p123"}
    assert "session" in task["steps"][1]["uses"]


def test_the_incident_model_comes_first_and_each_row_has_a_label(recov, tmp_path):
    rows = [(at(1000 * n + t), "pay", c) for n in range(30) for t, c in ((0, 503), (2, 200))]
    (log := tmp_path / "log.csv").write_text(table("time tool status", *rows))
    shown = recov("fit", log)[1]
    incidents, plans = shown.split("For the plan model")
    assert "outages over within 2 s" in incidents
    assert "outage_waits" not in incidents
    assert "outages that last 2 waits" in plans
