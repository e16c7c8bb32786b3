"""Writes that fail in mail, gRPC, databases and subprocesses, judged by what really arrived."""

import asyncio
import smtplib
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
import psycopg
import pytest
from aiosmtpd.smtp import SMTP
from payment_server import PATIENCE, held_back, in_doubt, run, until

from recov_env import faults, live

plain_and_atomic = pytest.mark.parametrize("atomic", [False, True], ids=["plain", "atomic"])
with_and_without_check = pytest.mark.parametrize("check", [False, True], ids=["blind", "checked"])


@pytest.fixture
def guard(journal):
    """Guards a write on the test's own journal, and skips its waits."""

    def guarded(function, sleep=lambda _: None, **declared):
        return live.guard(live.Tool(function, "write", **declared), sleep=sleep, journal=journal)

    return guarded


def assert_left_in_doubt(guarded, *arguments, error=faults.WriteInDoubtError):
    """An error that is no fault reaches the caller as it is, but its resend is stopped too."""
    with pytest.raises((error, faults.WriteInDoubtError)) as raised:
        run(guarded(*arguments))
    said = " ".join([str(raised.value), *getattr(raised.value, "__notes__", ())])
    assert held_back(guarded, *arguments).id in said


# Mail.


class Mailbox:
    """An aiosmtpd handler. Each command gives the replies of its script, and then works."""

    def __init__(self):
        self.port, self.mails = None, []
        self.scripts = {"MAIL": [], "RCPT": [], "DATA": [], "QUIT": []}

    def _next(self, command):
        return self.scripts[command].pop(0) if self.scripts[command] else None

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        if not (refusal := self._next("MAIL")):
            envelope.mail_from = address
        return refusal or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if not (refusal := self._next("RCPT")):
            envelope.rcpt_tos.append(address)
        return refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if (step := self._next("DATA")) in (None, "drop"):
            self.mails.append(envelope.rcpt_tos)
        if step == "drop":
            server.transport.abort()
        return step or "250 OK"

    async def handle_QUIT(self, server, session, envelope):  # noqa: N802
        return self._next("QUIT") or "221 Bye"

    def send(self, to):
        with smtplib.SMTP("127.0.0.1", self.port, "localhost", PATIENCE) as client:
            return client.sendmail("shop@example.com", to, "Subject: Your order\n\nIt has left.")

    def find(self, to):
        return "delivered" if to in self.mails else None


@pytest.fixture
def mailbox():
    mailbox, loop = Mailbox(), asyncio.new_event_loop()
    server = loop.run_until_complete(
        loop.create_server(lambda: SMTP(mailbox, hostname="localhost", loop=loop), "127.0.0.1", 0)
    )
    mailbox.port = server.sockets[0].getsockname()[1]
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    yield mailbox

    async def stop():
        server.close()
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )

    asyncio.run_coroutine_threadsafe(stop(), loop).result(PATIENCE)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


ANN, BO = "ann@example.com", "bo@example.com"
BUSY = "421 4.3.2 Service not available, too many connections, try again later"


@plain_and_atomic
@with_and_without_check
@pytest.mark.parametrize(("command", "reply"), [("QUIT", BUSY), ("DATA", "drop")])
def test_mail_that_was_accepted_is_not_sent_again(mailbox, guard, atomic, check, command, reply):
    mailbox.scripts[command] = [reply] * 5
    send = guard(mailbox.send, atomic=atomic, check=mailbox.find if check else None)
    if check:
        assert send([ANN, BO]) == "delivered"
    else:
        assert in_doubt(send, [ANN, BO]).id == held_back(send, [BO, ANN]).id
    assert mailbox.mails == [[ANN, BO]]


