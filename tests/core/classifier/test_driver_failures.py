"""Real failures of mail, database and gRPC clients, and of subprocesses."""

import functools
import smtplib
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from aiosmtpd.controller import Controller

from recov_env.core.classifier import Classifier
from recov_env.core.classifier.failures import FailureReader, Refusal
from recov_env.core.fault_kinds import Event

PLAIN, ATOMIC = FailureReader(Classifier()), FailureReader(Classifier(), atomic=True)
IN_DOUBT = Refusal.NONE, Refusal.NONE
SHOWN = Refusal.SHOWN, Refusal.DECLARED
ONLY_IF_ATOMIC = Refusal.NONE, Refusal.DECLARED


def read(function, *arguments):
    """The fault that it meets, and the refusal without and with `atomic`."""
    try:
        function(*arguments)
    except Exception as error:
        plain, atomic = PLAIN.of_error(error, {}), ATOMIC.of_error(error, {})
        return plain.fault and plain.fault.event, (plain.refusal, atomic.refusal)
    pytest.fail("it did not fail")


@pytest.fixture
def deaf_port():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield deaf.getsockname()[1]


class Mailbox:
    """Gives `reply` at one `stage`, and accepts all else."""

    stage = reply = None

    def __init__(self):
        for stage in ("MAIL", "RCPT", "DATA", "QUIT"):
            setattr(self, f"handle_{stage}", functools.partial(self._handle, stage))

    async def _handle(self, stage, _server, _session, envelope, _address=None, _options=None):
        envelope.mail_from, envelope.rcpt_tos = "a@shop.test", ["b@shop.test"]
        accepted = "221 Bye" if stage == "QUIT" else "250 OK"
        return self.reply if stage == self.stage else accepted


def mail(port):
    with smtplib.SMTP("127.0.0.1", port, "localhost", timeout=30) as client:
        client.sendmail("a@shop.test", ["b@shop.test"], "Hello")


@pytest.fixture(scope="module")
def mailbox():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = Controller(Mailbox(), "127.0.0.1", port, server_hostname="localhost")
    server.start()
    yield server
    server.stop()


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA", "QUIT"])
@pytest.mark.parametrize(
    ("reply", "event"),
    [
        ("421 Closing", Event.OUTAGE),
        ("451 4.3.0 Local error", Event.OUTAGE),
        ("450 4.7.1 Rate limit exceeded", Event.RATE_LIMIT),
        ("552 Quota exceeded", None),
        ("554 5.7.1 Service unavailable; client host blocked", None),
    ],
)
def test_smtp_refuses_a_mail_at_any_stage_but_quit(mailbox, stage, reply, event):
    mailbox.handler.stage, mailbox.handler.reply = stage, reply
    assert read(mail, mailbox.port) == (event, IN_DOUBT if stage == "QUIT" else SHOWN)


def test_smtp_refuses_a_connection(deaf_port):
    assert read(mail, deaf_port) == (Event.OUTAGE, SHOWN)
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        found = pool.submit(read, mail, server.getsockname()[1])
        with server.accept()[0] as connection:
            connection.sendall(b"421 Too busy\r\n")
        assert found.result() == (Event.OUTAGE, SHOWN)


def test_sqlite(tmp_path):
    first, second = (sqlite3.connect(tmp_path / "shop", timeout=0) for _ in range(2))
    with closing(first), closing(second):
        first.executescript("create table timeouts (id unique); insert into timeouts values (1)")
        assert read(first.execute, "insert into timeouts values (1)") == (None, SHOWN)
        # It does not say which statement failed, and a read after the commit can be locked out too.
        assert read(second.execute, "select * from rate_limit") == (None, ONLY_IF_ATOMIC)
        assert read(second.execute, "delete from timeouts") == (Event.GLITCH, ONLY_IF_ATOMIC)


@pytest.mark.slow
def test_postgresql(postgres, deaf_port):
    import psycopg

    with (
        psycopg.connect(postgres, autocommit=True) as first,
        psycopg.connect(postgres, autocommit=True) as second,
    ):
        first.execute("create table stock (id int unique, n int); insert into stock values (1, 9)")
        run = first.execute
        assert read(run, "insert into stock values (1, 0)") == (None, SHOWN)
        assert read(run, "insert into rate_limit values (1)") == (None, SHOWN)
        assert read(run, "select * from rate_limit") == (None, ONLY_IF_ATOMIC)

        run("begin isolation level repeatable read; select * from stock")
        second.execute("update stock set n = 8")
        assert read(run, "update stock set n = 7") == (Event.GLITCH, SHOWN)

        run("rollback; set lock_timeout = 10")
        second.execute("begin; update stock set n = 6")
        assert read(run, "update stock set n = 5") == (Event.GLITCH, SHOWN)

        run("set lock_timeout = 0; set statement_timeout = 200")
        assert read(run, "update stock set n = 5") == (Event.TIMEOUT, IN_DOUBT)
        second.execute("select pg_terminate_backend(%s, 30000)", [first.info.backend_pid])
        assert read(run, "update stock set n = 5")[1] == IN_DOUBT
    address = f"postgresql://127.0.0.1:{deaf_port}"
    assert read(psycopg.connect, address) == (Event.OUTAGE, ONLY_IF_ATOMIC)


@pytest.mark.slow
def test_grpc_hides_whether_the_call_was_the_write(deaf_port):
    import grpc

    def answer(request, context):
        if request == b"large":
            return bytes(1000)
        return context.abort(grpc.StatusCode[request.decode()], "no")

    def call(port, request):
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 100)]
        with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
            channel.unary_unary("/shop/pay")(request.encode(), timeout=30)

    expected = {
        "RESOURCE_EXHAUSTED": (Event.RATE_LIMIT, ONLY_IF_ATOMIC),
        "UNAUTHENTICATED": (Event.AUTH, ONLY_IF_ATOMIC),
        "ABORTED": (Event.GLITCH, ONLY_IF_ATOMIC),
        "ALREADY_EXISTS": (None, ONLY_IF_ATOMIC),
        "CANCELLED": (None, IN_DOUBT),
        "UNKNOWN": (Event.OPAQUE, IN_DOUBT),
        "UNAVAILABLE": (Event.OUTAGE, IN_DOUBT),
        "DEADLINE_EXCEEDED": (Event.TIMEOUT, IN_DOUBT),
        "large": (Event.RATE_LIMIT, IN_DOUBT),  # the client refused the reply to a call that ran
    }
    methods = {"pay": grpc.unary_unary_rpc_method_handler(answer)}
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler("shop", methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        found = {request: read(call, port, request) for request in expected}
        server.stop(None).wait()
    assert found == expected
    assert read(call, deaf_port, "") == (Event.OUTAGE, ONLY_IF_ATOMIC)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("sys.exit('HTTP 429')", (Event.RATE_LIMIT, ONLY_IF_ATOMIC)),
        ("sys.exit(1)  # rate limit", (None, IN_DOUBT)),
        (
            "print('HTTP 429', file=sys.stderr, flush=True); os.kill(os.getpid(), 9)",
            (Event.RATE_LIMIT, IN_DOUBT),
        ),
    ],
)
def test_a_subprocess_that_failed(code, expected):
    command = [sys.executable, "-ISc", f"import os, sys; {code}"]
    process = subprocess.run(command, capture_output=True, check=False)
    assert read(process.check_returncode) == expected
    assert ATOMIC.of_result(process, {}).refusal is expected[1][1]
    assert ATOMIC.of_result(subprocess.CompletedProcess(command, 0, "Error: 503"), {}) is None
