"""Logs as people really have them: each is read rightly or refused, and nothing is leaked."""

import bz2
import gzip
import json
import lzma
import random
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FAULTS, shared

from recov_env.logs.reading.times import TimeReader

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
    clock = TimeReader(None, lambda: written)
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
    shown = recov.ok("fit", log)
    incidents, plans = shown.split("For the plan model")
    assert "outages over within 2 s" in incidents
    assert "outage_waits" not in incidents
    assert "outages that last 2 waits" in plans


def test_lines_that_only_start_a_call_are_left_out(fit):
    ends = [{"ts": at(t + 1), "tool": tool, "status": code} for t, tool, code in RETRIED]
    for start in ({}, {"event": "call_started"}, {"status": "pending"}):
        starts = [{"ts": at(t), "tool": tool} | start for t, tool, _ in RETRIED]
        found = fit(lines(*starts, *ends))
        assert counts(found) == (2, 1, {"outage": 0.5})
        assert any(note.endswith("left out: 3") for note in found["notes"])


def test_a_row_with_no_outcome_is_a_success_where_only_failures_are_marked(fit):
    calls = [{"ts": at(600 * n), "tool": "pay"} for n in range(3)]
    log = lines(*calls, {"ts": at(9000), "tool": "pay", "status": 503})
    assert counts(fit(log)) == (4, 0, {"outage": 0.25})


@pytest.mark.parametrize(("other", "rates"), [(200, {"glitch": 0.5}), (14, {"outage": 0.5})])
def test_status_0_is_no_reply_in_http_and_a_success_in_grpc(fit, other, rates):
    log = table("time tool status", (at(0), "pay", 0), (at(600), "pay", other))
    assert counts(fit(log)) == (2, 0, rates)


def test_a_request_of_k6s_counts_once(fit):
    rows = [
        (metric, at(600 * n), "GET", f"http://shop.test/orders/{n}", code)
        for n, code in enumerate([200, 200, 200, 503])
        for metric in ("http_reqs", "http_req_duration", "http_req_waiting")
    ]
    found = fit(table("metric_name timestamp method name status", *rows))
    assert counts(found) == (4, 0, {"outage": 0.25})
    assert list(found["tools"]) == ["GET http://shop.test/orders/{id}"]


def test_pythons_logging(fit):
    trace = 'Traceback (most recent call last):\n  File "a.py", line 1\nTimeoutError: timed out'
    told = {"status": 200}, {"levelname": "ERROR", "exc_info": trace}, {"levelname": "ERROR"}
    rows = [
        {"asctime": f"2026-03-02 0{n}:00:00,250", "tool": "pay", "message": "call"} | each
        for n, each in enumerate(told)
    ]
    assert counts(fit(lines(*rows))) == (3, 0, {"glitch": 0.333, "timeout": 0.333})


@pytest.mark.parametrize("first", [0, 1])
def test_numbered_attempts_tell_retries_at_any_pace(fit, first):
    attempts = [(0, 200)] * 8 + [(0, 503), (1, 503), (2, 200), (0, 503)]
    rows = [(at(n), "pay", code, first + k) for n, (k, code) in enumerate(attempts * 20)]
    assert counts(fit(table("time tool status attempt", *rows))) == (200, 40, {"outage": 0.2})


def test_nginxs_own_names(fit):
    requests = ("GET /orders/17 HTTP/1.1", 200), ("POST /orders/18?k=1 HTTP/2.0", 503)
    time = "02/Mar/2026:09:00:00 +0000"
    found = fit(lines(*({"time_local": time, "request": r, "status": s} for r, s in requests)))
    assert list(found["tools"]) == ["GET /orders/{id}", "POST /orders/{id}"]


@pytest.mark.parametrize("null", ["\\N", "NULL", "-"])
def test_a_null_is_no_error_and_no_request_id(fit, null):
    rows = [(at(600 * n), "pay", code, null, null) for n, code in enumerate([503, 200])]
    assert counts(fit(table("time tool status error request_id", *rows))) == (2, 0, {"outage": 0.5})


