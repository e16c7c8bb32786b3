"""The journal, in SQLite and in PostgreSQL, with real processes that die."""

import gc
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import EXAMPLES

from recov_env import faults, live
from recov_env.guard.journal import locating, sqlite

WORKER = """
import os, sys, time
from recov_env import live

def pay(bill, to="Ann Lee"):
    print("sent", flush=True)
    if sys.argv[1] == "fork" and os.fork() == 0:
        time.sleep(60)
    sys.stdin.read()

live.guard(live.Tool(pay, "write"))("B")
"""


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request, journal, monkeypatch):
    found = request.getfixturevalue("postgres") if request.param == "postgres" else str(journal)
    monkeypatch.setenv("RECOV_JOURNAL", found)
    return found


def payer(*errors, **arguments):
    """A guard on what passes for the worker's own function."""
    errors = list(errors)

    def pay(bill, to="Ann Lee"):
        if errors:
            raise errors.pop(0)
        return "paid"

    pay.__module__, pay.__qualname__ = "worker", "pay"
    return live.guard(live.Tool(pay, "write"), **{"errors": "return", **arguments})


def listed(recov):
    status, printed, _ = recov("doubts", "--json")
    assert status == 0
    return [(row["tool"], row["state"], row["id"]) for row in json.loads(printed)]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["alone", "fork"])
def test_a_senders_death_is_noticed_even_if_its_child_lives(location, tmp_path, recov, how):
    (tmp_path / "worker.py").write_text(WORKER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, tmp_path / "worker.py", how], **pipes) as worker:
        try:
            assert worker.stdout.readline() == b"sent\n"
            assert "is still under way" in payer(deadline=0.2)("B")
            ((_, state, id),) = listed(recov)
            assert (state, recov("doubts", "--landed", id)[0]) == ("under way", 2)
            worker.kill()
            worker.wait()
            assert "may or may not have landed" in payer()("B")
        finally:
            subprocess.run(["kill", "-9", "--", f"-{worker.pid}"], capture_output=True)
    assert (listed(recov), payer()("C")) == ([("worker.pay", "in doubt", id)], "paid")


def test_a_person_settles_doubts(location, recov):
    pay = payer(TimeoutError(), TimeoutError())
    assert recov("doubts")[:2] == (0, "No write is in doubt.\n")
    replies = pay("B"), pay("C")
    (_, _, first), (_, _, second) = listed(recov)
    assert (first in replies[0], second in replies[1], first in recov.ok("doubts")) == (True,) * 3
    assert recov("doubts", "--not-landed", first, "--landed", "nope")[0] == 2
    assert len(listed(recov)) == 2
    assert recov("doubts", "--not-landed", first, "--landed", second)[0] == 0
    assert (pay("B"), "has landed" in pay("C")) == ("paid", True)
    assert listed(recov) == [("worker.pay", "landed", second)]


def test_a_call_that_gives_fewer_arguments_finds_its_doubt_among_others(location):
    pay = payer(*[KeyError()] * 20)
    for bill in range(20):
        pay(bill, "Bo Ray")
    assert ["was not sent" in pay(bill) for bill in (7, 20)] == [True, False]


