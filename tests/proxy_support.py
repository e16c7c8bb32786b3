"""A proxy in a thread. The test writes the client's lines, and the server's unless it is a Bank."""

import asyncio
import itertools
import json
import os
import queue
import threading
from concurrent.futures import Future
from contextlib import closing, suppress

from recov_env.core.classifier import Classifier
from recov_env.core.incidents.costs import Costs
from recov_env.core.noise import load_noise
from recov_env.envs.live.settings import LiveSettings
from recov_env.guard.journal.locating import location_of
from recov_env.integrations.mcp.proxy.declarations import ToolFile
from recov_env.integrations.mcp.proxy.guards import GuardSettings
from recov_env.integrations.mcp.proxy.relay import Channel
from recov_env.integrations.mcp.proxy.serving import GuardingProxy, Proxy

PATIENCE = 30  # seconds
READ = {"readOnlyHint": True}
WRITE = {"readOnlyHint": False, "idempotentHint": False}


def listing(name, annotations=None, **more):
    properties = {"id": {"type": "integer"}, "full": {"default": False}, "token": {}}
    schema = {"type": "object", "properties": properties, "required": ["id"]}
    return {"name": name, "inputSchema": schema, "annotations": annotations, **more}


TOOLS = [listing("get", READ), listing("pay", WRITE), listing("find", READ), listing("copy", READ)]


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


