"""A server's tool as the functions that a guard takes. They send the client's own arguments."""

import dataclasses
import inspect
import keyword
from collections.abc import Collection
from contextvars import ContextVar
from typing import Any

from recov_env.core.calls.tool import Function, Tool, helpers_of, name_of
from recov_env.faults import ToolError
from recov_env.live.proxy.catalog import Catalog
from recov_env.live.proxy.messages import Json, Message
from recov_env.live.proxy.relay import Handler, Relay
from recov_env.live.proxy.server_errors import ServerError


@dataclasses.dataclass
class Exchange:
    """One call of the client's. A guard serves many at once, each in its own task.

    The guard is given each reply as data, so that it reads it as it would a function's result.
    """

    request: Message
    send: Handler
    was_sent: bool = False
    met_injection: bool = False  # in the last of its calls that failed
    results: list[tuple[object, str, Message]] = dataclasses.field(default_factory=list)

    def source_of(self, result: object) -> tuple[str, Message]:
        """The role and the reply that the guard's result came from."""
        return next((role, reply) for each, role, reply in self.results[::-1] if each is result)


exchange: ContextVar[Exchange] = ContextVar("exchange")


def as_parameter(argument: str) -> str:
    """A Python name for an argument such as "from" or "order-id", which no other one gets."""
    is_plain = argument.isidentifier() and not keyword.iskeyword(argument) and argument[0] != "_"
    return argument if is_plain else f"_{argument.encode(errors='surrogatepass').hex()}"


def with_stand_ins(tool: Tool, relay: Relay, catalog: Catalog) -> Tool:
    """Their signatures tell the guard the schema's defaults, and what the check is asked about."""
    roles = {"function": tool.function, **dict(helpers_of(tool))}
    functions: dict[str, Any] = {
        role: _stand_in(tool.name, role, name_of(each), relay, catalog)
        for role, each in roles.items()
    }
    defaults = catalog.defaults(tool.name)
    functions["function"].__signature__ = _signature(defaults, takes_others=True)
    if tool.check:
        declared = catalog.declaration(tool.name)
        shared = catalog.defaults(name_of(tool.check)).keys() - declared.check_arguments.keys()
        asked = dict.fromkeys(sorted({*shared, *declared.placeholders}))
        functions["check"].__signature__ = _signature(asked, takes_others=False)
    key = tool.key and as_parameter(tool.key)
    same = tool.same and [_as_path(path, defaults) for path in tool.same]
    return dataclasses.replace(tool, key=key, same=same, **functions)


def _as_path(path: str, arguments: Collection[str]) -> str:
    argument, dot, fields = (path, "", "") if path in arguments else path.partition(".")
    return as_parameter(argument) + dot + fields


def _signature(defaults: Json, takes_others: bool) -> inspect.Signature:
    parameters = [
        inspect.Parameter(as_parameter(name), inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in defaults.items()
    ]
    others = inspect.Parameter("_others", inspect.Parameter.VAR_KEYWORD)
    return inspect.Signature(parameters + [others] * takes_others)


def _stand_in(tool: str, role: str, name: str, relay: Relay, catalog: Catalog) -> Function:
    declared = catalog.declaration(tool)

    def request_for(current: Exchange, given: Json) -> Message:
        if role != "function":
            arguments = catalog.for_helper(tool, role, given)
            return relay.own("tools/call", current.request, name=name, arguments=arguments)
        was_sent, current.was_sent = current.was_sent, True
        return relay.again(current.request) if was_sent else current.request

    def data_of(call: Message, reply: Message, given: Json) -> object:
        if reply.asks_for_input or (role != "function" and reply.is_task):
            raise ServerError(call, reply)
        if role == "check" and (declared.found or declared.not_found):
            landed = declared.shows_landed(reply, {**catalog.defaults(tool), **given})
            if landed is not None:
                return landed
        if reply.is_error:
            assert call.tool_call
            raise ServerError(call, reply, catalog.lacks_argument(*call.tool_call))
        return reply.value

    async def function(**_: Any) -> object:
        current = exchange.get()
        assert current.request.tool_call
        given = current.request.tool_call.arguments
        call = request_for(current, given)
        try:
            reply = await current.send(call)
            result = data_of(call, reply, given)
        except (ServerError, ToolError) as error:
            current.met_injection = isinstance(error, ToolError)
            raise
        current.results.append((result, role, reply))
        return result

    function.__name__ = name
    return function
