"""Carries every line between a client and a server unchanged, but for requests with a handler."""

import asyncio
import itertools
import math
import queue
import threading
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import IO, Any, Protocol

from recov_env.integrations.mcp.proxy.messages import (
    CANCELLED,
    INVALID_REQUEST,
    Id,
    RpcMessage,
    as_id,
    batch_error,
)

Handler = Callable[[RpcMessage], Awaitable[RpcMessage]]  # from a client's request to its reply
HangUp = Callable[[], Awaitable[None]]
LateReply = Callable[[RpcMessage], bool]  # gives whether the client is to get it

_OWN = f"recov-{uuid.uuid4().hex}-"  # begins the ids of the proxy's own requests
_NO_BATCHES = "Nothing in this batch was sent: the proxy takes tool calls one at a time"
_LAST_REPLIES = 5  # seconds that handlers get to finish, after the client has hung up


class Peer(Protocol):
    """The client or the server, as the relay sees it."""

    def messages(self) -> AsyncIterator[RpcMessage]:
        """The peer's messages, until it hangs up."""

    def send(self, message: RpcMessage) -> None: ...

    async def close(self) -> None:
        """Hangs up, once all that was sent has been written."""


class Channel:
    """A peer on two pipes. Lines can have any length, and a slow reader holds up nobody else."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._loop = asyncio.get_running_loop()
        self._received: asyncio.Queue[bytes] = asyncio.Queue()  # in both, b"" is the end
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closed = asyncio.Event()
        threading.Thread(target=self._read, args=(incoming,), daemon=True).start()
        threading.Thread(target=self._write, args=(outgoing,), daemon=True).start()

    async def messages(self) -> AsyncIterator[RpcMessage]:
        while line := await self._received.get():
            yield RpcMessage.parse(line)
            await asyncio.sleep(0)  # a task that this line woke runs first, so order is kept

    def send(self, message: RpcMessage) -> None:
        self._unsent.put(message.line)

    async def close(self) -> None:
        self._unsent.put(b"")
        await self._closed.wait()

    def _read(self, file: IO[bytes]) -> None:
        with suppress(OSError), file:
            for line in file:
                self._in_loop(self._received.put_nowait, line)
        self._in_loop(self._received.put_nowait, b"")

    def _write(self, file: IO[bytes]) -> None:
        with suppress(OSError), file:  # a peer that has gone is noticed by reading
            for line in iter(self._unsent.get, b""):
                file.write(line)
                file.flush()
        self._in_loop(self._closed.set)

    def _in_loop(self, function: Callable[..., object], *args: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *args)


class Relay:
    """Passes messages between a client and a server, and gives some requests to handlers.

    A handler answers by itself, or with the help of `forward` and `ask`. Handlers run concurrently.
    One is cancelled when the client cancels its request.
    """

    def __init__(self, client: Peer, server: Peer) -> None:
        self.handlers: dict[str, Handler] = {}  # by method
        self.listeners: dict[str, Callable[[], object]] = {}  # to the server's notifications
        self.is_over = False  # once the server has hung up
        self._client, self._server = client, server
        self._handling: dict[asyncio.Task[None], Id | None] = {}  # a client may use an id twice
        self._unanswered: set[Id | None] = set()  # ids that the server may yet reply to
        self._awaited: dict[Id | None, asyncio.Future[RpcMessage]] = {}
        self._cancelled: dict[Id | None, LateReply] = {}
        self._progress: dict[Id | None, float] = {}  # the most that the client has heard, by token
        self._muted: dict[Id | None, float] = {}  # up to where it is to hear none, likewise
        self._numbers = itertools.count()

    async def forward(
        self, request: RpcMessage, progress: bool = True, if_late: LateReply | None = None
    ) -> RpcMessage:
        """The server's reply. With `progress` off, the client hears nothing of the request.

        `if_late` gets the reply instead, should it come after the caller was cancelled.
        """
        sent = self.again(request) if request.id in self._unanswered else request
        reply = self._awaited[sent.id] = asyncio.Future[RpcMessage]()
        token = as_id(request.meta.get("progressToken"))
        if token is not None:  # progress must only rise, and a retry's begins anew
            self._muted[token] = self._progress.get(token, -math.inf) if progress else math.inf
        self._unanswered.add(sent.id)
        self._server.send(sent)
        try:
            answer = await reply
        except asyncio.CancelledError:
            if if_late:
                self._cancelled[sent.id] = if_late
            if str(sent.id).startswith(_OWN):  # the client's own notice names another id
                self._unanswered.discard(sent.id)
                self._server.send(RpcMessage.of(method=CANCELLED, params={"requestId": sent.id}))
            raise
        finally:
            del self._awaited[sent.id]
            self._muted.pop(token, None)
        self._unanswered.discard(sent.id)
        return answer if sent is request else answer.answering(request)

    async def ask(self, method: str, like: RpcMessage, **params: object) -> RpcMessage:
        return await self.forward(self.own(method, like, **params))

    def own(self, method: str, like: RpcMessage, **params: object) -> RpcMessage:
        """The proxy's own request. Since 2026-07-28 each must name the client, as `like` does."""
        if meta := {key: value for key, value in like.meta.items() if key != "progressToken"}:
            params["_meta"] = meta
        return RpcMessage.of(id=self._new_id(), method=method, params=params)

    def again(self, request: RpcMessage) -> RpcMessage:
        """The request with a new id, since none may be used twice."""
        return request.with_id(self._new_id())

    def _new_id(self) -> str:
        return f"{_OWN}{next(self._numbers)}"

    async def run(self, on_hang_up: HangUp | None = None) -> None:
        """Relays until the server hangs up. `on_hang_up` is awaited if the client does first."""
        try:
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(self._listen_to_client(tasks, on_hang_up))
                async for message in self._server.messages():
                    self._from_server(message)
                self.is_over = True
                for task in (listening, *self._handling):
                    task.cancel()
                for reply in self._awaited.values():
                    reply.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _listen_to_client(self, tasks: asyncio.TaskGroup, on_hang_up: HangUp | None) -> None:
        async for message in self._client.messages():
            self._from_client(message, tasks)
        if self._handling:
            await asyncio.wait(list(self._handling), timeout=_LAST_REPLIES)
        if on_hang_up:
            await on_hang_up()
        await self._server.close()

    def _from_client(self, message: RpcMessage, tasks: asyncio.TaskGroup) -> None:
        if message.is_request:
            if message.method in self.handlers or message.id in self._unanswered:
                task = tasks.create_task(self._handle(message))
                self._handling[task] = message.id
                task.add_done_callback(self._handling.pop)
                return
            self._unanswered.add(message.id)
        elif message.method == CANCELLED:
            for task, id in self._handling.items():
                if id == as_id(message.params.get("requestId")):
                    task.cancel()
        elif any(each.method == "tools/call" for each in message.batch):
            self._client.send(batch_error(message, INVALID_REQUEST, _NO_BATCHES))
            return
        self._server.send(message)

    async def _handle(self, request: RpcMessage) -> None:
        try:
            reply = await self.handlers.get(str(request.method), self.forward)(request)
        finally:
            self._progress.pop(as_id(request.meta.get("progressToken")), None)
        self._client.send(reply)

    def _from_server(self, message: RpcMessage) -> None:
        if message.method is None:
            if (awaited := self._awaiting(message.id)) and not awaited.done():
                awaited.set_result(message)
                return
            self._unanswered.discard(message.id)
            if_late = self._cancelled.pop(message.id, lambda _: True)
            if if_late(message) and not str(message.id).startswith(_OWN):
                self._client.send(message)
            return
        if listener := self.listeners.get(message.method):
            listener()
        if self._is_for_client(message):
            self._client.send(message)

    def _is_for_client(self, notification: RpcMessage) -> bool:
        token = as_id(notification.params.get("progressToken"))
        if token not in self._muted:
            return True
        progress = notification.params.get("progress")
        if not isinstance(progress, int | float):
            return self._muted[token] < math.inf
        if progress <= self._muted[token]:
            return False
        self._progress[token] = progress
        return True

    def _awaiting(self, key: Id | None) -> asyncio.Future[RpcMessage] | None:
        """The future that awaits this id's reply. Some servers answer 7 with "7"."""
        alike = (each for known, each in self._awaited.items() if str(known) == key)
        return self._awaited.get(key) or next(alike, None)
