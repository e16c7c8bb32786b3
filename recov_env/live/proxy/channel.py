"""Lines to and from one peer. Threads do the waiting, since asyncio cannot on every system."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import IO, Any, Protocol

from recov_env.live.proxy.messages import Message


class Peer(Protocol):
    """The client or the server, as the relay sees it."""

    def messages(self) -> AsyncIterator[Message]:
        """Until the peer hangs up."""

    def send(self, message: Message) -> None: ...

    async def close(self) -> None:
        """Hangs up, once all that was sent has been written."""


class Channel:
    """Lines can have any length, and a peer that is slow to read holds up nobody else."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._loop = asyncio.get_running_loop()
        self._received: asyncio.Queue[bytes] = asyncio.Queue()  # in both, b"" is the end
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closed = asyncio.Event()
        threading.Thread(target=self._read, args=(incoming,), daemon=True).start()
        threading.Thread(target=self._write, args=(outgoing,), daemon=True).start()

    async def messages(self) -> AsyncIterator[Message]:
        while line := await self._received.get():
            yield Message.parse(line)
            await asyncio.sleep(0)  # a task that this line woke runs first, so order is kept

    def send(self, message: Message) -> None:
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
