"""A server on the official SDK under uvicorn, behind a gateway that fails by script."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventMessage, EventStore
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse

READ = ToolAnnotations(read_only_hint=True)
WRITE = ToolAnnotations(read_only_hint=False, idempotent_hint=False)


class Answer(BaseModel):
    name: str


class Events(EventStore):
    def __init__(self):
        self._events = []

    async def store_event(self, stream_id, message):
        self._events.append((stream_id, message))
        return str(len(self._events))

    async def replay_events_after(self, last_event_id, send_callback):
        seen = int(last_event_id)
        wanted = self._events[seen - 1][0]
        for number, (stream, message) in enumerate(self._events[seen:], seen + 1):
            if stream == wanted and message:
                await send_callback(EventMessage(message, str(number)))
        return wanted


class Shop:
    """`scripts` gives the gateway's steps for the calls about each item, or for another method.

    A step is a status, "cut", "hang" or "expire". After "landed ", the server gets the call first.
    """

    def __init__(self, scripts=None, **options):
        self.scripts, self.url, self.redirect = scripts or {}, None, "/mcp"
        self.landed, self.cancelled = [], []  # items, as the tools have met them
        self.calls, self.requests = [], []  # as the gateway has: (tool, item) and (verb, headers)
        self._expired = set()
        self._app = self._server().streamable_http_app(**options)

    def _server(self):
        server = MCPServer("shop", log_level="CRITICAL")

        @server.tool(annotations=READ)
        async def get(
            item: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Item"})],
            context: Context,
        ) -> str:
            await context.report_progress(1, 2)
            return f"one {item}"

        @server.tool(annotations=WRITE)
        async def refund(item: str, context: Context) -> str:
            self.landed.append(item)
            if item == "polled":
                await context.close_sse_stream()
            if item == "slow":
                try:
                    await asyncio.Future()
                finally:
                    self.cancelled.append(item)
            return "refunded"

        @server.tool(annotations=READ)
        async def find(item: str) -> bool:
            return item in self.landed

        @server.tool(annotations=READ)
        async def ask(context: Context) -> str:
            answer = await context.elicit("Who is it?", Answer)
            await context.session.send_tool_list_changed()  # which belongs to no request
            return answer.data.name

        return server

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        self.requests.append((scope["method"], headers))
        body, more = b"", True
        while more:
            part = await receive()
            body, more = body + part.get("body", b""), part.get("more_body")
        unread = [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        async def drop(_): ...

        step = "307" if scope["path"] == "/old" else self._step(scope["method"], body)
        if step == "expire":
            self._expired.add(headers["mcp-session-id"])
        if headers.get("mcp-session-id") in self._expired:
            unknown = headers | {"mcp-session-id": "0"}
            scope["headers"] = [(name.encode(), value.encode()) for name, value in unknown.items()]
        if step in ("", "expire"):
            return await self._app(scope, replay, send)
        if step.startswith("landed "):
            await self._app(scope, replay, drop)
        match step.removeprefix("landed "):
            case "hang":
                await receive()  # until the proxy gives up
            case "cut":
                kind = [(b"content-type", b"text/event-stream")]
                await send({"type": "http.response.start", "status": 200, "headers": kind})
                await send({"type": "http.response.body", "body": b"data: {", "more_body": True})
            case status:
                extra = {"429": {"retry-after": "1"}, "307": {"location": self.redirect}}
                words = f"No, {headers.get('authorization')}"
                await PlainTextResponse(words, int(status), extra.get(status))(scope, replay, send)
        return None

    def _step(self, verb, body):
        message = json.loads(body or "{}")
        key = message.get("method", verb)
        if key == "tools/call":
            name, item = message["params"]["name"], message["params"]["arguments"].get("item")
            self.calls.append((name, item))
            key = None if name == "find" else item
        return (self.scripts.get(key) or [""]).pop(0)

    @contextmanager
    def running(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            config = uvicorn.Config(
                self, log_level="critical", log_config=None, timeout_graceful_shutdown=1
            )
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield self
            finally:
                server.should_exit = True
                thread.join()
