"""The Streamable HTTP transport: each message is posted once, and each request gets one reply."""

import asyncio
import dataclasses
import re
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import httpx2
from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY

from recov_env.guard.forks import RANDOM
from recov_env.integrations.mcp.proxy.http.endpoint import HttpEndpoint, as_line, body_of
from recov_env.integrations.mcp.proxy.messages import (
    CANCELLED,
    Id,
    RpcMessage,
    as_id,
    as_list,
    as_object,
)
from recov_env.integrations.mcp.proxy.server_errors import NoSessionError

_SESSION = "mcp-session-id"

_ALWAYS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}

_INITIALIZED = "notifications/initialized"
_LISTEN = "subscriptions/listen"  # a request whose stream stays open
# The protocol says 404, but servers on the TypeScript SDK send a 400 with these words.
_NO_SESSION = re.compile("No valid session ID|Server not initialized")
_MOST_RESUMPTIONS = 2  # in a row that bring nothing new
_LONGEST_PAUSE = 60  # seconds before the server's own stream is opened again
_LAST_REPLIES = 5  # seconds, after the client has hung up
_GOODBYE = 1  # seconds for the server to end the session


def _own_version(message: RpcMessage) -> str | None:
    """The version that a request states, as each does since 2026-07-28, with no session."""
    version = message.meta.get(PROTOCOL_VERSION_META_KEY)
    return version if isinstance(version, str) and message.method != "initialize" else None