def test_a_forked_child_has_its_own_connection(location):
    pay = payer(TimeoutError(), TimeoutError())
    pay("B")
    if (child := os.fork()) == 0:
        os._exit(0 if "was not sent" in pay("B") and "not sent again" in pay("C") else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert "was not sent" in payer()("C")


@pytest.mark.slow
def test_it_outlasts_a_restart_of_postgres_and_sends_nothing_meanwhile(postgres, postgres_server):
    pay = payer(TimeoutError(), journal=postgres.replace("tests@", "tests:secret@"))
    pay("B")
    postgres_server.stop()
    try:
        reply = pay("C")
    finally:
        postgres_server.start()
    assert ("pay was not sent, as the journal" in reply, "secret" in reply) == (True, False)
    assert (pay("C"), "an earlier call" in pay("B")) == ("paid", True)


def test_it_holds_no_argument_and_only_its_user_can_read_it(journal):
    payer(TimeoutError())("bill-4711", "Ann Lee")
    stored = b"".join(
        path.read_bytes() for path in journal.parent.glob(f"{journal.name}*") if path.is_file()
    )
    assert (b"worker.pay" in stored, b"4711" in stored, b"ann lee" in stored.lower()) == (
        True,
        False,
        False,
    )
    assert journal.stat().st_mode & 0o777 == 0o600


def test_a_write_is_not_sent_if_it_cannot_be_entered(tmp_path):
    (tmp_path / "notes.txt").write_text("This is no database. " * 9)
    for path, cause in {"notes.txt": "not a database", "notes.txt/j": "File exists"}.items():
        with pytest.raises(OSError, match=f"pay was not sent, as the journal .*{cause}"):
            payer(AssertionError("sent"), journal=tmp_path / path, errors="raise")("B")


def test_a_failure_after_the_write_still_gives_its_result_and_is_made_good(journal, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.01)
    journal.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(journal, isolation_level=None)) as other:
        pay = live.guard(live.Tool(lambda how: other.execute(how) and "paid", "write"))
        assert pay("BEGIN IMMEDIATE") == "paid"
        other.execute("COMMIT")
        assert pay("SELECT 1") == "paid"
        assert other.execute("SELECT count(*) FROM recov_writes").fetchone() == (0,)


def test_by_default_it_is_in_the_state_folder_or_else_the_temporary_one(tmp_path, monkeypatch):
    monkeypatch.delenv("RECOV_JOURNAL")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    (tmp_path / "a file").touch()
    for state, folder in {"state": "state/recov-env/", "a file": "temporary/recov-env-"}.items():
        monkeypatch.setattr(
            "platformdirs.user_state_path", lambda name, s=state, **_: tmp_path / s / name
        )
        assert locating.location_of(None).startswith(f"{tmp_path.resolve()}/{folder}")


def test_a_journal_that_no_guard_needs_is_closed(tmp_path):
    for number in range(9):
        payer(journal=tmp_path / str(number))("B")
    gc.collect()
    assert len(list(tmp_path.glob("*-senders/*"))) == 4


def test_a_connection_string_is_never_taken_for_a_files_name():
    assert locating.location_of("host=db password=x") == "host=db password=x"


def test_reads_and_a_guard_with_sleep_write_no_file(journal):
    live.guard(live.Tool(abs, "read"))(1)
    payer(TimeoutError(), sleep=id)("B")
    assert not journal.exists()


def test_a_journal_of_version_1_still_holds_its_doubt_and_a_newer_one_is_refused(tmp_path):
    path = shutil.copy(EXAMPLES / "journal-v1.sqlite", tmp_path)
    pay = payer(journal=path, errors="raise")
    order = {"id": 7, "items": ["tea", 2.5], "at": "2026-01-05T10:00:01Z"}
    with pytest.raises(faults.WriteInDoubtError, match="may or may not have landed"):
        pay(order, "bo ray")
    assert pay(order, "Cy Fox") == "paid"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE recov_writes SET version = 2")
    with pytest.raises(OSError, match="version 2, so upgrade"):
        pay(order, "Bo Ray")


@pytest.mark.parametrize("check", [None, lambda bill: None])
def test_each_send_waits_for_its_record_to_reach_the_disk(journal, check):
    levels, full = [], 2

    def pay(bill):
        connection = locating.journal_at(str(journal))._connection
        levels.append(connection.execute("PRAGMA synchronous").fetchone()[0])
        if len(levels) % 2:
            raise faults.RateLimitError("slow down", 1)

    guarded = live.guard(live.Tool(pay, "write", check=check), journal=journal, sleep=id)
    guarded("A"), guarded("B")
    assert levels == [full] * 4
