"""The two proxies, guarding and scoring, each serving one connection from start to end."""

import asyncio
import dataclasses
import functools
import hashlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, Protocol

from recov_env.core.classifier import Classifier
from recov_env.envs.live.settings import LiveSettings
from recov_env.guard.events import log
from recov_env.integrations.mcp.proxy import process
from recov_env.integrations.mcp.proxy.catalog import Catalog
from recov_env.integrations.mcp.proxy.connection import Connection
from recov_env.integrations.mcp.proxy.declarations import ToolFile
from recov_env.integrations.mcp.proxy.guards import Guards, GuardSettings
from recov_env.integrations.mcp.proxy.recording import Recorder
from recov_env.integrations.mcp.proxy.relay import Channel, Peer, Relay

_SIGNAL_LAG = 0.2  # seconds by which a client may stop the server before it stops the proxy
_LAST_WRITES = 5  # seconds for the client to read what is left
_DIGEST_ROUNDS = 100_000  # slow, so that a password in an address is hard to guess from it


class ServerAddress(Protocol):
    """How to reach a server."""

    address: str  # all that tells it from another, which may hold a secret

    @property
    def name(self) -> str:
        """A part of the address that is safe to show."""

    def connected(self) -> AbstractAsyncContextManager[Peer]: ...

    def exit_status(self) -> int: ...


def scope_of(server: ServerAddress, label: str | None = None) -> str:
    """What the journal keeps a server's doubts under. It holds no secret of the address."""
    address = server.address.encode(errors="surrogateescape")
    digest = hashlib.pbkdf2_hmac("sha256", address, b"recov proxy", _DIGEST_ROUNDS, 6).hex()
    return f"{server.name}#{digest}" + ("" if label is None else f" ({label})")


@dataclasses.dataclass
class GuardingProxy:
    """A proxy that only guards: it injects nothing, and stores nothing but the journal."""

    settings: GuardSettings
    file: ToolFile

    def serve(self, server: ServerAddress) -> int:
        return asyncio.run(_serve(server, self.connect))

    async def connect(self, client: Peer, server: Peer, stop: asyncio.Event) -> None:
        relay, warn = Relay(client, server), functools.cache(log.warning)  # each once
        catalog = Catalog(relay, self.file, warn, has_faults=False, has_guard=True)
        Guards(relay, catalog, self.settings).serve_alone()
        async with _until_one_ends(relay.run(), stop.wait()):
            pass
        await _hang_up(client, stop)


@dataclasses.dataclass
class Proxy:
    """A proxy that injects faults, and stores how the client recovers."""

    settings: LiveSettings
    file: ToolFile
    has_controls: bool
    name: str
    out: Path
    warn: Callable[[str], object]
    classifier: Classifier = dataclasses.field(default_factory=Classifier)  # for a guard

    def __post_init__(self) -> None:
        settings = self.settings
        clock = settings.clock or ("virtual" if settings.turn_seconds else "real")
        if clock == "virtual" and not (self.has_controls or settings.turn_seconds):
            raise ValueError(
                "nothing would move a virtual clock: give --controls or --turn-seconds"
            )
        if settings.name_remedies and not self.has_controls:
            raise ValueError("--name-remedies adds to the instructions, which need --controls")
        if not self.name:
            raise ValueError("name must not be empty")
        self.settings = dataclasses.replace(settings, clock=clock)

    def serve(self, server: ServerAddress) -> int:
        """Serves a client on standard input and output, and gives the server's exit status."""
        with closing(self.recorder()) as recorder:

            def connect(client: Peer, peer: Peer, stop: asyncio.Event) -> Awaitable[None]:
                return self.connect(client, peer, recorder, stop)

            return asyncio.run(_serve(server, connect))

    def recorder(self) -> Recorder:
        declared = self.file.model_dump(exclude_defaults=True).get("tools", {})
        tools = {"declared": declared, "controls": self.has_controls}
        name = f"{self.name}, guarded" if self.settings.guarded else self.name
        return Recorder(self.out, name, self.settings, tools, self.warn)

    async def connect(
        self, client: Peer, server: Peer, recorder: Recorder, stop: asyncio.Event
    ) -> None:
        """Relays one connection until the server hangs up, or `stop` is set."""
        relay = Relay(client, server)
        connection = Connection(relay, recorder, self.file, self.has_controls, self.classifier)
        jobs = relay.run(on_hang_up=connection.end), recorder.keep_current(), stop.wait()
        async with _until_one_ends(*jobs):
            await connection.end(server_died=await _has_server_died(recorder, stop))
        await _hang_up(client, stop)


async def _serve(
    server: ServerAddress, connect: Callable[[Peer, Peer, asyncio.Event], Awaitable[None]]
) -> int:
    stop = process.stop_signal()
    async with server.connected() as peer:
        # Not sys.stdin itself: Python could not exit while a thread is reading that.
        stdin = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
        stdout = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
        await connect(Channel(stdin, stdout), peer, stop)
        return 0 if stop.is_set() else server.exit_status()


@asynccontextmanager
async def _until_one_ends(*jobs: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Runs the jobs, and enters the block when one ends. The others go on until it has run."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        yield
    finally:
        for task in tasks:
            task.cancel()


async def _hang_up(client: Peer, stop: asyncio.Event) -> None:
    if not stop.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(client.close(), _LAST_WRITES)


async def _has_server_died(recorder: Recorder, stop: asyncio.Event) -> bool:
    """Whether it ended an episode by itself, and was not stopped along with the proxy."""
    if recorder.tracker is None or recorder.tracker.ended:
        return False
    with suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), _SIGNAL_LAG)
    return not stop.is_set()
