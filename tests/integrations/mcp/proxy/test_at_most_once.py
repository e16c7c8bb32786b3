"""Ways in which a write could slip past the proxy's guard, or be held back for nothing."""

import base64
import json
import unicodedata

import pytest
from proxy_support import READ, TOOLS, WRITE, Bank, listing, text

from recov_env.integrations.mcp.proxy.process import StdioServer
from recov_env.integrations.mcp.proxy.serving import scope_of

TIMED_OUT = text("The request timed out", isError=True)
PAY = {"name": "pay", "arguments": {"id": 7}}


def leave_in_doubt(session, name="pay", **arguments):
    session.start(name, **arguments)
    session.answer(result=TIMED_OUT)
    assert "may or may not have landed" in session.error()


def is_held_back(session, name="pay", **arguments):
    session.start(name, **arguments)
    return f"{name} was not sent" in session.error()


def resource(**contents):
    return {"content": [{"type": "resource", "resource": {"uri": "notes:all", **contents}}]}


SHOWN = {
    "plain": text,
    "JSON": lambda note: text(json.dumps([{"note": note}])),
    "JSON in prose": lambda note: text(f"1 found: {json.dumps({'note': note})}"),
    "JSON in JSON": lambda note: text("", structuredContent={"result": json.dumps([note])}),
    "structured": lambda note: text("", structuredContent={"notes": [note]}),
    "repr": lambda note: text(repr([note])),
    "decomposed": lambda note: text(unicodedata.normalize("NFD", note)),
    "resource": lambda note: resource(text=json.dumps([note])),
    "blob": lambda note: resource(blob=base64.b64encode(note.encode()).decode()),
}


@pytest.mark.parametrize("shown", SHOWN)
def test_a_check_finds_text_with_a_quote_a_newline_or_an_accent(guarding, shown):
    session = guarding({"pay": {"check": "find", "found": "{token}", "settles_within": 0}})
    for id, note in enumerate(['it\'s "ok"', "one\ntwo", "café 🙂", "C:\\new\\table"]):
        session.start("pay", id=id, token=note)
        session.answer(result=SHOWN[shown]("another"))
        session.answer(result=TIMED_OUT)
        session.answer(result=SHOWN[shown](note))
        assert "pay has taken effect" in session.client.read()["result"]["content"][0]["text"]
    assert session.report() is None


@pytest.mark.parametrize(
    ("first", "why"), [(text("paid"), "the same request id"), (TIMED_OUT, "may or may not")]
)
def test_the_same_write_twice_under_one_id_is_sent_once(guarding, first, why):
    session = guarding()
    for _ in range(2):
        session.client.send(id="x", method="tools/call", params=PAY)
    session.answer(result=first)
    assert session.client.read()["result"].get("isError") == first.get("isError")
    assert why in session.error()
    assert session.report() is None


def test_a_resend_is_held_back_under_the_id_of_a_call_that_is_under_way(guarding):
    session = guarding()
    leave_in_doubt(session)
    for params in PAY | {"name": "get"}, PAY:
        session.client.send(id="x", method="tools/call", params=params)
    assert "pay was not sent" in session.error()
    assert session.answer(result=text("ok"))["params"]["name"] == "get"
    assert session.client.read()["id"] == "x"
    assert session.report() is None


