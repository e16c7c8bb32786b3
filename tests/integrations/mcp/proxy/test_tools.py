"""What the proxy knows of a tool: its annotations, and the tool file."""

import pytest
from live_support import LANDED, NOT_LANDED
from proxy_support import TOOLS, WRITE, listing, outcomes, text

from recov_env.integrations.mcp.proxy.catalog import hinted_effect
from recov_env.integrations.mcp.proxy.declarations import Declaration
from recov_env.integrations.mcp.proxy.messages import RpcMessage


@pytest.mark.parametrize(
    ("hints", "effect"),
    [
        ({"readOnlyHint": True, "idempotentHint": False}, "read"),
        ({"readOnlyHint": False, "idempotentHint": True}, "idempotent"),
        ({"idempotentHint": True}, "idempotent"),
        (WRITE, "write"),
        (WRITE | {"destructiveHint": False, "openWorldHint": True}, "write"),
        (WRITE | {"destructiveHint": True, "openWorldHint": True}, None),
        ({"readOnlyHint": False}, None),
        ({"idempotentHint": False, "destructiveHint": True}, None),
        ({"readOnlyHint": "false"}, None),
        ({}, None),
    ],
)
def test_an_effect_is_only_what_the_hints_state(hints, effect):
    assert hinted_effect(hints) == effect


def test_a_tool_of_unknown_effect_is_listed_and_gets_no_faults(connect):
    session = connect(declared={"told": {"effect": "read"}, "spare": {"required": False}})
    session.list([listing(name) for name in ("vague", "told", "spare", "hazy")])
    (warning,) = session.warnings
    assert "effect: vague, hazy." in warning
    session.delivered("vague")
    session.delivered("spare")
    session.fails("told")
    session.delivered("vague")
    report = session.report()
    assert (report["incidents_by_tool"], report["warnings"][0]) == ({"told": 1}, warning)


@pytest.mark.parametrize(
    ("declared", "warning"),
    [
        ({"check": "fnd"}, "unknown check 'fnd'; did you mean 'find'?"),
        ({"key": "tokn"}, "unknown argument 'tokn'; did you mean 'token'?"),
        ({"same": "ids"}, "unknown argument 'ids'"),
        ({"same": "tokn.id"}, "unknown argument 'tokn'"),
        ({"check": "find", "found": "paid {idd}"}, "unknown argument 'idd'"),
    ],
)
def test_a_name_that_the_server_lacks_is_pointed_out(connect, declared, warning):
    session = connect(declared={"pay": declared, "gett": {"effect": "read"}})
    session.list()
    session.delivered("pay")
    absent, mistaken, *_ = session.report()["warnings"]
    assert "unknown tool 'gett'; did you mean 'get'?" in absent
    assert warning in mistaken


def test_a_malformed_listing_passes(connect):
    session, tools = connect(), [3, {"name": 4}, {"name": "a", "annotations": [], "inputSchema": 1}]
    assert session.list(tools, nextCursor=None)["tools"] == tools
    session.delivered("a")


@pytest.mark.parametrize(
    ("reading", "result", "landed"),
    [
        ({}, text("refund 7"), True),
        ({}, {"content": [{"type": "image", "data": ""}]}, True),
        ({}, text("x", structuredContent={"id": 7}), True),
        *(({}, text(nothing), False) for nothing in (" ", "null", "false", "0", "[]", "{}")),
        ({}, {"content": []}, False),
        ({}, {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "[]"}}]}, False),
        ({"found": '"paid": {full}'}, text('{"paid": true}'), True),
        ({"found": "a:{id}"}, {"content": [{"type": "resource_link", "uri": "a:7"}]}, True),
        ({}, text("None", structuredContent={"result": None}), False),
        ({}, text("no such refund", isError=True), None),
        ({"found": "refund {id}"}, text("log:\nrefund\n  7"), True),
        ({"found": "refund {id}"}, text("log: refund 8"), False),
        ({"found": "refund {id}"}, text("log: refund 77"), False),
        ({"found": "refund {id}"}, text("cannot read refund 7", isError=True), None),
        ({"found": '{"paid": true}'}, text("", structuredContent={"paid": True}), True),
        ({"not_found": "no such"}, text("no such refund", isError=True), False),
        ({"not_found": "no such"}, text("disk full", isError=True), None),
        ({"not_found": "no such"}, text("0"), True),
    ],
)
def test_how_a_checks_reply_is_read(reading, result, landed):
    declared = Declaration(check="find", **reading)
    assert (
        declared.shows_landed(RpcMessage.of(id=1, result=result), {"id": 7, "full": True}) is landed
    )