class Peer:
    """One end of the proxy. `theirs` are the files that the proxy uses."""

    def __init__(self):
        (their_in, my_out), (my_in, their_out) = os.pipe(), os.pipe()
        self.theirs = os.fdopen(their_in, "rb"), os.fdopen(their_out, "wb")
        self._out, self._lines = os.fdopen(my_out, "wb"), queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(my_in,), daemon=True).start()

    def _listen(self, descriptor):
        with os.fdopen(descriptor, "rb") as file:
            for line in file:
                self._lines.put(line)
        self._lines.put(b"")

    def write(self, line):
        self._out.write(line)
        self._out.flush()

    def send(self, **fields):
        self.write(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")

    def line(self):
        return self._lines.get(timeout=PATIENCE)

    def is_silent(self):
        return self._lines.empty()

    def read(self):
        return json.loads(self.line())

    def hang_up(self):
        with suppress(OSError):
            self._out.close()


class Session:
    def __init__(
        self, out, noise, declared=None, controls=False, name="agent", guard=None, **settings
    ):
        given = {"seed": 0, "inject": 1, "clock": None, "turn_seconds": 0, "name_remedies": False}
        costs = Costs(**settings.pop("costs", {}))
        live = LiveSettings(costs, load_noise(noise), **given | settings)
        file = ToolFile.parse({"tools": declared or {}}, "tools")
        self.out, self.warnings, self._ids = out, [], itertools.count(1)
        proxy = Proxy(live, file, controls, name, out, self.warnings.append)
        if guard is not None:  # its rules
            proxy = GuardingProxy(
                GuardSettings(live, Classifier.of(guard), location_of(None)), file
            )
        self.client, self.server, self._done = Peer(), Peer(), Future()
        threading.Thread(target=self._run, args=(proxy,), daemon=True).start()

    def _run(self, proxy):
        async def connect(*recorder):
            ends = Channel(*self.client.theirs), Channel(*self.server.theirs)
            try:
                await proxy.connect(*ends, *recorder, asyncio.Event())
            finally:
                await asyncio.gather(*(end.close() for end in ends))

        try:
            if isinstance(proxy, GuardingProxy):
                asyncio.run(connect())
            else:
                with closing(proxy.recorder()) as recorder:
                    asyncio.run(connect(recorder))
        except Exception as error:
            self._done.set_exception(error)
        else:
            self._done.set_result(None)

    def request(self, method, **params):
        self.client.send(id=(request_id := next(self._ids)), method=method, params=params)
        return request_id

    def answer(self, **reply):
        """As the server. Gives the request that it answered."""
        request = self.server.read()
        self.server.send(id=request["id"], **reply)
        return request

    def list(self, tools=TOOLS, cursor=None, **page):
        self.request("tools/list", **({} if cursor is None else {"cursor": cursor}))
        self.answer(result={"tools": tools, **page})
        return self.client.read()["result"]

    def start(self, name, **arguments):
        return self.request("tools/call", name=name, arguments={"id": 7, **arguments})

    def cancel(self, request_id):
        """Returns once the proxy has passed it on."""
        self.client.send(method="notifications/cancelled", params={"requestId": request_id})
        assert self.server.read()["params"] == {"requestId": request_id}

    def delivered(self, name, result=None, **arguments):
        """A call that reaches the server, and whose result comes back."""
        self.start(name, **arguments)
        assert self.answer(result=result or text("ok"))["params"]["name"] == name
        assert self.client.read()["result"] == (result or text("ok"))

    def fails(self, name, landed=False, **arguments):
        """A call that gets an injected error. Gives its words."""
        self.start(name, **arguments)
        if landed:
            assert self.answer(result=text("withheld"))["params"]["name"] == name
        return self.error()

    def error(self):
        result = self.client.read()["result"]
        words = result["content"][0]["text"]
        assert (result["isError"], words[:7]) == (True, "Error: ")
        return words

    def control(self, name, **arguments):
        self.request("tools/call", name=name, arguments=arguments)
        return self.client.read()["result"]

    def report(self):
        """Hangs up, and gives what is stored. No line may be left over on either side."""
        self.client.hang_up()
        assert self.server.line() == b""
        self.server.hang_up()
        assert self.client.line() == b""
        return self.stored()

    def stored(self):
        self._done.result(PATIENCE)
        result = self.out / "result.json"
        return json.loads(result.read_text())[0] if result.exists() else None

    def close(self):
        self.client.hang_up()
        self.server.hang_up()
        self._done.exception(PATIENCE)


class Bank:
    """Plays a session's server, and keeps its own records. Calls to it give the reply's text.

    `refuses` gives the result for a call that the server turns down, or else None.
    """

    def __init__(self, session, refuses=None):
        self.session, self._refuses = session, refuses
        self.log, self.paid, self._keys = [], [], set()
        threading.Thread(target=self._serve, daemon=True).start()

    def __call__(self, name, **arguments):
        return self.session.control(name, **arguments)["content"][0]["text"]

    def together(self, *calls):
        """Sends them in one write, and gives the replies' texts in the same order."""
        messages = (
            {
                "id": f"together {n}",
                "method": "tools/call",
                "params": {"name": name, "arguments": a},
            }
            for n, (name, a) in enumerate(calls)
        )
        self.session.client.write("".join(json.dumps(m) + "\n" for m in messages).encode())
        replies = sorted((self.session.client.read() for _ in calls), key=lambda each: each["id"])
        return [reply["result"]["content"][0]["text"] for reply in replies]

    def report(self):
        self.session.client.hang_up()
        assert self.session.client.line() == b""
        return self.session.stored()

    def _serve(self):
        server = self.session.server
        for request in map(json.loads, iter(server.line, b"")):
            if request["method"] == "tools/list":
                server.send(id=request["id"], result={"tools": BANK_TOOLS})
            elif request["method"] == "tools/call":
                server.send(id=request["id"], result=self._run(**request["params"]))
        server.hang_up()

    def _run(self, name, arguments):
        self.log.append(name)
        if self._refuses and (refusal := self._refuses(self, name, arguments)):
            return refusal
        if name in ("pay", "wire"):
            key = arguments.get("key")
            self.paid += [arguments["id"]] * (key is None or key not in self._keys)
            self._keys.add(key)
        elif name == "find":
            return text(json.dumps(arguments.get("id") in self.paid))
        elif name == "search":
            lines = [f"paid {each}" for each in self.paid]
            found = [line for line in lines if arguments.get("query", "") in line]
            return text("\n".join(found[: arguments.get("most", 1)]))
        return text("ok")


def _bank_tool(name, annotations, *required, **optional):
    properties = {each: {} for each in required} | optional
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "inputSchema": schema, "annotations": annotations}


BANK_TOOLS = [
    _bank_tool("pay", WRITE, "id", to={}, ref={}, key={}, urgent={"default": False}),
    _bank_tool("wire", WRITE, "id"),
    _bank_tool("get", READ, "id"),
    _bank_tool("find", READ, id={}),
    _bank_tool("search", READ, query={}, most={"default": 1}),
    _bank_tool("log_in", READ),
    _bank_tool("vague", None),
]


def outcomes(report):
    shares = report["outcomes"].items()
    return {name: round(share * report["incidents"]) for name, share in shares if share}
