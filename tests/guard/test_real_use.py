"""The guard around tools of every shape: with streams, with any arguments, and with odd noise."""

import asyncio
import io
import json
import tempfile
from contextlib import suppress

import pytest
import requests
from payment_server import PATIENCE, serving_payments

from recov_env import faults, live


@pytest.mark.parametrize("opened", [io.BytesIO, tempfile.NamedTemporaryFile])
def test_a_file_inside_an_argument_is_not_sent_again_empty(opened):
    def upload(files):
        with requests.Session() as session:
            session.trust_env = False
            session.post(f"{server.url}/files", files=files, timeout=PATIENCE).raise_for_status()

    with serving_payments() as server, opened() as file:
        server.script(503, on="POST /files")
        file.write(b"the report")
        file.seek(0)
        with pytest.raises(requests.HTTPError):
            live.guard(live.Tool(upload, "idempotent"), sleep=id)({"file": ("a.txt", file)})
    assert [b"the report" in body for body in server.bodies] == [True]


def test_an_async_stream_is_not_sent_again_empty():
    errors = [ConnectionResetError()]

    async def chunks():
        yield b"data"

    async def upload(stream):
        read = [chunk async for chunk in stream]
        if errors:
            raise errors.pop()
        return read

    with pytest.raises(ConnectionResetError):
        asyncio.run(live.guard(live.Tool(upload, "idempotent"))(chunks()))


class Mailer:
    """Its first send lands, and then times out."""

    def __init__(self):
        self.sent, self.keys = [], set()

    def _send(self, mail):
        self.sent.append(mail)
        if len(self.sent) == 1:
            raise TimeoutError
        return "sent"

    def send_to(self, *names):
        return self._send(names)

    def was_sent_to(self, *names):
        return names in self.sent

    def send_fields(self, **fields):
        return self._send(fields)

    def send(self, to, body="", idempotency_key=None):
        if idempotency_key in self.keys - {None}:
            return "sent"
        self.keys.add(idempotency_key)
        return self._send((to, body))


def test_a_check_that_takes_any_positional_arguments_is_given_them():
    mailer = Mailer()
    assert live.guard(live.Tool(mailer.send_to, "write", check=mailer.was_sent_to))("a", "b")
    assert mailer.sent == [("a", "b")]

    def was_sent(*values):
        return ("a", "hello") in other.sent and values[:2] == ("a", "hello")

    other = Mailer()
    assert live.guard(live.Tool(other.send, "write", check=was_sent))(to="a", body="hello") is True


def test_a_keyword_that_only_one_call_gives_does_not_make_it_another():
    mailer = Mailer()
    send = live.guard(live.Tool(mailer.send_fields, "write"))
    for fields in {"to": "a"}, {"to": "a", "cc": None}, {"to": "a", "note": "once more"}:
        with pytest.raises(faults.WriteInDoubtError):
            send(**fields)
    assert [send(group="b"), send(to="b", cc="a")] == ["sent", "sent"]


def test_a_call_in_other_words_and_under_another_key_is_sent_once_the_first_is_settled():
    mailer, stops = Mailer(), [KeyboardInterrupt()]

    def send(to, body, idempotency_key):
        with suppress(TimeoutError):
            mailer.send(to, body, idempotency_key)
        if stops:
            raise stops.pop()

    guarded = live.guard(live.Tool(send, "keyed"))
    morning, night = "good morning to you all", "good night to you all"
    with suppress(KeyboardInterrupt):
        guarded("a", morning, "first")
    with pytest.raises(faults.WriteInDoubtError, match="send was not sent: an earlier call"):
        guarded("a", night, "second")
    guarded("a", morning, "first")
    guarded("a", night, "second")
    assert mailer.sent == [("a", morning), ("a", night)]


@pytest.mark.parametrize(
    "error",
    [TimeoutError(), faults.OutageError("down"), faults.RateLimitError("?"), faults.ToolError("?")],
    ids=repr,
)
def test_a_profile_that_never_met_an_error_still_retries_it_and_ends_in_time(tmp_path, error):
    rates = dict.fromkeys(("timeout", "glitch", "rate_limit", "auth", "gone", "opaque"), 0)
    ended = [[3.7, 0.21], [37.4, 0.61], [431.2, 0.9]]
    noise = rates | {"outage": 0.013, "outage_seconds": ended, "hinted": 1, "repeats": [1, 0, 0]}
    (file := tmp_path / "noise.json").write_text(json.dumps(noise))
    sleeps, times = [], []

    def get():
        times.append(sum(sleeps))
        raise error

    with pytest.raises(type(error)):
        live.guard(live.Tool(get, "read"), file, sleep=sleeps.append)()
    assert 2 <= len(times) <= 10
    assert times[-1] == sum(sleeps) <= 60
