"""Carries every line between a client and a server unchanged, but for requests with a handler."""

import asyncio
import itertools
import math
import uuid
from collections.abc import Awaitable, Callable

from recov_env.live.proxy.channel import Channel
from recov_env.live.proxy.messages import Id, Message, as_id

Handler = Callable[[Message], Awaitable[Message]]  # from a client's request to its reply
HangUp = Callable[[], Awaitable[None]]
LateReply = Callable[[Message], bool]  # gives whether the client is to get it

_OWN = f"recov-{uuid.uuid4().hex}-"  # begins the ids of the proxy's own requests
_CANCELLED = "notifications/cancelled"
_LAST_REPLIES = 5  # seconds that handlers get to finish, after the client has hung up


class Relay:
    """A handler answers by itself, or with the help of `forward` and `ask`.

    Handlers run concurrently. One is cancelled when the client cancels its request.
    """

    def __init__(self, client: Channel, server: Channel) -> None:
        self.handlers: dict[str, Handler] = {}  # by method
        self.listeners: dict[str, Callable[[], object]] = {}  # to the server's notifications
        self.is_over = False  # once the server has hung up
        self._client, self._server = client, server
        self._handling: dict[Id, asyncio.Task[None]] = {}
        self._awaited: dict[Id | None, asyncio.Future[Message]] = {}
        self._cancelled: dict[Id | None, LateReply] = {}
        self._progress: dict[Id | None, float] = {}  # the most that the client has heard, by token
        self._muted: dict[Id | None, float] = {}  # up to where it is to hear none, likewise
        self._numbers = itertools.count()

    async def forward(
        self, request: Message, progress: bool = True, if_late: LateReply | None = None
    ) -> Message:
        """The server's reply. With `progress` off, the client hears nothing of the request.

        `if_late` gets the reply instead, should it come after the caller was cancelled.
        """
        reply = self._awaited[request.id] = asyncio.Future[Message]()
        token = as_id(request.meta.get("progressToken"))
        if token is not None:  # progress must only rise, and a retry's begins anew
            self._muted[token] = self._progress.get(token, -math.inf) if progress else math.inf
        self._server.send(request.line)
        try:
            return await reply
        except asyncio.CancelledError:
            if if_late:
                self._cancelled[request.id] = if_late
            if str(request.id).startswith(_OWN):  # the client's own notice names another id
                params = {"requestId": request.id}
                self._server.send(Message.of(method=_CANCELLED, params=params).line)
            raise
        finally:
            del self._awaited[request.id]
            self._muted.pop(token, None)

    async def ask(self, method: str, like: Message, **params: object) -> Message:
        return await self.forward(self.own(method, like, **params))

    def own(self, method: str, like: Message, **params: object) -> Message:
        """The proxy's own request. Since 2026-07-28 each must name the client, as `like` does."""
        if meta := {key: value for key, value in like.meta.items() if key != "progressToken"}:
            params["_meta"] = meta
        return Message.of(id=self._new_id(), method=method, params=params)

    def again(self, request: Message, **changes: object) -> Message:
        """No id may be used twice."""
        params = {**request.params, **changes}
        return Message.of(id=self._new_id(), method=request.method, params=params)

    def _new_id(self) -> str:
        return f"{_OWN}{next(self._numbers)}"

    async def run(self, on_hang_up: HangUp | None = None) -> None:
        """Until the server hangs up. `on_hang_up` is awaited if the client does so first."""
        try:
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(self._listen_to_client(tasks, on_hang_up))
                async for line in self._server.lines():
                    self._from_server(Message.parse(line))
                self.is_over = True
                for task in (listening, *self._handling.values()):
                    task.cancel()
                for reply in self._awaited.values():
                    reply.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _listen_to_client(self, tasks: asyncio.TaskGroup, on_hang_up: HangUp | None) -> None:
        async for line in self._client.lines():
            self._from_client(Message.parse(line), tasks)
        if self._handling:
            await asyncio.wait(self._handling.values(), timeout=_LAST_REPLIES)
        if on_hang_up:
            await on_hang_up()
        await self._server.close()

    def _from_client(self, message: Message, tasks: asyncio.TaskGroup) -> None:
        key = message.id
        if message.method in self.handlers and key is not None and key not in self._handling:
            self._handling[key] = tasks.create_task(self._handle(key, message))
            return
        if message.method == _CANCELLED:
            key = as_id(message.params.get("requestId"))
            if key is not None and key in self._handling:
                self._handling[key].cancel()
        self._server.send(message.line)

    async def _handle(self, key: Id, request: Message) -> None:
        try:
            reply = await self.handlers[str(request.method)](request)
        finally:
            del self._handling[key]
            self._progress.pop(as_id(request.meta.get("progressToken")), None)
        self._client.send(reply.line)

    def _from_server(self, message: Message) -> None:
        if message.method is None:
            if (awaited := self._awaiting(message.id)) and not awaited.done():
                awaited.set_result(message)
                return
            if_late = self._cancelled.pop(message.id, lambda _: True)
            if if_late(message) and not str(message.id).startswith(_OWN):
                self._client.send(message.line)
            return
        if listener := self.listeners.get(message.method):
            listener()
        if self._is_for_client(message):
            self._client.send(message.line)

    def _is_for_client(self, notification: Message) -> bool:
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

    def _awaiting(self, key: Id | None) -> asyncio.Future[Message] | None:
        """Some servers answer 7 with "7", and clients put up with it."""
        alike = (each for known, each in self._awaited.items() if str(known) == key)
        return self._awaited.get(key) or next(alike, None)
