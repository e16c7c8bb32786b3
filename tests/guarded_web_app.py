"""A web app for gunicorn, whose workers pay through a guard with default settings."""

import json
import os
import urllib.request
from urllib.parse import parse_qsl

from recov_env import faults, live

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(path, body=None):
    data = None if body is None else json.dumps(body).encode()
    with OPENER.open(os.environ["PAYMENTS_URL"] + path, data, timeout=120) as response:
        return json.load(response)


def pay(order):
    return ask("/payments", {"order": order, "amount": 5})


def find(order):
    return ask(f"/payments?order={order}")


def greet():
    return ask("/greetings", {})


TOOLS = {
    "/blind": live.guard(live.Tool(pay, "write")),
    "/checked": live.guard(live.Tool(pay, "write", check=find), scope="checked"),
}
# With --preload, this leaves the journal open in the process that forks the workers.
live.guard(live.Tool(greet, "write"))()


def app(environ, start_response):
    query = dict(parse_qsl(environ["QUERY_STRING"]))
    try:
        reply = {"result": TOOLS[environ["PATH_INFO"]](query["order"])}
    except faults.WriteInDoubtError as error:
        reply = {"doubt": error.id, "error": str(error)}
    data = json.dumps(reply | {"worker": os.getpid()}).encode()
    start_response("200 OK", [("Content-Length", str(len(data)))])
    yield data
    if "linger" in query:  # so that the next request has to go to the other worker
        ask("/status")