@pytest.mark.parametrize("total", [("Total", "", 903), ("", "TOTAL", 903)])
def test_a_total_is_no_call(fit, total):
    found = fit(table("time tool status", *((at(t), *row) for t, *row in RETRIED), total))
    assert (found["rows"], found["unclassified"]) == (3, 0)


def test_rotated_logs_are_fitted_together_and_other_files_passed_over(recov, tmp_path):
    old, new = (table("time tool status", (at(t), *row)) for t, *row in RETRIED[:2])
    (tmp_path / "calls.log.1.gz").write_bytes(gzip.compress(old.encode()))
    (tmp_path / "calls.log").write_text(new)
    named = json.loads(recov.ok("fit", *tmp_path.iterdir(), "--json"))
    (tmp_path / "settings.json").write_text('{"keep": 7}')
    found = json.loads(recov.ok("fit", tmp_path, "--json"))
    assert counts(found) == counts(named) == (1, 1, {"outage": 1})
    assert any("passed over" in note and "settings.json" in note for note in found["notes"])


def test_a_partitioned_table_has_the_columns_of_its_folders(recov, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    rows = [{"time": at(t), "tool": tool, "status": code} for t, tool, code in RETRIED]
    parquet.write_to_dataset(
        pytest.importorskip("pyarrow").Table.from_pylist(rows), tmp_path, ["tool"]
    )
    assert counts(json.loads(recov.ok("fit", tmp_path, "--json"))) == (2, 1, {"outage": 0.5})


def test_a_row_is_named_by_its_line_after_cells_that_span_lines(fit):
    rows = [(at(600 * n), "pay", 200, '"a\nb"') for n in range(600)]
    found = fit(table("time tool status note", *rows, ("soon", "pay", 200, "")))
    assert found["unclassified_rows"] == ["line 1202: the time 'soon' cannot be read"]


moments = st.datetimes(datetime(1990, 1, 1), datetime(2050, 1, 1), timezones=st.just(UTC))
FORMS = [
    *(datetime.isoformat, datetime.timestamp, lambda t: str(t)[:19], lambda t: f"{t:%Y%m%d%H%M%S}"),
    *(lambda t: str(int(t.timestamp() * 1000)), lambda t: f"{t.timestamp():E}", lambda t: "nan"),
]


@given(st.lists(moments, min_size=1), st.sampled_from(FORMS), st.sampled_from(FORMS), moments)
def test_times_read_together_are_those_read_one_by_one(times, form, other_form, other):
    for written in [*map(form, times)], [*map(form, times), other_form(other)]:
        if (together := TimeReader(None).all_alike(written)) is not None:
            assert together == pytest.approx(list(map(TimeReader(None).seconds, written)), abs=1e-6)


def codex(*items):
    kinds = ("event_msg" if "item" in each else "response_item" for each in items)
    records = ({"type": kind, "payload": each} for kind, each in zip(kinds, items, strict=True))
    prompt = {"type": "response_item", "payload": {"role": "user", "content": "Ship it"}}
    noise = [{"type": "some_new_kind", "payload": {}}] * 20
    return lines(*({"timestamp": at(n)} | e for n, e in enumerate([prompt, *records, *noise])))


def ran(call_id, command, code, output):
    status = "failed" if code else "completed"
    item = {"type": "CommandExecution", "id": call_id, "command": ["sh", "-c", command]}
    item |= {"status": status, "exit_code": code, "aggregated_output": output}
    return {"type": "item_completed", "item": item}


def test_the_calls_in_a_script_of_codexs_count_and_not_the_script(fit):
    log = codex(
        {"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "..."},
        ran("exec-1", "make ship", 22, "503 Service Unavailable"),
        ran("exec-2", "make ship", 0, "Error: none"),
        {"type": "custom_tool_call_output", "call_id": "a", "output": "Script completed"},
    )
    assert counts(found := fit(log)) == (1, 1, {"outage": 1})
    assert (list(found["tools"]), found["unclassified"]) == (["exec_command"], 0)


def test_a_command_that_codex_waits_for_fails_once(fit):
    def call(call_id, name, arguments, output):
        yield {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        yield {"type": "function_call_output", "call_id": call_id, "output": output}

    found = fit(
        codex(
            *call("a", "exec_command", '{"cmd": "make"}', "Process running"),
            *call("b", "write_stdin", '{"chars": ""}', "Process exited with code 7"),
            ran("a", "make", 7, "connection refused"),
        )
    )
    assert (counts(found), list(found["tools"])) == ((1, 0, {"outage": 1}), ["exec_command"])


def test_a_session_of_claude_codes(fit, imported):
    def line(role, content, kind=None, **others):
        message = {"role": role, "content": content}
        return {"type": kind or role, "sessionId": "s", "message": message} | others

    def bash(command, output, is_error):
        use = {"type": "tool_use", "id": command, "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": command, "content": output}
        yield line("assistant", [use])
        yield line("user", [result | {"is_error": is_error}], toolUseResult={"stdout": output})

    log = lines(
        line("user", [{"type": "text", "text": t} for t in ("<system-reminder>Hi", "Ship it")]),
        line("user", "Ship it", "api-request-blob"),
        *[{"type": "some-new-kind", "sessionId": "s"}] * 20,
        *bash("make ship", "Exit code 7\nconnection refused", True),
        *bash("cat old.log", "Error: timed out", False),
        *bash("ls", "", False),
        line("user", "<task-notification>done"),
    )
    assert counts(fit(log)) == (3, 0, {"outage": 0.333})
    assert imported(log)[0]["prompt"] == "Ship it"


@pytest.mark.parametrize(
    "ending",
    [
        {"error": {"message": "503"}},
        {"limit": {"type": "message"}},
        {"scores": {"f1": {"value": 0.5}}},
    ],
)
def test_a_sample_of_inspects_that_did_not_finish_is_no_task(imported, ending):
    call = {"id": "a", "function": "get_order", "arguments": {"id": 7}}
    messages = [
        {"role": "user", "content": "Check order 7"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "paid"},
    ]
    sample = {"id": 1, "epoch": 1, "messages": messages}
    assert len(imported(json.dumps({"samples": [sample]}))) == 1
    assert "marked as failed" in imported(json.dumps({"samples": [sample | ending]}))


def test_pydantic_ais_messages(fit, imported):
    def message(kind, part_kind, **part):
        return {"kind": kind, "parts": [{"part_kind": part_kind, **part}]}

    asked = message("response", "tool-call", tool_name="get_order", args={"id": 7})
    messages = [
        message("request", "user-prompt", content="Check order 7"),
        *(asked, message("request", "retry-prompt", tool_name="get_order", content="timed out")),
        *(asked, message("request", "tool-return", tool_name="get_order", content="paid")),
    ]
    assert counts(fit(lines(messages))) == (1, 1, {"timeout": 1})
    assert [step["result"] for step in imported(lines(messages))[0]["steps"]] == ["paid"]


def test_a_score_in_a_table_of_langfuses_counts(imported):
    def trace(name, score):
        common = {"traceId": name, "startTime": at(0), "level": "DEFAULT", "name": "get_order"}
        yield common | {"id": name, "type": "AGENT", "input": "Check it", "success": [score]}
        yield common | {"id": "t", "type": "TOOL", "parentObservationId": name, "input": {}}

    assert [task["id"] for task in imported(lines(*trace("good", 1), *trace("bad", 0)))] == ["good"]


def test_an_export_with_no_texts_gets_a_note(fit):
    run = {"id": "a", "name": "pay", "run_type": "tool", "start_time": at(0), "status": "success"}
    assert any("no tool span has a result" in note for note in fit(lines(run))["notes"])
    assert not fit(lines(run | {"outputs": {"output": "paid"}}))["notes"][1:]