class ProtocolHeaders:
    """The protocol's headers for each request, learnt from the messages that pass."""

    def __init__(self) -> None:
        self.session: str | None = None
        self.is_stateless = False  # whether the latest request stated its own version
        self._version: str | None = None
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}  # arguments, by tool

    def of_session(self) -> dict[str, str]:
        named = {_SESSION: self.session, inbound.MCP_PROTOCOL_VERSION_HEADER: self._version}
        return _ALWAYS | {name: value for name, value in named.items() if value}

    def of(self, message: RpcMessage) -> dict[str, str]:
        if message.method == "initialize":
            self.is_stateless = False
            return dict(_ALWAYS)
        if (version := _own_version(message)) is None:
            return self.of_session()
        if self.session is None:
            self.is_stateless, self._version = True, version
        method = message.method or ""
        headers = _ALWAYS | {inbound.MCP_PROTOCOL_VERSION_HEADER: version}
        headers[inbound.MCP_METHOD_HEADER] = method
        named_by = (
            "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method)
        )
        if named_by and isinstance(name := message.params.get(named_by), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
        if method == "tools/call" and (call := message.tool_call):
            headers |= inbound.mcp_param_headers(self._mirrored.get(call.name, {}), call.arguments)
        return headers

    def learn(self, request: RpcMessage, reply: RpcMessage) -> None:
        if request.method == "initialize" and not reply.is_error:
            version = reply.result.get("protocolVersion")
            self._version = version if isinstance(version, str) else None
        elif request.method == "tools/list":
            for tool in map(as_object, as_list(reply.result.get("tools"))):
                schema = tool.get("inputSchema")
                is_sound = inbound.find_invalid_x_mcp_header(schema) is None
                mirrored = inbound.x_mcp_header_map(schema) if is_sound else {}
                self._mirrored[str(tool.get("name"))] = mirrored


@dataclasses.dataclass
class _Stream:
    """Where a stream of events has got to, so that it can be resumed."""

    last_event: str = ""
    pause: float = 1.0  # seconds before it is, which the server may set

    @property
    def headers(self) -> dict[str, str]:
        return {"last-event-id": self.last_event} if self.last_event else {}


@dataclasses.dataclass
class _Post:
    message: RpcMessage
    is_sent: bool = False
    is_cancelled: bool = False


class HttpPeer:
    """An HTTP server as a peer. A failure becomes its request's reply, so it never hangs up."""

    def __init__(self, endpoint: HttpEndpoint, warn: Callable[[str], object]) -> None:
        self._endpoint, self._warn = endpoint, warn
        self._headers = ProtocolHeaders()
        self._received: asyncio.Queue[RpcMessage | None] = asyncio.Queue()  # None is the end
        self._posts: dict[asyncio.Task[None], _Post] = {}
        self._listening: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()  # a handshake holds it, so that later messages wait in order
        self._greeting: RpcMessage | None = None  # the client's, with which to begin a new session
        self._has_expired = False

    async def messages(self) -> AsyncIterator[RpcMessage]:
        while message := await self._received.get():
            yield message
            await asyncio.sleep(0)  # a task that this one woke runs first, so order is kept

    def send(self, message: RpcMessage) -> None:
        if message.method == CANCELLED and self._cancel(as_id(message.params.get("requestId"))):
            return
        if message.line.strip():
            task = asyncio.create_task(self._deliver(post := _Post(message)))
            self._posts[task] = post
            task.add_done_callback(self._posts.pop)

    async def close(self) -> None:
        posts = self._posts.items()
        due = [task for task, p in posts if not p.is_cancelled and p.message.method != _LISTEN]
        if due:
            await asyncio.wait(due, timeout=_LAST_REPLIES)
        self._received.put_nowait(None)

    async def end(self) -> None:
        """Drops what is still open, and ends the session."""
        tasks = [*self._posts, *filter(None, [self._listening])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._headers.session and not self._has_expired:
            with suppress(httpx2.HTTPError, TimeoutError):
                goodbye = self._endpoint.request("DELETE", self._headers.of_session())
                async with asyncio.timeout(_GOODBYE), goodbye:
                    pass

    def _cancel(self, id: Id | None) -> bool:
        """Cancels a request, and gives whether the server needs no notice of that."""
        needs_no_notice = self._headers.is_stateless
        for task, post in self._posts.items():
            if post.message.is_request and post.message.id == id:
                post.is_cancelled = True
                needs_no_notice = not post.is_sent or _own_version(post.message) is not None
                if needs_no_notice:
                    task.cancel()  # since 2026-07-28, to close the stream is the notice
        return needs_no_notice

    async def _deliver(self, post: _Post) -> None:
        message = post.message
        try:
            reply = await self._in_turn(post)
        except Exception as error:
            if not (message.is_request or message.batch):
                what = message.method or "a message"
                self._warn(f"{what} did not reach the server: {self._endpoint.words_for(error)}")
                return
            reply = None if post.is_cancelled else self._endpoint.failure(message, error)
        if reply:
            self._received.put_nowait(reply)

    async def _in_turn(self, post: _Post) -> RpcMessage | None:
        message = post.message
        if message.method is not None:  # a handshake may itself be waiting for a reply
            async with self._turn:
                if message.method in ("initialize", _INITIALIZED):
                    post.is_sent = True
                    return await self._greet(message)
                if self._has_expired and message.is_request:
                    await self._renew_session()
        post.is_sent = True
        return await self._post(message)

    async def _greet(self, message: RpcMessage) -> RpcMessage | None:
        reply = await self._post(message)
        if message.method == _INITIALIZED:
            if self._listening:
                self._listening.cancel()
            self._listening = asyncio.create_task(self._listen())
        elif reply and not reply.is_error:
            self._greeting, self._has_expired = message, False
        return reply

    async def _renew_session(self) -> None:
        """Makes the client's handshake again for it, as a stdio client knows of no sessions."""
        assert self._greeting
        try:
            reply = await self._post(self._greeting.with_id(f"recov-{uuid.uuid4().hex}"))
            if reply is None or reply.is_error:
                raise ConnectionError("the server refused the handshake")
            await self._greet(RpcMessage.of(method=_INITIALIZED))
        except (httpx2.HTTPError, ConnectionError) as error:
            raise NoSessionError("the request was not sent, as no session could begin") from error
        self._has_expired = False
        self._warn("the server had ended its session, so a new one has begun")

    async def _post(self, message: RpcMessage) -> RpcMessage | None:
        """The reply to a request. What the server sends before it goes to the client."""
        headers, stream = self._headers.of(message), _Stream()
        request = self._endpoint.request(
            "POST", headers, message, may_idle=message.method == _LISTEN
        )
        try:
            async with request as response:
                if message.method == "initialize":
                    self._headers.session = response.headers.get(_SESSION)
                reply = await self._read(response, message, stream)
        except httpx2.HTTPStatusError as error:
            if not (_SESSION in headers and self._greeting and _has_no_session(error.response)):
                raise
            self._has_expired |= headers[_SESSION] == self._headers.session
            raise NoSessionError("the request was not run, as the session had expired") from None
        except httpx2.RequestError as error:
            if not stream.last_event or isinstance(error, httpx2.TimeoutException):
                raise
            reply = None
        if message.is_request:
            reply = reply or await self._resume(message, headers, stream)
            self._headers.learn(message, reply)
        return reply

    async def _resume(
        self, request: RpcMessage, headers: dict[str, str], stream: _Stream
    ) -> RpcMessage:
        """Asks for the rest of a reply's stream, which sends no call again."""
        fruitless = 0
        while stream.last_event and fruitless < _MOST_RESUMPTIONS:
            before = stream.last_event
            await asyncio.sleep(stream.pause)
            # The call was accepted, so a refusal now must not pass for that of the call.
            with suppress(httpx2.HTTPError):
                resumed = self._headers.of_session() | headers | stream.headers
                async with self._endpoint.request("GET", resumed) as response:
                    if reply := await self._read(response, request, stream):
                        return reply
            fruitless = fruitless + 1 if stream.last_event == before else 0
        raise ConnectionResetError("the server's response was cut off before its reply")

    async def _read(
        self, response: httpx2.Response, request: RpcMessage | None, stream: _Stream
    ) -> RpcMessage | None:
        """Passes on a response's messages, until the reply to `request`."""
        async for message in _messages_in(response, stream):
            if request and request.is_request and _answers(message, request):
                return message.answering(request)
            if "jsonrpc" in message.body or message.line.startswith(b"["):
                self._received.put_nowait(message)
        return None

    async def _listen(self) -> None:
        """Reads the stream on which a server sends what belongs to no request, if it has one."""
        stream, failures = _Stream(), 0
        while self._headers.session:
            headers = self._headers.of_session() | stream.headers
            try:
                async with self._endpoint.request("GET", headers, may_idle=True) as response:
                    if not _is_stream(response):
                        return
                    failures = 0
                    await self._read(response, None, stream)
            except httpx2.HTTPError as error:
                status = (
                    error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else 500
                )
                if status < 500 and status not in (408, 409, 429):
                    return
                failures += 1
            pause = max(stream.pause, 0.1) * 2 ** min(failures, 10)
            await asyncio.sleep(min(pause, _LONGEST_PAUSE) * RANDOM.uniform(1, 1.25))


async def _messages_in(response: httpx2.Response, stream: _Stream) -> AsyncIterator[RpcMessage]:
    if not _is_stream(response):
        await response.aread()
        yield RpcMessage.parse(as_line(response.text))
        return
    async for event in httpx2.EventSource(response, max_event_size=None):
        stream.last_event = event.id or stream.last_event
        stream.pause = stream.pause if event.retry is None else event.retry / 1000
        if event.event == "message" and event.data:
            yield RpcMessage.parse(as_line(event.data))


def _is_stream(response: httpx2.Response) -> bool:
    kind: str = response.headers.get("content-type", "")
    return kind.lower().startswith("text/event-stream")


def _answers(message: RpcMessage, request: RpcMessage) -> bool:
    """Whether a message is the request's reply. An error has no id if that was unreadable."""
    if message.id is None:
        return "code" in message.error
    return message.method is None and str(message.id) == str(request.id)


def _has_no_session(response: httpx2.Response) -> bool:
    status = response.status_code
    return status == 404 or (status == 400 and _NO_SESSION.search(body_of(response)) is not None)
