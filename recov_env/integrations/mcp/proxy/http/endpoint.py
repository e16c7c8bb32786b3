"""Single HTTP requests to an MCP endpoint, and their failures as replies for the client."""

import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

import httpx2

from recov_env.integrations.mcp.proxy.messages import (
    INTERNAL_ERROR,
    METHOD_NOT_FOUND,
    RpcMessage,
    batch_error,
    error_reply,
    tool_error,
)

_MOVED = 307, 308  # the redirects that keep a POST's body
_MOST_REDIRECTS = 3
_LONGEST_BODY = 300  # characters of an error's page that the client is shown
_SHORTEST_SECRET = 6  # hiding "1" or "eu" would only garble a message


class HttpEndpoint:
    def __init__(self, client: httpx2.AsyncClient, url: httpx2.URL, secrets: Iterable[str]) -> None:
        self._client, self._url = client, url
        self._secrets = [each for each in secrets if len(each) >= _SHORTEST_SECRET]

    @asynccontextmanager
    async def request(
        self,
        method: str,
        headers: Mapping[str, str],
        message: RpcMessage | None = None,
        *,
        may_idle: bool = False,
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response, with its body yet to be read. Any other is raised.

        A redirect within the origin is remembered, and followed unless that resends a tool call.
        """
        timeout = self._client.timeout
        timeout = (
            httpx2.Timeout(timeout.write, connect=timeout.connect, read=None)
            if may_idle
            else timeout
        )
        is_call = message is not None and message.method in ("tools/call", None)  # or a batch
        for redirects_left in range(0 if is_call else _MOST_REDIRECTS, -1, -1):
            async with self._client.stream(
                method,
                self._url,
                headers=headers,
                content=message.line if message else None,
                timeout=timeout,
                follow_redirects=False,
            ) as response:
                if response.is_success:
                    yield response
                    return
                with suppress(httpx2.RequestError):  # the status counts even with no body
                    await response.aread()
            if not (self._follow(response) and redirects_left):
                words = _describe(response)
                raise httpx2.HTTPStatusError(words, request=response.request, response=response)

    def _follow(self, response: httpx2.Response) -> bool:
        """Adopts a redirect, and gives whether it did. Credentials never go to another origin."""
        if response.status_code not in _MOVED or response.next_request is None:
            return False
        new, old = response.next_request.url, self._url
        if new.userinfo or (new.scheme, new.host, new.port) != (old.scheme, old.host, old.port):
            return False
        self._url = new
        return True

    def failure(self, request: RpcMessage, error: Exception) -> RpcMessage:
        """The reply that stands for a failed request. It carries the error, for a guard."""
        response = error.response if isinstance(error, httpx2.HTTPStatusError) else None
        own = RpcMessage.parse(as_line(self._hidden(body_of(response)))) if response else None
        words = self.words_for(error)
        if request.batch:
            return batch_error(request, INTERNAL_ERROR, words)
        if own and isinstance(own.error.get("code"), int) and "message" in own.error:
            reply = RpcMessage.of(id=request.id, error=own.error)  # a client negotiates by these
        elif request.method == "tools/call":
            reply = tool_error(request, f"Error: {words}")
        else:
            is_absent = response is not None and response.status_code == 404
            reply = error_reply(request, METHOD_NOT_FOUND if is_absent else INTERNAL_ERROR, words)
        return reply._replace(cause=error)

    def words_for(self, error: BaseException) -> str:
        if isinstance(error, httpx2.HTTPStatusError):
            body = " ".join(self._hidden(body_of(error.response)).split())[:_LONGEST_BODY]
            return self._hidden(str(error)) + (f": {body}" if body else "")
        if isinstance(error, httpx2.TimeoutException):
            return f"the request to the server timed out ({type(error).__name__})"
        if isinstance(error, httpx2.ConnectError):
            return self._hidden(f"could not connect to the server: {error}")
        if isinstance(error, ConnectionError):
            return f"{error}: {self.words_for(error.__cause__)}" if error.__cause__ else str(error)
        # The library's own words may quote a header.
        return f"the connection to the server broke ({type(error).__name__})"

    def _hidden(self, text: str) -> str:
        """The text with the credentials masked, since a server may quote those that it refuses."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def as_line(text: str) -> bytes:
    """JSON from HTTP as one line. Its line breaks can only have been between values."""
    return re.sub(r"[\r\n]", " ", text.strip()).encode() + b"\n"


def body_of(response: httpx2.Response) -> str:
    try:
        return response.text
    except httpx2.StreamError:
        return ""


def _describe(response: httpx2.Response) -> str:
    words = f"HTTP {response.status_code} {response.reason_phrase}".rstrip()
    if response.next_request:
        return f"{words} (a redirect to {response.next_request.url.host}, which was not followed)"
    wait = response.headers.get("retry-after")
    return f"{words} (Retry-After: {wait})" if wait else words