@pytest.mark.parametrize("declares", ["atomic", "check"])
@pytest.mark.parametrize("command", ["MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize("reply", [BUSY, "451 4.7.1 Greylisted"], ids=["421", "451"])
def test_mail_that_is_put_off_is_sent_later(mailbox, guard, declares, command, reply):
    mailbox.scripts[command] = [reply] * 2
    send = guard(mailbox.send, **{declares: declares == "atomic" or mailbox.find})
    assert (send([ANN]), mailbox.mails) == ({}, [[ANN]])


@plain_and_atomic
@pytest.mark.parametrize("reply", ["552 5.2.2 Mailbox full, try again later", "554 5.7.1 Spam"])
def test_mail_that_is_rejected_for_good_is_passed_on(mailbox, guard, atomic, reply):
    mailbox.scripts["DATA"] = [reply]
    send = guard(mailbox.send, atomic=atomic)
    with pytest.raises(smtplib.SMTPDataError):
        send([ANN])
    assert (list(mailbox.mails), send([ANN]), mailbox.mails) == ([], {}, [[ANN]])


def test_mail_that_reached_some_of_its_recipients_is_not_sent_again(mailbox, guard):
    mailbox.scripts["RCPT"] = ["451 4.7.1 Rate limit exceeded"]
    assert list(guard(mailbox.send, atomic=True)([ANN, BO])) == [ANN]
    assert mailbox.mails == [[BO]]


# gRPC.


class Bank:
    """A step of its script is a status, and whether the write lands before it."""

    def __init__(self):
        self.address, self.script, self.ledger = None, [], []

    def handle(self, request, context):
        code, lands = self.script.pop(0) if self.script else (None, True)
        has_ended = threading.Event()
        context.add_callback(has_ended.set)
        if lands:
            self.ledger.append(request.decode())
        if code == "hang":
            has_ended.wait(PATIENCE)
        elif code:
            context.abort(grpc.StatusCode[code], "no")
        return b"paid"

    def pay(self, order):
        with grpc.insecure_channel(self.address, NO_PROXY) as channel:
            return channel.unary_unary("/Bank/Pay")(order.encode(), timeout=PATIENCE)

    async def pay_async(self, order):
        async with grpc.aio.insecure_channel(self.address, NO_PROXY) as channel:
            return await channel.unary_unary("/Bank/Pay")(order.encode(), timeout=PATIENCE)

    def find(self, order):
        return b"found" if order in self.ledger else None


NO_PROXY = [("grpc.enable_http_proxy", 0)]
each_stub = pytest.mark.parametrize("stub", ["pay", "pay_async"])


@pytest.fixture
def bank():
    bank = Bank()
    methods = {"Pay": grpc.unary_unary_rpc_method_handler(bank.handle)}
    with ThreadPoolExecutor(2) as pool:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler("Bank", methods)])
        bank.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield bank
        server.stop(None).wait()


@each_stub
@plain_and_atomic
@pytest.mark.parametrize(
    "code", ["CANCELLED", "UNKNOWN", "INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED", "DATA_LOSS"]
)
def test_a_grpc_status_that_proves_nothing_leaves_a_doubt(bank, guard, stub, atomic, code):
    bank.script = [(code, True)]
    assert_left_in_doubt(guard(getattr(bank, stub), atomic=atomic), "A", error=grpc.RpcError)
    assert bank.ledger == ["A"]


@each_stub
@pytest.mark.parametrize("code", ["CANCELLED", "UNAVAILABLE"])
def test_a_check_finds_a_grpc_write_for_the_call_or_its_resend(bank, guard, stub, code):
    bank.script, results = [(code, True)], []
    pay = guard(getattr(bank, stub), check=bank.find)
    with suppress(grpc.RpcError):
        results.append(run(pay("A")))
    assert (results or [run(pay("A"))], bank.ledger) == ([b"found"], ["A"])


def test_a_grpc_call_that_its_client_cancels_leaves_a_doubt(bank, guard):
    bank.script = [("hang", True)]

    def pay(order):
        with grpc.insecure_channel(bank.address, NO_PROXY) as channel:
            call = channel.unary_unary("/Bank/Pay").future(order.encode())
            until(lambda: bank.ledger)
            call.cancel()
            return call.result()

    assert_left_in_doubt(guard(pay, atomic=True), "A", error=grpc.FutureCancelledError)
    assert bank.ledger == ["A"]


def test_a_grpc_reply_that_is_too_large_for_its_client_is_no_refusal(bank, guard):
    """The client itself gives it the status of a rate limit."""

    def pay(order):
        options = [*NO_PROXY, ("grpc.max_receive_message_length", 2)]
        with grpc.insecure_channel(bank.address, options) as channel:
            return channel.unary_unary("/Bank/Pay")(order.encode(), timeout=PATIENCE)

    assert_left_in_doubt(guard(pay, atomic=True), "A", error=grpc.RpcError)
    assert bank.ledger == ["A"]


@each_stub
@pytest.mark.parametrize("code", ["RESOURCE_EXHAUSTED", "ABORTED"])
def test_a_grpc_refusal_is_retried_on_an_atomic_tool(bank, guard, stub, code):
    bank.script = [(code, False)]
    assert (run(guard(getattr(bank, stub), atomic=True)("A")), bank.ledger) == (b"paid", ["A"])


