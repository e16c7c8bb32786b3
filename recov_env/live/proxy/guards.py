"""`live.guard` around each of a server's tools."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from recov_env.core.calls.tool import Function, Tool, helpers_of, means_of, name_of
from recov_env.core.classifier import Classifier
from recov_env.core.classifier.failures import FailureReader
from recov_env.envs.live.settings import LiveSettings
from recov_env.faults import ToolError, WriteInDoubtError
from recov_env.guard.driving import Clock
from recov_env.guard.guard import Guard
from recov_env.live.proxy.catalog import Catalog
from recov_env.live.proxy.messages import Json, Message, as_list, as_object, tool_reply
from recov_env.live.proxy.relay import Handler, Relay
from recov_env.live.proxy.server_errors import ReplyClassifier, ServerError


@dataclasses.dataclass
class _Exchange:
    """One call of the client's. A guard serves many at once, each in its own task."""

    request: Message
    send: Handler
    skip: Callable[[float], object] | None
    calls: int = 0
    met_injection: bool = False  # in the last of its calls that failed


_exchange: ContextVar[_Exchange] = ContextVar("exchange")


class Guards:
    def __init__(
        self, relay: Relay, catalog: Catalog, settings: LiveSettings, classifier: Classifier
    ) -> None:
        self._relay, self._catalog = relay, catalog
        self._settings, self._classifier = settings, classifier
        # A guard outlives a change of the list, since it remembers the writes in doubt.
        self._guards: dict[str, tuple[Tool, Callable[..., Awaitable[Message]]]] = {}

    def serve_alone(self) -> None:
        async def list_page(request: Message) -> Message:
            return self.offered(await self._catalog.list_page(request))

        async def call(request: Message) -> Message:
            if request.tool_call is None:
                return await self._relay.forward(request)
            await self._catalog.update(request, request.tool_call.name)
            return await self.call(request, self._relay.forward)

        self._relay.handlers |= {"tools/list": list_page, "tools/call": call}

    def offered(self, page: Message) -> Message:
        """Where a helper's reply may stand in for a tool's, no output schema can be promised."""

        def loosened(entry: object) -> object:
            declared = self._catalog.declaration(str(as_object(entry).get("name")))
            if not (declared.check or declared.fallback):
                return entry
            return {key: value for key, value in as_object(entry).items() if key != "outputSchema"}

        listed = as_list(page.result.get("tools"))
        tools = list(map(loosened, listed))
        return page if tools == listed else page.with_result(tools=tools)

    async def call(
        self, request: Message, send: Handler, skip: Callable[[float], object] | None = None
    ) -> Message:
        """`send` may raise an injected fault. `skip` then passes the time, in place of sleep."""
        assert request.tool_call
        name, given = request.tool_call
        guard, arguments = self._guard(name), self._catalog.with_defaults(name, given)
        if guard is None or arguments is None or request.params.get("task") is not None:
            return await send(request)
        _exchange.set(_Exchange(request, send, skip))
        try:
            reply = await guard(**arguments)
        except ServerError as error:
            reply = error.reply
        except WriteInDoubtError as error:
            cause = error.__cause__
            words = cause.reply.words if isinstance(cause, ServerError) else cause
            because = f". Its last error was: {words}" if words else ""
            return tool_reply(request, f"Error: {error}{because}", is_error=True)
        return reply.answering(request)

    def _guard(self, name: str) -> Callable[..., Awaitable[Message]] | None:
        tool, (known, guard) = self._catalog.tools.get(name), self._guards.get(name, (None, None))
        if tool is None or tool == known:
            return guard
        roles = {"function": tool.function, **dict(helpers_of(tool))}
        remote: dict[str, Any] = {
            role: self._remote(tool, role, name_of(each)) for role, each in roles.items()
        }
        problem = self._settings.problem(name, means_of(tool))
        is_checked = tool.check is not None and tool.effect != "idempotent"
        classifier = ReplyClassifier(self._classifier, is_checked)
        inner, reader = dataclasses.replace(tool, **remote), FailureReader(classifier)
        guard = Guard(inner, problem, reader, clock=Clock(_sleep)).as_function()
        self._guards[name] = tool, guard
        return guard

    def _remote(self, tool: Tool, role: str, name: str) -> Function:
        async def function(**arguments: Any) -> Message | None:
            exchange = _exchange.get()
            call = self._request(exchange, tool, role, name, arguments)
            exchange.calls += 1
            try:
                return self._result(tool, role, arguments, call, await exchange.send(call))
            except (ServerError, ToolError) as error:
                exchange.met_injection = isinstance(error, ToolError)
                raise

        function.__name__ = name
        return function

    def _request(
        self, exchange: _Exchange, tool: Tool, role: str, name: str, arguments: Json
    ) -> Message:
        first = exchange.request
        if role != "function":
            given = self._catalog.for_helper(tool.name, role, arguments)
            return self._relay.own("tools/call", first, name=name, arguments=given)
        assert first.tool_call
        if arguments == self._catalog.with_defaults(name, first.tool_call.arguments):
            return self._relay.again(first) if exchange.calls else first
        # The guard has put back an earlier call's key.
        return self._relay.again(first, arguments=self._catalog.without_defaults(name, arguments))

    def _result(
        self, tool: Tool, role: str, arguments: Json, call: Message, reply: Message
    ) -> Message | None:
        """For a check, None if the write has not landed."""
        is_deferred = role != "function" and reply.result.get("resultType") == "task"
        if reply.asks_for_input or is_deferred:
            raise ServerError(call, reply, role)
        if role != "check":
            if reply.is_error:
                raise ServerError(call, reply, role)
            return reply
        landed = self._catalog.declaration(tool.name).shows_landed(reply, arguments)
        if landed is None:
            raise ServerError(call, reply, role)
        check = call.params["name"]
        words = f"{tool.name} has taken effect, but its result was lost. {check} gives:"
        return tool_reply(call, f"{words}\n{reply.words}") if landed else None


async def _sleep(seconds: float) -> None:
    """A real fault needs real time to pass, even in an episode."""
    exchange = _exchange.get()
    if exchange.skip and exchange.met_injection:
        exchange.skip(seconds)
    else:
        await asyncio.sleep(seconds)