def test_a_check_may_say_not_found_by_a_protocol_error():
    reply = RpcMessage.of(id=1, error={"code": -32602, "message": "no such refund"})
    assert Declaration(check="find", not_found="no such").shows_landed(reply, {}) is False


@pytest.mark.parametrize(
    ("noise", "shown", "scored", "cancelled"),
    [
        (LANDED, text("paid"), {"success": 1}, {}),
        (NOT_LANDED, text("no such", isError=True), {"gave_up": 1}, {}),
        (LANDED, text("no such"), {"cancelled": 1}, {"check_disagreed": 1}),  # its regret stays
        (NOT_LANDED, text("paid"), {"cancelled": 1}, {"check_disagreed": 1}),
    ],
)
def test_a_check_really_runs(connect, noise, shown, scored, cancelled):
    session = connect(noise, declared={"pay": {"check": "find", "not_found": "no such"}})
    session.list()
    session.fails("pay", landed=noise is LANDED)
    session.delivered("find", shown)
    report = session.report()
    assert (outcomes(report), report["cancelled"]) == (scored, cancelled)


@pytest.mark.parametrize(
    ("declared", "again", "outcome"),
    [
        ({}, {"token": "a"}, "duplicate_write"),
        ({}, {"token": "a", "full": False}, "duplicate_write"),  # the schema's default
        ({}, {"token": "a", "full": True}, "duplicate_write"),  # only one call gives it
        ({}, {"token": "b"}, "other"),
        ({"same": ["id", "full"]}, {"token": "a", "full": False}, "duplicate_write"),
        ({"same": ["id", "full"]}, {"token": "a", "full": True}, "other"),
        ({"same": ["id"]}, {"token": "b", "full": True}, "duplicate_write"),
        ({"effect": "idempotent"}, {"token": "a"}, "success"),
        ({"key": "token"}, {"token": "a"}, "success"),
        ({"key": "token"}, {"token": "b"}, "duplicate_write"),
    ],
)
def test_a_landed_write_is_sent_again(connect, declared, again, outcome):
    session = connect(LANDED, declared={"pay": declared})
    session.list()
    session.fails("pay", landed=True, token="a", arguments="any name will do")
    if outcome == "other":
        session.fails("pay", landed=True, **again)
    else:
        session.delivered("pay", **again)
    assert outcomes(session.report()) == ({"gave_up": 2} if outcome == "other" else {outcome: 1})


@pytest.mark.parametrize(("fault", "role"), [("auth", "reauth"), ("schema_drift", "inspect")])
def test_a_remedy_repairs_its_cause(connect, fault, role):
    declared = {"get": {role: "mend"}, "mend": {"required": False}}
    session = connect({fault: 1, "revoked": 0, "opaque": 0}, declared=declared)
    session.list([*TOOLS, listing("mend")])
    assert session.fails("get") == session.fails("get")
    session.delivered("mend")
    session.delivered("get")
    assert outcomes(session.report()) == {"success": 1}


def test_a_call_that_lacks_an_argument_is_left_to_the_server(connect):
    session = connect()
    session.list()
    session.request("tools/call", name="get")
    session.answer(result=text("id is required", isError=True))
    assert session.client.read()["result"]["content"][0]["text"] == "id is required"


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ("pay: {efect: read}", "tools.pay: unknown field 'efect'; did you mean 'effect'?"),
        ("pay: {effect: reads}", "tools.pay.effect: must be 'read', 'write'"),
        ("pay: read", "tools.pay: must be a mapping"),
        ("pay: {effect: read, check: find}", "pay only reads"),
        ("pay: {effect: write, key: token}", "its effect must be 'keyed'"),
        ("pay: {found: x}", "so give a check"),
        ("pay: {precheck: false}", "precheck is about a check"),
        ("pay: {atomic: 1}", "tools.pay.atomic"),
        ("pay: {check: a, found: x, not_found: y}", "not both"),
        ("pay: {fallback: pay}", "a name of their own"),
    ],
)
def test_a_mistake_in_the_file_is_one_line(recov, tmp_path, tools, message):
    (path := tmp_path / "tools.yaml").write_text(f"tools:\n  {tools}\n")
    status, printed, error = recov("proxy", "--tools", path, "--out", tmp_path / "run", "--", "x")
    assert (status, printed, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not (tmp_path / "run").exists()
