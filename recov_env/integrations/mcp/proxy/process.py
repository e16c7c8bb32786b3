"""The server's process, and the signals that would have reached it with no proxy in between."""

import asyncio
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import PurePath

from recov_env.integrations.mcp.proxy.relay import Channel

_GRACE = 1  # seconds to exit, at each step. Clients give the proxy itself about two.
# These say nothing of the server, which their first argument names.
_LAUNCHERS = re.compile(r"(npx|bunx|uvx|node|python[\d.]*)(\.exe|\.cmd)?")
_BARE_FLAGS = "-y", "--yes", "-m", "-u"


class StdioServer:
    """A server that the proxy starts, and talks to on its standard input and output."""

    def __init__(self, command: Sequence[str]) -> None:
        self.address = shlex.join(command)
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def name(self) -> str:
        """The program, or what it launches. Any other argument may be a secret."""
        program = PurePath(self._command[0]).name
        first = next((each for each in self._command[1:] if each not in _BARE_FLAGS), "")
        is_launched = _LAUNCHERS.fullmatch(program) and re.fullmatch(r"(?!-)[\w@./-]+", first)
        return PurePath(first).name if is_launched else program

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Channel]:
        """Starts the server, on the proxy's stderr and in its process group, which clients kill."""
        name, *arguments = self._command
        program, pipe = shutil.which(name) or name, subprocess.PIPE  # on Windows, npx is npx.cmd
        try:
            process = subprocess.Popen([program, *arguments], stdin=pipe, stdout=pipe)
        except OSError as error:
            raise ValueError(f"cannot start the server, {name}: {error.strerror}") from None
        assert process.stdin
        assert process.stdout
        self._process = process
        try:
            yield Channel(process.stdout, process.stdin)
        finally:
            process.terminate()
            if _exit_status(process) is None:
                process.kill()
                process.wait()

    def exit_status(self) -> int:
        return (_exit_status(self._process) or 0) if self._process else 0


def _exit_status(process: subprocess.Popen[bytes]) -> int | None:
    """The exit status as a shell gives it, or None if the process does not exit soon."""
    try:
        status = process.wait(_GRACE)
    except subprocess.TimeoutExpired:
        return None
    return status if status >= 0 else 128 - status


def stop_signal() -> asyncio.Event:
    """An event that is set when the proxy is told to stop."""
    stop = asyncio.Event()
    with suppress(AttributeError):  # Windows has no SIGHUP, and stops a process with no notice
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
