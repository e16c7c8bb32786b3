"""Where an HTTP server is, and the credentials for it. No message here quotes either."""

import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager

import httpx2

from recov_env._util.errors import real_number
from recov_env.integrations.mcp.proxy.http.endpoint import HttpEndpoint
from recov_env.integrations.mcp.proxy.http.peer import HttpPeer

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SET_BY_PROXY = re.compile(r"accept|content-(type|length)|last-event-id|mcp-.*", re.IGNORECASE)
_CONNECTING = 10  # seconds
# Less than servers keep one. A write on a connection that is just closing would be left in doubt.
_IDLE_CONNECTION = 1  # seconds


def headers_from(pairs: Iterable[str]) -> dict[str, str]:
    """The headers that "HEADER=VARIABLE" texts name, with their values from the environment."""
    headers = {}
    for pair in pairs:
        name, _, variable = pair.partition("=")
        if not (variable and _HEADER_NAME.fullmatch(name)):
            raise ValueError("--header-env must look like Authorization=NAME_OF_A_VARIABLE")
        if _SET_BY_PROXY.fullmatch(name):
            raise ValueError(f"--header-env: the proxy sets {name} itself")
        value = os.environ.get(variable, "").strip()
        if not value:
            raise ValueError(f"--header-env: the variable for {name} is empty or not set")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"--header-env: the variable for {name} must be one line of ASCII")
        headers[name] = value
    return headers


class HttpServer:
    """A server at a URL. `timeout` is the seconds of silence after which a request has failed."""

    def __init__(
        self, url: str, headers: Mapping[str, str], timeout: float, warn: Callable[[str], object]
    ) -> None:
        try:
            given = httpx2.URL(url)
        except httpx2.InvalidURL:
            given = httpx2.URL()
        if given.scheme not in ("http", "https") or not given.host or (given.port or 0) > 65535:
            raise ValueError("--url must look like https://example.com/mcp")
        self._url = given.copy_with(userinfo=b"", fragment=None)
        self._login = (given.username, given.password) if given.userinfo else None
        self._headers, self._warn = headers, warn
        self._timeout = real_number("timeout", timeout, 1e-3, 1e9)
        self.address = str(self._url)
        self.name = self._url.netloc.decode()  # a path or a query may hold a secret

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[HttpPeer]:
        """Opens a peer for the server, which sends nothing until the client does."""
        client = httpx2.AsyncClient(
            auth=self._login,
            headers=self._headers,
            timeout=httpx2.Timeout(self._timeout, connect=min(_CONNECTING, self._timeout)),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_CONNECTION),
        )
        async with client:
            peer = HttpPeer(HttpEndpoint(client, self._url, self._secrets()), self._warn)
            try:
                yield peer
            finally:
                await peer.end()

    def exit_status(self) -> int:
        return 0

    def _secrets(self) -> list[str]:
        tokens = [value.split()[-1] for value in self._headers.values()]  # after any "Bearer"
        return [*tokens, *(self._login or ()), *self._url.params.values()]
