"""Writes that fail over HTTP, through real clients. The server's ledger is the judge."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests
from payment_server import (
    BACKUP,
    FIND,
    PATIENCE,
    PAY,
    POLL,
    STATUS_ERRORS,
    Reply,
    Till,
    each_client,
    held_back,
    in_doubt,
    landed,
    receipt,
    refusing_port,
    run,
    serving_payments,
    sync_and_async,
    with_aiohttp,
    with_async_httpx,
    with_requests,
    with_urllib,
)
from urllib3 import Retry

from recov_env import faults, live

with_and_without_check = pytest.mark.parametrize("check", [False, True], ids=["blind", "checked"])


@pytest.fixture
def server():
    with serving_payments() as server:
        yield server


@pytest.fixture
def nowhere():
    with refusing_port() as port:
        yield f"http://127.0.0.1:{port}"


def assert_landed_once(server, pay, check):
    """With a check the caller gets its receipt. With none it is told, and its resend is stopped."""
    if check:
        assert run(pay("A")) == receipt("A")
    else:
        assert in_doubt(pay, "A").id == held_back(pay, "A").id
    assert (server.orders, server.requests[PAY]) == (["A"], 1)


# A write that landed, and a reply that does not say so.


@each_client
@with_and_without_check
def test_a_commit_after_the_clients_timeout_is_made_once(server, client, check):
    server.script(landed("hang", after=1))
    assert_landed_once(server, Till(server, client).guard(check=check), check)


@pytest.mark.parametrize("after", [1, 20, 59, 300, 899])
def test_a_commit_at_any_time_before_it_must_have_settled_is_made_once(server, after):
    server.script(landed(504, after=after))
    pay = Till(server).guard(check=True)
    try:
        result = pay("A")
    except faults.WriteInDoubtError:
        assert after > 20  # a later one may be left to the resend
        server.sleep(after)
        result = pay("A")
    assert (result, server.requests[PAY]) == (receipt("A"), 1)


@each_client
@with_and_without_check
@pytest.mark.parametrize("status", [503, 500, 502, 504, 408, "drop", "cut"])
def test_a_failure_for_a_request_that_went_on_is_not_sent_again(server, client, check, status):
    server.script(landed(status, after=2, headers={"Retry-After": 1}))
    pay = Till(server, client).guard(check=check, atomic=True, fallback=True)
    assert_landed_once(server, pay, check)


@each_client
def test_a_499_keeps_the_write_in_doubt(server, client):
    server.script(landed(499))
    pay = Till(server, client).guard(atomic=True)
    with pytest.raises((faults.WriteInDoubtError, *STATUS_ERRORS)):
        run(pay("A"))
    held_back(pay, "A")
    assert server.orders == ["A"]


@each_client
@with_and_without_check
@pytest.mark.parametrize("atomic", [False, True], ids=["plain", "atomic"])
@pytest.mark.parametrize("status", [429, 401, 503, "refused"])
def test_a_failure_after_a_redirect_is_no_refusal(server, nowhere, client, check, atomic, status):
    where = nowhere if status == "refused" else server.url
    server.script(*[landed(303, headers={"Location": f"{where}/status"})] * 5)
    server.script(*[status] * 5, on=POLL)
    till = Till(server, client)
    assert_landed_once(server, till.guard(check=check, atomic=atomic, reauth=till.log_in), check)


@each_client
@with_and_without_check
@pytest.mark.parametrize("status", [429, 401, 503, "refused"])
def test_a_failed_poll_is_no_refusal(server, nowhere, client, check, status):
    server.script(*[landed(202)] * 5)
    server.script(*[status] * 5, on=POLL)
    till, poll = Till(server, client), f"{nowhere if status == 'refused' else server.url}/status"

    def pay_and_poll(order):
        till.pay(order)
        return client("GET", poll)

    async def pay_and_await(order):
        await till.pay(order)
        return await client("GET", poll)

    function = pay_and_await if till.is_async else pay_and_poll
    assert_landed_once(server, till.guard("write", function, check=check), check)


@with_and_without_check
def test_a_refused_poll_by_post_is_not_followed_by_another_write(server, check):
    server.script(429, on="POST /status")
    till = Till(server)

    def pay(order):
        till.pay(order)
        return till.request("POST /status", {})

    guarded = till.guard("write", pay, check=check)
    if check:
        assert guarded("A") == receipt("A")
    else:
        with pytest.raises(requests.HTTPError, match="429"):
            guarded("A")
    assert server.orders == ["A"]


@with_and_without_check
def test_a_refusal_of_the_clients_own_retry_is_no_refusal(server, check):
    server.script(landed(503), 429)

    def pay(order):
        retry = Retry(1, allowed_methods=None, status_forcelist=[503], raise_on_status=False)
        with requests.Session() as session:
            session.trust_env = False
            session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
            body = {"order": order, "amount": 5}
            session.post(f"{server.url}/payments", json=body, timeout=PATIENCE).raise_for_status()

    guarded = Till(server).guard("write", pay, check=check)
    if check:
        assert guarded("A") == receipt("A")
    else:
        assert in_doubt(guarded, "A").id == held_back(guarded, "A").id
    assert (server.orders, server.requests[PAY]) == (["A"], 2)


# Errors whose words mislead.


@with_and_without_check
@pytest.mark.parametrize("atomic", [False, True], ids=["plain", "atomic"])
@pytest.mark.parametrize("words", ["service unavailable", "rate limit exceeded", "HTTP 429"])
@pytest.mark.parametrize("is_hidden", [False, True], ids=["in context", "from None"])
def test_a_timeout_in_other_words_is_still_a_timeout(server, check, atomic, words, is_hidden):
    server.script(landed("hang"))
    till = Till(server, with_urllib)

    def pay(order):
        try:
            return till.pay(order)
        except TimeoutError:
            if is_hidden:
                raise RuntimeError(words) from None
            raise RuntimeError(words)  # noqa: B904

    assert_landed_once(server, till.guard("write", pay, check=check, atomic=atomic), check)


@pytest.mark.parametrize("atomic", [False, True], ids=["plain", "atomic"])
@pytest.mark.parametrize("quote", [str, repr, str.upper, lambda note: note[:30]])
@pytest.mark.parametrize(
    "note",
    ["rate limit", "Re: 429 Too Many Requests\non our API since Monday", "connection refused"],
)
def test_an_error_that_quotes_an_argument_is_no_refusal(server, atomic, quote, note):
    till = Till(server)

    def pay(order, note):
        till.pay(order, note=note)
        raise RuntimeError(f"could not index {quote(note)}")

    guarded = till.guard("write", pay, atomic=atomic)
    with pytest.raises((RuntimeError, faults.WriteInDoubtError)):
        guarded("A", note)
    held_back(guarded, "A", note)
    assert server.orders == ["A"]


@pytest.mark.parametrize("client", [with_async_httpx, with_aiohttp])
@pytest.mark.parametrize("atomic", [False, True], ids=["plain", "atomic"])
def test_a_task_group_in_which_one_write_is_refused_is_not_run_again(server, client, atomic):
    server.script(*[429] * 5, on=BACKUP)
    till = Till(server, client)

    async def pay_both(first, second):
        async def after(task):
            await task
            await till.pay_by_backup(second)

        async with asyncio.TaskGroup() as group:
            group.create_task(after(group.create_task(till.pay(first))))

    guarded = till.guard("write", pay_both, atomic=atomic)
    error = in_doubt(guarded, "A", "B")
    held_back(guarded, "A", "B")
    assert isinstance(error.__cause__, ExceptionGroup)
    assert (server.orders, server.requests[BACKUP]) == (["A"], 1)


THROTTLED = {"message": "Throttled", "extensions": {"code": "THROTTLED"}}
PARTIAL = {"data": {"pay": {"id": 1, "payer": None}}, "errors": [THROTTLED]}


class QueryError(Exception):
    """As the gql package has it."""

    def __init__(self, reply):
        super().__init__(str(reply["errors"][0]))
        self.errors, self.data = reply["errors"], reply.get("data")


@pytest.mark.parametrize("atomic", [False, True], ids=["plain", "atomic"])
@pytest.mark.parametrize("kind", [QueryError, RuntimeError])
@with_and_without_check
def test_graphql_data_beside_a_throttling_error_is_no_refusal(server, atomic, kind, check):
    server.script(landed(200, body=PARTIAL))
    till = Till(server)

    def pay(order):
        if "errors" in (reply := till.pay(order)):
            raise kind(reply)
        return reply

    assert_landed_once(server, till.guard("write", pay, atomic=atomic, check=check), check)


def test_graphql_data_that_is_returned_with_its_errors_is_the_result(server):
    server.script(landed(200, body=PARTIAL))
    assert (Till(server).guard(atomic=True)("A"), server.orders) == (PARTIAL, ["A"])


def test_graphql_throttling_with_no_data_is_waited_out_by_an_atomic_tool(server):
    server.script(Reply(body={"errors": [THROTTLED]}))
    assert (Till(server).guard(atomic=True)("A"), server.orders) == (receipt("A"), ["A"])


# Errors that are returned.


@with_and_without_check
@pytest.mark.parametrize(
    "reply",
    ["Error: timed out", {"error": "timed out"}, {"ok": False, "error": "timeout"}],
    ids=str,
)
def test_an_error_that_is_returned_keeps_the_write_in_doubt(server, check, reply):
    server.script(landed("drop"))
    till = Till(server)

    def pay(order):
        try:
            return till.pay(order)
        except requests.RequestException:
            return reply

    guarded = till.guard("write", pay, check=check)
    assert guarded("A") == (receipt("A") if check else reply)
    if not check:
        held_back(guarded, "A")
    assert server.orders == ["A"]


def returning_its_response(server, library):
    def pay(order):
        url, body = f"{server.url}/payments", {"order": order, "amount": 5}
        if library is httpx:
            return httpx.post(url, json=body, trust_env=False, verify=False, timeout=PATIENCE)
        with requests.Session() as session:
            session.trust_env = False
            return session.post(url, json=body, timeout=PATIENCE)

    return pay


@pytest.mark.parametrize("library", [requests, httpx])
def test_a_response_that_is_returned_is_read_as_one_that_is_raised(server, library):
    server.script(429, landed(503))
    pay = Till(server).guard("write", returning_its_response(server, library), atomic=True)
    assert pay("A").status_code == 503
    held_back(pay, "A")
    assert (pay("B").status_code, server.orders) == (200, ["A", "B"])


@pytest.mark.parametrize("note", ["Error: timed out", "rate limit exceeded", "HTTP 429"])
def test_a_result_that_only_quotes_an_error_is_a_success(server, note):
    pay = Till(server).guard(atomic=True)
    assert [pay("A", note=note)["receipt"] for _ in range(2)] == [1, 2]
    assert server.requests[PAY] == 2


# Refusals.


@each_client
@pytest.mark.parametrize("declared", [{"atomic": True}, {"check": True}], ids=str)
def test_a_refusal_is_waited_out_if_it_is_declared_or_checked(server, client, declared):
    server.script(Reply(429, headers={"Retry-After": 7}))
    assert run(Till(server, client).guard(**declared)("A")) == receipt("A")
    assert (server.orders, int(server.now)) == (["A"], 7)


@each_client
def test_any_other_refusal_goes_to_the_caller_and_leaves_no_doubt(server, client):
    server.script(429)
    pay = Till(server, client).guard()
    with pytest.raises(STATUS_ERRORS) as raised:
        run(pay("A"))
    assert "atomic=True" in raised.value.__notes__[0]
    assert (server.orders, run(pay("A"))) == ([], receipt("A"))


@each_client
@pytest.mark.parametrize("declared", [{"atomic": True}, {}], ids=str)
def test_a_refused_connection_leaves_no_doubt(server, nowhere, client, declared):
    till = Till(server, client)
    pay, till.url = till.guard(**declared), nowhere
    with pytest.raises((OSError, httpx.ConnectError)):
        run(pay("A"))
    till.url = server.url
    assert (run(pay("A")), bool(server.sleeps)) == (receipt("A"), bool(declared))


@each_client
def test_a_write_that_was_lost_is_sent_again_only_once_it_must_have_settled(server, client):
    server.script(503)
    assert run(Till(server, client).guard(check=True, settles_within=10)("A")) == receipt("A")
    assert (server.orders, server.requests[PAY]) == (["A"], 2)
    assert server.now >= 10


@pytest.mark.parametrize("fate", [500, 502, 503, 504, "drop", "cut", "hang"])
@sync_and_async
def test_refusals_before_a_failure_do_not_clear_it(server, client, fate):
    server.script(Reply(429, headers={"Retry-After": 7}), landed(fate))
    pay = Till(server, client).guard(atomic=True)
    assert in_doubt(pay, "A").id == held_back(pay, "A").id
    assert (server.orders, [int(each) for each in server.sleeps]) == (["A"], [7])


@each_client
@pytest.mark.parametrize("declared", [{}, {"atomic": True}, {"check": True}], ids=str)
@pytest.mark.parametrize("status", [402, 409, 412, 422])
def test_a_declined_write_is_passed_on_and_never_to_the_fallback(server, client, declared, status):
    server.script(*[status] * 5)
    pay = Till(server, client).guard(fallback=True, **declared)
    for _ in range(2):  # so it has left no doubt
        with pytest.raises(STATUS_ERRORS, match=str(status)):
            run(pay("A"))
    assert (server.orders, server.requests[PAY], server.requests[BACKUP]) == ([], 2, 0)


@pytest.mark.parametrize("effect", ["keyed", "idempotent"])
@pytest.mark.parametrize("status", [402, 412])
def test_a_declined_write_that_is_safe_to_repeat_is_passed_on_too(server, effect, status):
    server.script(status)
    with pytest.raises(requests.HTTPError, match=str(status)):
        Till(server).guard(effect, fallback=True)("A", idempotency_key="k")
    assert server.requests == {PAY: 1}


@sync_and_async
def test_the_fallback_takes_a_refused_write_and_its_own_doubt_holds_the_tool_back(server, client):
    server.script(*[Reply(429, headers={"Retry-After": 3600})] * 2)
    server.script(landed(200), landed(504), on=BACKUP)
    pay = Till(server, client).guard(atomic=True, fallback=True)
    assert run(pay("A")) == receipt("A")
    assert in_doubt(pay, "B").id == held_back(pay, "B").id
    assert server.orders == ["A", "B"]


# Keys.


@each_client
@pytest.mark.parametrize("status", ["hang", 503])
def test_a_keyed_retry_waits_for_a_key_that_is_in_use(server, client, status):
    server.script(landed(status, after=20))
    pay = Till(server, client).guard("keyed")
    assert (run(pay("A", idempotency_key="k")), server.orders) == (receipt("A"), ["A"])
    assert server.requests[PAY] > 2


@sync_and_async
def test_a_key_that_stays_in_use_is_a_doubt_that_the_same_call_settles(server, client):
    server.script(landed(504, after=300))
    pay = Till(server, client).guard("keyed", fallback=True)
    in_doubt(pay, "A", idempotency_key="k")
    server.sleep(300)
    assert (run(pay("A", idempotency_key="k")), server.orders) == (receipt("A"), ["A"])


@sync_and_async
@with_and_without_check
def test_a_charge_under_another_key_never_gets_the_first_ones_receipt(server, client, check):
    server.script(landed(504, after=300))
    pay = Till(server, client).guard("keyed", check=check)
    first = in_doubt(pay, "A", idempotency_key="order-1")
    server.sleep(300)
    second = held_back(pay, "A", idempotency_key="order-2")
    assert (second.id, "same=" in str(second), server.orders) == (first.id, True, ["A"])
    assert run(pay("A", idempotency_key="order-1")) == receipt("A")
    assert run(pay("A", idempotency_key="order-2")) == receipt("A", 2)


def test_a_keyed_tool_that_is_given_no_key_is_a_plain_write(server):
    server.script(landed(503))
    assert_landed_once(server, Till(server).guard("keyed"), check=False)


@pytest.mark.parametrize("status", [402, 401, 429])
def test_a_refused_keyed_retry_leaves_the_first_send_in_doubt(server, status):
    server.script(landed(504), *[status] * 50)
    pay = Till(server).guard("keyed", fallback=True, atomic=True)
    with pytest.raises((faults.WriteInDoubtError, requests.HTTPError)):
        pay("A", idempotency_key="k")
    held_back(pay, "A", idempotency_key="other")
    assert (server.orders, server.requests[BACKUP]) == (["A"], 0)


def test_a_keyed_write_obeys_stripe_should_retry(server):
    pay = Till(server).guard("keyed")
    server.script(Reply(400, headers={"Stripe-Should-Retry": "true"}))
    assert pay("A", idempotency_key="a") == receipt("A")
    server.script(Reply(500, headers={"Stripe-Should-Retry": "false"}))
    in_doubt(pay, "B", idempotency_key="b")
    assert (server.orders, server.requests[PAY]) == (["A"], 3)


# Many calls whose token has expired.

CALLERS = 200
each_way_to_retry = pytest.mark.parametrize(
    ("effect", "declared"),
    [("idempotent", {}), ("keyed", {}), ("write", {"atomic": True}), ("write", {"check": True})],
    ids=str,
)


def assert_each_paid_after_one_refresh(server, results):
    orders = [str(number) for number in range(CALLERS)]
    assert [each["order"] for each in results] == orders
    assert (server.refreshes, sorted(server.orders, key=int)) == (1, orders)


@pytest.mark.slow
@each_way_to_retry
def test_threads_that_get_401_together_share_one_refresh(server, effect, declared):
    server.token, together = "fresh", threading.Barrier(CALLERS)

    class Crowded(Till):
        def request(self, *args, **kwargs):
            try:
                return super().request(*args, **kwargs)
            finally:
                if not server.refreshes:
                    together.wait(PATIENCE)

    till = Crowded(server, with_urllib)
    pay = live.guard(till.tool(effect, reauth=till.log_in, **declared))
    with ThreadPoolExecutor(CALLERS) as pool:
        results = list(pool.map(lambda n: pay(str(n), idempotency_key=f"k{n}"), range(CALLERS)))
    assert_each_paid_after_one_refresh(server, results)


@pytest.mark.slow
@each_way_to_retry
def test_tasks_that_get_401_together_share_one_refresh(server, effect, declared):
    server.token, till = "fresh", Till(server, with_aiohttp)

    async def log_in():
        till.token = await with_aiohttp("POST", f"{server.url}/token", {})

    pay = live.guard(till.tool(effect, reauth=log_in, **declared))

    async def everyone():
        return await asyncio.gather(*(pay(str(n), idempotency_key=f"k{n}") for n in range(CALLERS)))

    assert_each_paid_after_one_refresh(server, asyncio.run(everyone()))


def test_a_401_that_is_not_retried_still_mends_the_next_call(server):
    server.token, till = "fresh", Till(server, with_requests)
    pay = till.guard(reauth=till.log_in)
    with pytest.raises(requests.HTTPError, match="401"):
        pay("A")
    assert (pay("A"), server.refreshes, server.requests[FIND]) == (receipt("A"), 1, 0)
