"""Two gunicorn workers that share a journal, through a reload and through `kill -9`."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from payment_server import (
    PATIENCE,
    PAY,
    POLL,
    Reply,
    has_waiter,
    landed,
    receipt,
    serving_payments,
    until,
    with_urllib,
)

pytestmark = pytest.mark.slow

# A worker has a file in this folder for as long as it serves.
CONFIG = """
from pathlib import Path

def post_worker_init(worker):
    Path("workers", str(worker.pid)).touch()

def child_exit(server, worker):
    Path("workers", str(worker.pid)).unlink(missing_ok=True)
"""


class Site:
    def __init__(self, server, folder, is_preloaded):
        self._server, self._folder, self._gates = server, folder, []
        self._callers = ThreadPoolExecutor(4)
        (folder / "workers").mkdir()
        (folder / "gunicorn.conf.py").write_text(CONFIG)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [sys.executable, "-m", "gunicorn", "guarded_web_app:app", "--workers=2"]
            command += [f"--bind=fd://{listener.fileno()}", "--timeout=0", "--no-control-socket"]
            command += [f"--pythonpath={Path(__file__).parents[1]}", *["--preload"] * is_preloaded]
            self._master = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | {"PAYMENTS_URL": server.url},
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )

    @property
    def workers(self):
        assert self._master.poll() is None
        return {int(path.name) for path in (self._folder / "workers").iterdir()}

    def pay(self, order, tool="blind", query=""):
        return with_urllib("POST", f"{self._url}/{tool}?order={order}{query}", {})

    def start_paying(self, order, tool="blind"):
        return self._callers.submit(self.pay, order, tool)

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    def pay_and_stay_busy(self, order, tool="blind"):
        """Its worker takes no other request until the gate that this gives is opened."""
        self._server.script(Reply(gate=(gate := self.gate())), on=POLL)
        return self.pay(order, tool, "&linger=1"), gate

    def reload(self):
        old = self.workers
        self._master.send_signal(signal.SIGHUP)
        until(lambda: len(self.workers - old) == 2)
        return old

    def kill(self, worker):
        os.kill(worker, signal.SIGKILL)
        until(lambda: worker not in self.workers)

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self._master.pid, signal.SIGKILL)
        self._master.wait()
        for gate in self._gates:
            gate.set()
        self._callers.shutdown()


@pytest.fixture
def server():
    with serving_payments() as server:
        yield server


@pytest.fixture(params=["default", "postgres"])
def location(request, tmp_path, monkeypatch):
    """A function that gives the journal's, once there is one. The default is in a new home."""
    if request.param == "postgres":
        monkeypatch.setenv("RECOV_JOURNAL", url := request.getfixturevalue("postgres"))
        return lambda: url
    monkeypatch.delenv("RECOV_JOURNAL")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda: next(tmp_path.rglob("journal.sqlite"))


@pytest.fixture(params=[False, True], ids=["imported by each", "preloaded"])
def site(request, server, location, tmp_path):
    site = Site(server, tmp_path, request.param)
    try:
        until(lambda: len(site.workers) == 2)
        yield site
    finally:
        site.stop()


@pytest.fixture
def doubts(recov):
    """Runs `recov doubts`, and gives the state of each that is left, by its id."""

    def run(*arguments):
        status, printed, notes = recov("doubts", "--json", *arguments)
        assert (status, notes) == (0, "")
        rows = json.loads(printed)
        assert all(row["tool"].startswith("guarded_web_app.pay") for row in rows)
        return {row["id"]: row["state"] for row in rows}

    return run


def start_a_write_that_hangs(site, server, order, reply, tool="blind"):
    """Gives its caller's future and its worker, while the other worker is free."""
    other, busy = site.pay_and_stay_busy(f"before-{order}")
    (worker,) = site.workers - {other["worker"]}
    before, reply.gate = server.requests[PAY], site.gate()
    server.script(reply)
    call = site.start_paying(order, tool)
    until(lambda: server.requests[PAY] > before)
    busy.set()
    return call, worker


def test_a_doubt_holds_on_the_other_worker_and_after_a_reload(site, server, doubts):
    server.script(landed(504))
    first, busy = site.pay_and_stay_busy("A")
    second = site.pay("A")
    assert (second["doubt"], "was not sent" in second["error"]) == (first["doubt"], True)
    assert second["worker"] != first["worker"]
    assert site.pay("B")["result"] == receipt("B", 2)
    busy.set()

    old = site.reload()
    until(lambda: site.workers.isdisjoint(old))
    assert site.pay("A")["doubt"] == first["doubt"]
    assert doubts() == {first["doubt"]: "in doubt"}
    assert doubts("--landed", first["doubt"]) == {first["doubt"]: "landed"}
    assert "has landed" in site.pay("A")["error"]
    assert server.orders == ["A", "B"]


def test_a_write_that_is_under_way_in_a_reload_holds_back_the_new_workers(
    site, server, location, doubts, recov
):
    first, worker = start_a_write_that_hangs(site, server, "A", reply := landed(504))
    old = site.reload()
    until(lambda: site.workers & old == {worker})
    second = site.start_paying("A")
    until(lambda: has_waiter(location()))
    ((id, state),) = doubts().items()
    status, _, notes = recov("doubts", "--not-landed", id)
    assert (state, status != 0, "still under way" in notes) == ("under way", True, True)

    reply.gate.set()
    assert [each.result(PATIENCE)["doubt"] for each in (first, second)] == [id, id]
    assert second.result()["worker"] not in old
    assert server.orders == ["before-A", "A"]


def test_a_worker_that_is_killed_in_mid_write_leaves_a_doubt(site, server, location, doubts):
    # Its write landed, and the resend is already waiting on the other worker.
    first, worker = start_a_write_that_hangs(site, server, "A", landed(200))
    second = site.start_paying("A")
    until(lambda: has_waiter(location()))
    site.kill(worker)
    assert isinstance(first.exception(PATIENCE), ConnectionError)
    resend = second.result(PATIENCE)
    assert "was not sent: an earlier call may or may not have landed" in resend["error"]
    assert doubts() == {resend["doubt"]: "in doubt"}

    # Its write was lost, and a person says so before any resend.
    until(lambda: len(site.workers) == 2)
    site.kill(start_a_write_that_hangs(site, server, "B", Reply(504))[1])
    until(lambda: "under way" not in doubts().values())
    (lost,) = doubts().keys() - {resend["doubt"]}
    assert doubts("--not-landed", lost) == {resend["doubt"]: "in doubt"}
    assert site.pay("B")["result"] == receipt("B", 4)

    # Its write landed, and the resend's check finds it.
    until(lambda: len(site.workers) == 2)
    site.kill(start_a_write_that_hangs(site, server, "C", landed(200), "checked")[1])
    assert site.pay("C", "checked")["result"] == receipt("C", 6)
    assert server.orders == ["before-A", "A", "before-B", "B", "before-C", "C"]
