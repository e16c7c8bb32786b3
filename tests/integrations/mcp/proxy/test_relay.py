"""What passes through the proxy, and in what form."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_support import LANDED
from proxy_support import READ, TOOLS, listing, outcomes, text

from recov_env.integrations.mcp.proxy.messages import RpcMessage

ODD_LINES = [
    b'{ "method" : "initialize", "id":0,"params":{"n":1.50,"s":"\\u00e9\xc3\xa9"}}\r\n',
    b'{"jsonrpc":"2.0","id":"a","method":"server/discover"}\n',
    b'{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1}}\n',
    b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":[]}}\n',
    b'{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?"}}\n',
    b'{"jsonrpc":"2.0","id":{},"method":"tools/call","params":3}\n',
    b'[{"jsonrpc":"2.0","id":1,"method":"ping"}]\n',
    b"a log line, \xff not JSON\n",
    b"\n",
    b"[" * 100_000 + b"\n",
]


def test_other_lines_pass_byte_for_byte_both_ways(connect):
    session = connect()
    for sender, receiver in (session.client, session.server), (session.server, session.client):
        sender.write(b"".join(ODD_LINES))
        assert [receiver.line() for _ in ODD_LINES] == ODD_LINES
    assert session.report() is None


@given(
    st.binary(max_size=30) | st.from_regex(rb'\A\{"(id|method|params|result)":[\[\]{}1"]{1,3}\}\Z')
)
def test_any_line_can_be_examined_and_is_kept(line):
    message = RpcMessage.parse(line)
    assert message.line == line
    assert (message.params, message.meta, message.result) == ({}, {}, {})
    assert message.is_error == ("result" not in message.body)


def test_a_list_and_a_long_structured_result_pass_byte_for_byte(connect):
    session = connect(inject=0)
    tools = json.dumps([listing("get", READ, outputSchema={"type": "object"})]).encode()
    long = b"x" * 3_000_000
    for request, reply in (
        (b'{"id": 1,  "method": "tools/list"}\n', b'{"result": {"tools": %s}, "id": 1}\n' % tools),
        (
            b'{"id":2,"method":"tools/call","params":{"name":"get","arguments":{"id":"%s"}}}\n'
            % long,
            b'{"id":2,"result":{"content":[],"structuredContent":{"a":1.0e0,"b":"%s"}}}\n' % long,
        ),
    ):
        session.client.write(request)
        assert session.server.line() == request
        session.server.write(reply)
        assert session.client.line() == reply
    assert session.report()["calls"] == 1


def test_concurrent_calls_are_told_apart_by_ids_of_any_type(connect):
    session, ids = connect(inject=0), [0, "0", "", 2**70, 1.5]
    session.list()
    for each in ids:
        params = {"name": "get", "arguments": {"id": 7}}
        session.client.send(id=each, method="tools/call", params=params)
    assert [session.server.read()["id"] for _ in ids] == ids
    for each in reversed(ids):
        session.server.send(id=each, result=text(repr(each)))
    replies = [session.client.read() for _ in ids]
    assert [(r["id"], r["result"]) for r in replies] == [(i, text(repr(i))) for i in ids[::-1]]


def test_a_servers_request_is_no_reply_and_order_is_kept(connect):
    session = connect(inject=0)
    session.list()
    session.start("get")
    same = session.server.read()["id"]
    lines = [
        b'{"id":%d,"method":"roots/list"}\n' % same,
        b'{"method":"notifications/progress","params":{"progressToken":1}}\n',
        b'{"id":%d,"result":{"content":[]}}\n' % same,
        b'{"method":"notifications/message"}\n',
    ]
    session.server.write(b"".join(lines))
    assert [session.client.line() for _ in lines] == lines


def test_a_withheld_write_shows_no_progress_and_no_result_even_under_a_quoted_id(connect):
    session = connect(LANDED)
    session.list()
    session.request("tools/call", name="pay", arguments={"id": 7}, _meta={"progressToken": 0})
    request = session.server.read()
    session.server.send(method="notifications/progress", params={"progressToken": 0})
    session.server.send(id=str(request["id"]), result=text("paid"))
    assert "timed out" in session.error()
    assert outcomes(session.report()) == {"gave_up": 1}


def test_pages_pass_and_tools_on_each_get_faults(connect):
    session = connect(declared={"get": {"fallback": "copy"}})
    assert session.list(TOOLS[:2], nextCursor="2") == {"tools": TOOLS[:2], "nextCursor": "2"}
    assert session.list(TOOLS[2:], cursor="2") == {"tools": TOOLS[2:]}
    session.fails("get")
    session.delivered("copy")
    session.fails("find")
    assert (outcomes(session.report()), session.warnings) == ({"success": 1, "gave_up": 1}, [])


def test_a_call_before_any_listing_makes_the_proxy_list_unseen(connect):
    session, envelope = connect(), {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    meta = envelope | {"progressToken": 1}
    session.request("tools/call", name="find", arguments={"id": 7}, _meta=meta)
    first = session.answer(result={"tools": TOOLS[:2], "nextCursor": "2"})
    second = session.answer(result={"tools": TOOLS[2:], "nextCursor": "2"})  # which is no end
    assert (first["method"], first["params"]) == ("tools/list", {"_meta": envelope})
    assert second["params"] == {"_meta": envelope, "cursor": "2"}
    session.error()
    assert session.report()["incidents"] == 1


def test_a_server_that_will_not_list_is_still_called(connect):
    session = connect()
    session.start("get")
    session.answer(error={"code": -32601, "message": "no"})
    session.answer(result=text("ok"))
    assert session.client.read()["result"] == text("ok")
    assert "refused to list its tools" in session.report()["warnings"][0]


def test_a_list_change_passes_and_is_heeded_though_the_client_does_not_list_again(connect):
    session = connect()
    session.list()
    session.server.send(method="notifications/tools/list_changed")
    assert session.client.read()["method"] == "notifications/tools/list_changed"
    session.start("get")
    session.answer(result={"tools": [listing("get"), listing("new", READ)]})
    session.answer(result=text("its effect is no longer known"))
    assert not session.client.read()["result"].get("isError")
    session.fails("new")
    assert session.report()["incidents_by_tool"] == {"new": 1}


def test_a_tool_that_appears_unannounced_is_found(connect):
    session = connect()
    session.list()
    session.start("new")
    session.answer(result={"tools": [listing("new", READ)]})
    session.error()


@pytest.mark.parametrize(
    "reply",
    [{"result": text("no such id", isError=True)}, {"error": {"code": -32603, "message": "bug"}}],
)
@pytest.mark.parametrize("when", ["landing", "retrying", "elsewhere"])
def test_a_servers_own_error_passes_and_cancels_an_incident_that_it_is_part_of(
    connect, reply, when
):
    session = connect(LANDED, declared={"pay": {"required": when == "landing"}})
    session.list()
    if when != "landing":
        session.fails("get")
    session.start("get" if when == "retrying" else "pay")
    request = session.answer(**reply)
    assert session.client.read() == {"jsonrpc": "2.0", "id": request["id"], **reply}
    report = session.report()
    assert (report["incidents"], report["cancelled"]) == (
        (1, {}) if when == "elsewhere" else (0, {"real_error": 1})
    )


def test_a_call_that_goes_on_with_the_input_asked_for_is_no_retry(connect):
    session, asking = connect(LANDED), {"resultType": "input_required", "requestState": "s"}
    session.list()
    session.delivered("pay", asking)
    session.request("tools/call", name="pay", arguments={"id": 7}, requestState="s")
    session.answer(result=text("paid"))
    session.error()
    assert outcomes(session.report()) == {"gave_up": 1}


def test_a_call_as_a_task_gets_no_fault_and_that_is_said(connect):
    session, handle = connect(), {"task": {"taskId": "t", "status": "working"}}
    session.list()
    session.request("tools/call", name="get", arguments={"id": 7}, task={})
    session.answer(result=handle)
    assert session.client.read()["result"] == handle
    assert "get was called as a task" in session.report()["warnings"][0]


def test_a_task_that_the_server_chooses_to_make_stands_for_its_result(connect):
    session = connect(LANDED, declared={"pay": {"check": "find"}})
    handle = {"resultType": "task", "taskId": "t", "status": "working"}
    session.list()
    session.start("pay")
    session.answer(result=handle)
    session.error()
    session.delivered("find", handle)
    assert outcomes(session.report()) == {"success": 1}


def test_a_client_that_hangs_up_early_still_gets_its_replies(connect):
    session = connect(inject=0)
    session.start("get")
    session.client.hang_up()
    session.answer(result={"tools": TOOLS})
    session.answer(result=text("ok"))
    assert session.client.read()["result"] == text("ok")
    assert session.report()["calls"] == 1


@pytest.mark.parametrize("when", ["idle", "retrying", "landing"])
def test_a_server_that_dies_ends_the_connection_and_the_agent_is_not_blamed(connect, when):
    session = connect(LANDED)
    session.list()
    if when != "landing":
        session.fails("get")
    if when != "idle":
        session.start("get" if when == "retrying" else "pay")
        session.server.read()
    session.server.hang_up()
    assert session.client.line() == b""
    report = session.stored()
    assert (report["incidents"], report["cancelled"]) == (0, {"real_error": 1})
    assert "the server ended a connection" in report["warnings"][0]
