import pytest
from support import FAULTS, shared

T = 1_790_000_000


def rates(found):
    return {name: round(found["noise"][name], 9) for name in FAULTS if found["noise"][name]}


def nested(time, status):
    call = {"tool": {"name": "pay"}, "args": {"status": 404, "date": "x"}}
    return {"user": {"name": "u"}, "meta": {"ts": time}, **call, "response": {"status": status}}


HALF_DOWN = {
    "nested": [nested(T, 200), nested(T + 999, 503)],
    "under a key": [{"count": 2, "page": {"hits": [nested(T, 200), nested(T + 999, 503)]}}],
    "a status object": [
        {"time": T + 999 * n, "name": "pay", "status": {"code": code}}
        for n, code in enumerate((200, 503))
    ],
    "an error object": [
        {"time": T, "tool": "pay", "error": None, "message": "Password reset"},
        {"time": T + 999, "tool": "pay", "error": {"message": "Service Unavailable"}},
    ],
    "a result with a status of its own": [
        {"time": T, "tool": "pay", "error": None, "result": {"status": "failed"}},
        {"time": T + 999, "tool": "pay", "error": "HTTP 503"},
    ],
    "rows that hold messages": [
        {"time": T + 999 * n, "tool": "pay", "status": code, "role": "tool", "content": ""}
        for n, code in enumerate((200, 503))
    ],
    "a flag of success": f"time,tool,ok,message\n{T},pay,TRUE,timeout set\n{T + 999},pay,no,503",
    "a date and a time": "day,time,tool,status\n2026-01-01,23:59,pay,200\n2026-01-02,23:59,pay,503",
}


@pytest.mark.parametrize("form", HALF_DOWN)
def test_one_call_in_two_meets_an_outage(fitted, saved, form):
    found = fitted(saved(HALF_DOWN[form], "log.txt"))
    assert (found["first_calls"], list(found["tools"])) == (2, ["pay"])
    assert rates(found) == {"outage": 0.5}


def test_a_nested_field_can_be_named(fitted, saved):
    found = fitted(saved([nested(T, 200)]), "--column", "status=args.status")
    assert rates(found) == {"gone": 1}


def test_a_path_names_the_tool(fitted, saved):
    log = saved(f"time,method,path,status\n{T},GET,/a?n=1,200\n{T},POST,/a,200", "log.csv")
    assert list(fitted(log)["tools"]) == ["GET /a", "POST /a"]


def test_a_200_fails_by_its_error_but_not_by_its_message(fitted, saved):
    for column, expected in (("error", {"glitch": 1}), ("message", {})):
        log = saved(f"time,tool,status,{column}\n{T},a,200,connection reset", "log.csv")
        assert rates(fitted(log)) == expected


@pytest.mark.parametrize(
    ("name", "calls", "expected"),
    [
        ("message_on_success.csv", 3, {}),
        ("error_flag.jsonl", 3, {"glitch": 1}),  # where opaque failures go, with nothing to guide
        ("status_and_text.csv", 10, {"rate_limit": 0.2, "auth": 0.2, "gone": 0.1, "glitch": 0.2}),
        ("spans.jsonl", 4, {"timeout": 0.25}),
        ("path.csv", 2, {"outage": 0.5}),
        ("date_and_time.csv", 2, {"outage": 0.5}),
    ],
)
def test_the_public_cases(fitted, name, calls, expected):
    found = fitted(shared(f"cases/logs/{name}"))
    assert (found["first_calls"], rates(found)) == (calls, expected)