# Subprocesses.

APPEND = "import os, sys, time; open(sys.argv[1], 'a').write(sys.argv[2]); "


@pytest.mark.slow
@plain_and_atomic
@pytest.mark.parametrize(
    "ending",
    [
        "os.kill(os.getpid(), 9)",
        "print('rate limit exceeded', file=sys.stderr, flush=True); os.kill(os.getpid(), 15)",
        "sys.exit(137)",
        "sys.exit(1)",
    ],
    ids=["killed", "stopped in a rate limit", "killed behind a shell", "failed"],
)
def test_a_subprocess_that_dies_after_its_write_leaves_a_doubt(guard, tmp_path, atomic, ending):
    def append(line):
        command = [sys.executable, "-S", "-c", APPEND + ending, tmp_path / "ledger", line]
        subprocess.run(command, check=True, capture_output=True, text=True)

    assert_left_in_doubt(guard(append, atomic=atomic), "A", error=subprocess.CalledProcessError)
    assert (tmp_path / "ledger").read_text() == "A"


@pytest.mark.slow
def test_a_killed_subprocess_whose_result_is_returned_leaves_a_doubt(guard, tmp_path):
    def append(line):
        program = APPEND + "os.kill(os.getpid(), 9)"
        return subprocess.run([sys.executable, "-S", "-c", program, ledger, line], check=False)

    guarded, ledger = guard(append), tmp_path / "ledger"
    assert guarded("A").returncode == -9
    held_back(guarded, "A")
    assert ledger.read_text() == "A"


# SQLite.


class Database:
    def __init__(self, path):
        self.path = path
        self.run_sql("CREATE TABLE payments (name TEXT, note TEXT UNIQUE)")

    def connect(self):
        return closing(sqlite3.connect(self.path, timeout=0, isolation_level=None))

    def run_sql(self, statement):
        with self.connect() as connection:
            return connection.execute(statement).fetchall()

    @property
    def names(self):
        return [name for (name,) in self.run_sql("SELECT name FROM payments")]


def insert(name):
    return f"INSERT INTO payments (name) VALUES ('{name}')"


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "shop.sqlite")


def failing_once_after(function, error):
    errors = [error]

    def run_sql(statement):
        result = function(statement)
        if errors:
            raise errors.pop()
        return result

    return run_sql


class DriverError(Exception):
    pass


@plain_and_atomic
def test_an_unknown_error_reaches_the_caller_as_it_is_and_leaves_a_doubt(database, guard, atomic):
    error = DriverError("ORA-24761")
    run_sql = guard(failing_once_after(database.run_sql, error), atomic=atomic)
    with pytest.raises(DriverError) as raised:
        run_sql(insert("ann"))
    held_back(run_sql, insert("ann"))
    assert (raised.value, database.names) == (error, ["ann"])


def test_one_statement_in_doubt_holds_back_no_other_for_a_day(database, monkeypatch):
    run_sql = live.guard(live.Tool(failing_once_after(database.run_sql, TimeoutError()), "write"))
    in_doubt(run_sql, insert("ann"))
    names, start = [f"payee {number}" for number in range(48)], time.time()
    for number, name in enumerate(names):
        monkeypatch.setattr(time, "time", lambda number=number: start + 1800 * number)
        assert run_sql(insert(name)) == []
    held_back(run_sql, insert("ann"))
    assert database.names == ["ann", *names]


def test_same_tells_apart_the_statements_for_one_database(database, guard):
    flaky = failing_once_after(database.run_sql, TimeoutError())

    def run_sql(name, statement):
        return flaky(statement)

    guarded = guard(run_sql, same=["name", "statement"])
    in_doubt(guarded, "shop", insert("ann"))
    assert (guarded("shop", insert("bo")), database.names) == ([], ["ann", "bo"])


@pytest.mark.parametrize("is_new", [False, True], ids=["the same connection", "a new connection"])
def test_a_connection_among_the_arguments_does_not_hide_a_resend(database, guard, is_new):
    def run_sql(connection, statement):
        connection.execute(statement)
        raise TimeoutError

    guarded = guard(run_sql)
    with database.connect() as first, database.connect() as second:
        in_doubt(guarded, first, insert("ann"))
        in_doubt(guarded, second if is_new else first, insert("ann"))
    assert database.names == ["ann"]