@pytest.mark.parametrize("other", ["tools/call", "ping"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_write_is_not_given_the_reply_to_another_request_with_its_id(guarding, other, order):
    session, requests = guarding({"pay": {"atomic": True}}), {}
    for method, params in [("tools/call", PAY), (other, PAY | {"name": "get"})][::order]:
        session.client.send(id="x", method=method, params=params)
        requests[params["name"]] = session.server.read()["id"]
    assert requests["pay"] != requests["get"]
    for name, result in ("get", text("read")), ("pay", text("paid")):
        session.server.send(id=requests[name], result=result)
        assert session.client.read() == {"jsonrpc": "2.0", "id": "x", "result": result}


def test_a_late_reply_to_a_cancelled_call_is_not_taken_for_that_of_a_new_one(guarding):
    session = guarding()
    session.client.send(id="x", method="tools/call", params=PAY | {"name": "get"})
    session.cancel(session.server.read()["id"])
    session.client.send(id="x", method="tools/call", params=PAY)
    assert session.server.read()["id"] != "x"


def test_tools_after_an_empty_cursor_are_guarded(guarding):
    session = guarding(tools=None)
    session.list([listing("get", READ)], nextCursor="")
    session.start("get")
    session.answer(result={"tools": [listing("get", READ)], "nextCursor": ""})
    assert session.answer(result={"tools": TOOLS[1:]})["params"] == {"cursor": ""}
    session.answer(result=text("ok"))
    session.client.read()
    leave_in_doubt(session)
    assert is_held_back(session)
    session.start("find")
    session.answer(result=TIMED_OUT)
    session.answer(result=text("a read, so it is retried"))
    assert not session.client.read()["result"].get("isError")


@pytest.mark.parametrize(
    "again",
    [{"result": {"tools": TOOLS, "nextCursor": ""}}, {"error": {"code": -32602, "message": "?"}}],
)
def test_an_empty_cursor_may_also_mean_the_end(guarding, again):
    session = guarding(tools=None)
    session.start("get")
    session.answer(result={"tools": TOOLS, "nextCursor": ""})
    session.answer(**again)
    session.answer(result=TIMED_OUT)
    session.answer(result=text("ok"))
    assert session.client.read()["result"] == text("ok")


def test_the_controls_are_listed_once_whether_a_client_follows_an_empty_cursor_or_not(connect):
    session = connect(controls=True)
    session.request("tools/list")
    session.answer(result={"tools": TOOLS[:2], "nextCursor": ""})
    session.answer(result={"tools": TOOLS[2:]})
    assert session.client.read()["result"]["tools"][-1]["name"] == "give_up"
    assert session.list(TOOLS[2:], cursor="") == {"tools": TOOLS[2:]}


@pytest.mark.parametrize(
    "declared", [{}, {"required": False}, {"check": "fnd"}, {"same": "idd"}, {"key": "tokn"}]
)
def test_a_tool_of_unknown_effect_is_a_write_even_if_its_entry_is_unsound(
    guarding, declared, caplog
):
    session = guarding({"pay": declared}, [listing("pay")])
    leave_in_doubt(session)
    assert is_held_back(session)
    session.delivered("pay", id=8)
    assert (
        "until the tool file is mended" if "key" in declared else "count as writes"
    ) in caplog.text


def test_a_check_of_unknown_effect_is_safe_to_repeat(guarding):
    session = guarding({"pay": {"check": "find"}}, [listing("pay", WRITE), listing("find")])
    for _ in range(2):
        session.delivered("find", text("No such payment", isError=True))


def test_a_successor_holds_back_a_resend_though_the_server_will_not_list(guarding):
    declared = {"pay": {"same": "token.id"}}
    leave_in_doubt(guarding(declared), token={"id": 1})
    session = guarding(declared, tools=None)
    session.start("pay", token={"id": 1})
    session.answer(error={"code": -32603, "message": "down"})
    assert "pay was not sent" in session.error()


def test_an_argument_that_only_the_resend_gives_does_not_make_it_another_write(guarding):
    session = guarding()
    leave_in_doubt(session)
    assert [is_held_back(session, full=each) for each in (False, True)] == [True, True]


@pytest.mark.parametrize("name", ["order", "from", "the-order", "_others"])
def test_same_may_name_a_field_of_an_argument_of_any_name(guarding, name):
    order = {"properties": {"id": {}, "try": {}}}
    schema = {"properties": {name: {"$ref": "#/$defs/Order"}}, "$defs": {"Order": order}}
    pay = {"name": "pay", "inputSchema": schema, "annotations": WRITE}
    session = guarding({"pay": {"same": f"{name}.id"}}, [pay])
    leave_in_doubt(session, **{name: {"id": 1, "try": 1}})
    assert is_held_back(session, **{name: {"id": 1, "try": 2}})
    session.delivered("pay", **{name: {"id": 2, "try": 1}})


def test_a_field_that_the_schema_lacks_is_pointed_out(guarding, caplog):
    schema = {"properties": {"order": {"properties": {"id": {}}}}}
    guarding({"pay": {"same": "order.idd"}}, [{"name": "pay", "inputSchema": schema}])
    assert "unknown field 'idd'; did you mean 'id'?" in caplog.text


def test_a_resend_gets_through_neither_as_a_task_nor_in_a_batch(guarding):
    session = guarding()
    leave_in_doubt(session)
    session.request("tools/call", **PAY, task={})
    assert "pay was not sent" in session.client.read()["error"]["message"]
    batch = [{"id": 8, "method": "ping"}, {"id": 9, "method": "tools/call", "params": PAY}]
    session.client.write(json.dumps(batch).encode() + b"\n")
    assert [(r["id"], r["error"]["code"]) for r in session.client.read()] == [
        (8, -32600),
        (9, -32600),
    ]
    assert session.report() is None


@pytest.mark.parametrize(
    "handle", [{"task": {"taskId": "t"}}, {"resultType": "task", "taskId": "t"}]
)
@pytest.mark.parametrize(
    ("method", "answer", "is_done"),
    [
        ("tasks/get", {"status": "working"}, False),
        ("tasks/get", {"status": "failed"}, False),
        ("tasks/get", {"status": "completed", "result": text("no", isError=True)}, False),
        ("tasks/result", text("timed out", isError=True), False),
        ("tasks/get", {"status": "completed"}, True),
        ("tasks/result", text("paid"), True),
    ],
)
def test_a_write_that_is_a_task_is_in_doubt_until_it_succeeds(
    guarding, handle, method, answer, is_done
):
    session = guarding()
    session.delivered("pay", handle)
    session.request(method, taskId="t")
    session.answer(result=answer)
    assert session.client.read()["result"] == answer
    if is_done:
        session.delivered("pay")
    else:
        session.start("pay")
        assert "pay was not sent" in session.error()
    assert session.report() is None


def test_a_batch_cannot_take_a_write_past_the_ledger(connect):
    session = connect()
    session.client.write(
        json.dumps([{"id": 9, "method": "tools/call", "params": PAY}]).encode() + b"\n"
    )
    assert [reply["error"]["code"] for reply in session.client.read()] == [-32600]
    assert session.report() is None


@pytest.mark.parametrize("reading", [{"found": "paid"}, {"not_found": "no such"}])
def test_an_errors_text_from_a_check_is_neither_found_nor_not_found(guarding, reading):
    session = guarding({"pay": {"check": "find", "settles_within": 0, **reading}})
    session.start("pay")
    for result in text("no such payment"), TIMED_OUT, text("Error: 503"):
        session.answer(result=result)
    assert "may or may not have landed" in session.error()
    assert session.report() is None


def test_in_an_outage_one_call_probes_for_all(guarding):
    bank = Bank(guarding(tools=None), lambda *_: text("HTTP 503", isError=True))
    replies = bank.together(*(("get", {"id": each}) for each in range(40)))
    assert all("503" in each or "has been failing" in each for each in replies)
    assert len(bank.log) <= 40 + 20  # and 15 probes fit in a deadline


def test_a_write_is_not_sent_if_the_journal_cannot_be_written(guarding, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RECOV_JOURNAL", str(tmp_path / "file" / "journal.sqlite"))
    session = guarding()
    assert is_held_back(session)
    session.delivered("get")
    assert session.report() is None


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("uvx mcp-server-git --token hunter2", "mcp-server-git"),
        ("npx -y @shop/server hunter2", "server"),
        ("/usr/bin/python3 -m shop hunter2", "shop"),
        ("/opt/shop hunter2", "shop"),
        ("env TOKEN=hunter2 shop", "env"),
        ("uvx --token hunter2 shop", "uvx"),
        ("uvx git+https://me:hunter2@example.com", "uvx"),
    ],
)
def test_a_scope_names_the_server_and_holds_no_secret(command, name):
    scope = scope_of(StdioServer(command.split()))
    assert (scope.partition("#")[0], "hunter2" in scope) == (name, False)
    assert scope != scope_of(StdioServer([*command.split(), "more"]))
