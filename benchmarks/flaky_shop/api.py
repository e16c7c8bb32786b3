"""The shop's tools, as an agent's author would write them over httpx."""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import httpx

from flaky_shop.server import RESET, STALL, Shop, serving
from recov_env import live

TIMEOUT = 5  # simulated seconds, as httpx has by default
WRITTEN = {
    "refund": "refunds",
    "book_courier": "couriers",
    "send_receipt": "receipts",
    "charge": "charges",
}
SHARED_CHECKS = {"refund"}  # the tools whose check may find another write than the call's own

Send = Callable[[Shop, str, str, str, str | None], httpx.Response]  # method, path, token, key


class Request(NamedTuple):
    method: str
    resource: str
    sent: float
    ended: float
    error: httpx.HTTPError | None

    @property
    def is_check(self) -> bool:
        return self.method == "GET" and self.resource in WRITTEN.values()


class Api:
    def __init__(
        self, shop: Shop, send: Send, token: str, on_request: Callable[[str, Request], None]
    ) -> None:
        self._shop, self._send, self._on_request = shop, send, on_request
        self.token = token

    def tools(self) -> list[live.Tool]:
        """With their effects and helpers, which every client is given."""
        tool = functools.partial(live.Tool, reauth=self.refresh)
        return [
            tool(self.get_order, "read"),
            tool(self.get_stock, "read", fallback=self.ask_mirror),
            tool(self.refund, "write", check=self.find_refund),
            tool(self.book_courier, "write", check=self.find_courier),
            tool(self.send_receipt, "write"),
            tool(self.charge, "keyed", key="order", same=["order"]),
        ]

    def get_order(self, order: str) -> Any:
        return self._request("GET", "orders", order)

    def get_stock(self, order: str) -> Any:
        return self._request("GET", "stock", order)

    def ask_mirror(self, order: str) -> Any:
        return self._request("GET", "mirror", order)

    def refund(self, order: str) -> Any:
        return self._request("POST", "refunds", order)

    def find_refund(self, order: str) -> Any:
        return self._request("GET", "refunds", order)

    def book_courier(self, order: str) -> Any:
        return self._request("POST", "couriers", order)

    def find_courier(self, order: str) -> Any:
        return self._request("GET", "couriers", order)

    def send_receipt(self, order: str) -> Any:
        return self._request("POST", "receipts", order)

    def charge(self, order: str) -> Any:
        return self._request("POST", "charges", order, key=order)

    def refresh(self, order: str) -> None:
        self.token = self._request("GET", "token", order)

    def _request(self, method: str, resource: str, order: str, key: str | None = None) -> Any:
        sent, error = time.monotonic(), None
        try:
            reply = self._send(self._shop, method, f"/{resource}/{order}", self.token, key)
            return reply.raise_for_status().json()
        except httpx.HTTPError as failure:
            error = failure
            raise
        finally:
            seconds = TIMEOUT if isinstance(error, httpx.TimeoutException) else self._shop.latency
            self._on_request(order, Request(method, resource, sent, sent + seconds, error))
            time.sleep(seconds)


@contextmanager
def over_http() -> Iterator[Send]:
    """No reply that will come is ever timed out, however busy the machine is."""
    limits = httpx.Limits(keepalive_expiry=None)
    with serving() as server, httpx.HTTPTransport(limits=limits) as transport:

        def send(shop: Shop, method: str, path: str, token: str, key: str | None) -> httpx.Response:
            server.shop = shop
            url, timeouts = f"http://127.0.0.1:{server.server_port}{path}", dict[str, float]()
            headers = {"Authorization": f"Bearer {token}"}
            headers |= {"Idempotency-Key": key} if key else {}
            request = httpx.Request(method, url, headers=headers, extensions={"timeout": timeouts})
            with closing(transport.handle_request(request)) as reply:
                if reply.status_code == 202:  # it has stalled, so the real wait can be short
                    timeouts["read"] = 0.001
                reply.request = request
                reply.read()
            return reply

        yield send


def directly(shop: Shop, method: str, path: str, token: str, key: str | None) -> httpx.Response:
    """The same replies with no socket, which makes the search for tenacity's settings cheap."""
    status, body, retry_after = shop.handle(method, path, token, key)
    if status == RESET:
        raise httpx.ReadError("Connection reset by peer")
    if status == STALL:
        raise httpx.ReadTimeout("timed out")
    return _response(method, status, body, retry_after)


@functools.lru_cache(maxsize=8192)
def _response(
    method: str, status: int, body: str | None, retry_after: int | None
) -> httpx.Response:
    return httpx.Response(
        status,
        headers={} if retry_after is None else {"Retry-After": str(retry_after)},
        text=f'"{body}"' if body else "null",
        request=httpx.Request(method, "http://127.0.0.1"),
    )


def status_of(error: BaseException | None) -> int | None:
    return error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None


def retry_after_of(error: BaseException | None) -> int | None:
    if isinstance(error, httpx.HTTPStatusError) and "Retry-After" in error.response.headers:
        return int(error.response.headers["Retry-After"])
    return None