def test_a_locked_database_is_waited_for_by_an_atomic_tool(database, guard):
    with database.connect() as rival:
        rival.execute("BEGIN IMMEDIATE")
        run_sql = guard(database.run_sql, sleep=lambda _: rival.rollback(), atomic=True)
        assert (run_sql(insert("ann")), rival.in_transaction) == ([], False)
    assert database.names == ["ann"]


def test_a_lock_that_is_met_after_the_write_is_no_refusal(database, guard):
    with database.connect() as rival:

        def pay(name):
            database.run_sql(insert(name))
            rival.execute("BEGIN EXCLUSIVE")
            return database.names

        guarded = guard(pay, sleep=lambda _: rival.rollback())
        assert_left_in_doubt(guarded, "ann", error=sqlite3.OperationalError)
    assert database.names == ["ann"]


@plain_and_atomic
def test_a_broken_constraint_is_passed_on_and_never_to_the_fallback(database, guard, atomic):
    statement, elsewhere = "INSERT INTO payments VALUES ('ann', 'once')", []
    run_sql = guard(database.run_sql, atomic=atomic, fallback=elsewhere.append)
    run_sql(statement)
    for _ in range(2):
        with pytest.raises(sqlite3.IntegrityError):
            run_sql(statement)
    assert (database.names, elsewhere) == (["ann"], [])


def test_a_mistake_in_a_statement_leaves_no_doubt_on_an_atomic_tool(database, guard):
    run_sql, statement = guard(database.run_sql, atomic=True), "INSERT INTO refunds VALUES (1)"
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        run_sql(statement)
    run_sql("CREATE TABLE refunds (amount)")
    run_sql(statement)
    assert database.run_sql("SELECT * FROM refunds") == [(1,)]


# PostgreSQL.


class Accounts:
    """A deposit meets a rival's update, in the middle of its transaction, `conflicts` times."""

    def __init__(self, url):
        self.url, self.conflicts = url, 0
        self.run_sql("CREATE TABLE accounts AS SELECT 0 AS balance, 0 AS visits")

    def run_sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    @property
    def balance(self):
        return self.run_sql("SELECT balance FROM accounts")

    def _meet_rival(self):
        if self.conflicts:
            self.conflicts -= 1
            self.run_sql("UPDATE accounts SET visits = visits + 1")

    def deposit(self, amount):
        with psycopg.connect(self.url) as connection:
            connection.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT 1")
            self._meet_rival()
            connection.execute("UPDATE accounts SET balance = balance + %s", [amount])
        return "done"

    async def deposit_async(self, amount):
        async with await psycopg.AsyncConnection.connect(self.url) as connection:
            await connection.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT 1")
            self._meet_rival()
            await connection.execute("UPDATE accounts SET balance = balance + %s", [amount])
        return "done"


@pytest.fixture
def accounts(postgres):
    return Accounts(postgres)


each_driver = pytest.mark.parametrize("method", ["deposit", "deposit_async"])


@pytest.mark.slow
@each_driver
def test_a_serialization_failure_is_retried_on_an_atomic_tool(accounts, guard, method):
    accounts.conflicts = 2
    assert run(guard(getattr(accounts, method), atomic=True)(5)) == "done"
    assert (accounts.balance, accounts.conflicts) == (5, 0)


@pytest.mark.slow
@each_driver
def test_on_any_other_tool_it_goes_to_the_caller_and_leaves_no_doubt(accounts, guard, method):
    accounts.conflicts, deposit = 1, guard(getattr(accounts, method))
    with pytest.raises(psycopg.errors.SerializationFailure):
        run(deposit(5))
    assert (accounts.balance, run(deposit(5)), accounts.balance) == (0, "done", 5)


@pytest.mark.slow
@plain_and_atomic
@pytest.mark.parametrize(
    "then",
    [
        "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)",
        "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)",
    ],
    ids=["connection ended", "statement cancelled"],
)
def test_a_session_that_breaks_after_its_commit_leaves_a_doubt(accounts, guard, atomic, then):
    statement = f"BEGIN; UPDATE accounts SET balance = balance + 5; COMMIT; {then}"
    assert_left_in_doubt(guard(accounts.run_sql, atomic=atomic), statement, error=psycopg.Error)
    assert accounts.balance == 5


@pytest.mark.slow
def test_a_read_that_fails_after_the_commit_is_no_refusal(accounts, guard):
    def deposit(amount):
        accounts.deposit(amount)
        return accounts.run_sql("SELECT missing FROM accounts")

    assert_left_in_doubt(guard(deposit), 5, error=psycopg.errors.UndefinedColumn)
    assert accounts.balance == 5
