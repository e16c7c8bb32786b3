"""The guard around each of a server's tools, and its outcomes as replies to the client."""

import asyncio
import dataclasses
import inspect
import json
import keyword
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any, NamedTuple

from recov_env.core.classifier import Classifier
from recov_env.core.tools.tool import Function, Tool, can_duplicate, helpers_of, name_of, spec_of
from recov_env.envs.live.guarded import EpisodeClock
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.faults import ToolError
from recov_env.guard import wording
from recov_env.guard.driving import GuardClock
from recov_env.guard.events import log
from recov_env.guard.guard import Guard
from recov_env.guard.journal.journal import JournalError
from recov_env.guard.journal.locating import MEMORY
from recov_env.guard.write import Accepted
from recov_env.integrations.mcp.proxy.catalog import Catalog
from recov_env.integrations.mcp.proxy.messages import (
    Json,
    RpcMessage,
    as_list,
    as_object,
    tool_error,
    tool_reply,
)
from recov_env.integrations.mcp.proxy.relay import Handler, Relay
from recov_env.integrations.mcp.proxy.server_errors import ReplyReader, ServerError


@dataclasses.dataclass
class ClientCall:
    """One call of the client's. A guard serves many at once, each in its own task.

    The guard is given each reply as data, so that it reads it as it would a function's result.
    """

    request: RpcMessage
    send: Handler
    was_sent: bool = False
    met_injection: bool = False  # in the last of its calls that failed
    results: list[tuple[object, str, RpcMessage]] = dataclasses.field(default_factory=list)

    def source_of(self, result: object) -> tuple[str, RpcMessage]:
        """The role and the reply that the guard's result came from."""
        return next((role, reply) for each, role, reply in self.results[::-1] if each is result)


current_call: ContextVar[ClientCall] = ContextVar("current_call")


def _as_parameter(argument: str) -> str:
    """A Python name for an argument such as "from" or "order-id", which no other one gets."""
    is_plain = argument.isidentifier() and not keyword.iskeyword(argument) and argument[0] != "_"
    return argument if is_plain else f"_{argument.encode(errors='surrogatepass').hex()}"


def _with_stand_ins(tool: Tool, relay: Relay, catalog: Catalog) -> Tool:
    """The tool with functions that call the server."""
    roles = {"function": tool.function, **dict(helpers_of(tool))}
    functions: dict[str, Any] = {
        role: _stand_in(tool.name, role, name_of(each), relay, catalog)
        for role, each in roles.items()
    }
    defaults = catalog.defaults(tool.name)
    # The signatures tell the guard the schema's defaults, and what the check is asked about.
    functions["function"].__signature__ = _signature(defaults, takes_others=True)
    if tool.check:
        declared = catalog.declaration(tool.name)
        shared = catalog.defaults(name_of(tool.check)).keys() - declared.check_arguments.keys()
        asked = dict.fromkeys(sorted({*shared, *declared.placeholders}))
        functions["check"].__signature__ = _signature(asked, takes_others=False)
    key = tool.key and _as_parameter(tool.key)
    same = tool.same and [_as_path(path, defaults) for path in tool.same]
    return dataclasses.replace(tool, key=key, same=same, **functions)


def _as_path(path: str, arguments: Collection[str]) -> str:
    argument, dot, fields = (path, "", "") if path in arguments else path.partition(".")
    return _as_parameter(argument) + dot + fields


def _signature(defaults: Json, takes_others: bool) -> inspect.Signature:
    parameters = [
        inspect.Parameter(_as_parameter(name), inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in defaults.items()
    ]
    others = inspect.Parameter("_others", inspect.Parameter.VAR_KEYWORD)
    return inspect.Signature(parameters + [others] * takes_others)


def _stand_in(tool: str, role: str, name: str, relay: Relay, catalog: Catalog) -> Function:
    declared = catalog.declaration(tool)

    def request_for(current: ClientCall, given: Json) -> RpcMessage:
        if role != "function":
            arguments = catalog.for_helper(tool, role, given)
            return relay.own("tools/call", current.request, name=name, arguments=arguments)
        was_sent, current.was_sent = current.was_sent, True
        return relay.again(current.request) if was_sent else current.request

    def data_of(call: RpcMessage, reply: RpcMessage, given: Json) -> object:
        if reply.asks_for_input or (role != "function" and reply.is_task):
            raise ServerError(call, reply)
        if role == "check" and (declared.found or declared.not_found):
            landed = declared.shows_landed(reply, {**catalog.defaults(tool), **given})
            if landed is not None:
                return landed
        if reply.is_error:
            assert call.tool_call
            raise ServerError(call, reply, catalog.lacks_argument(*call.tool_call))
        return Accepted() if reply.is_task else reply.value

    async def function(**_: Any) -> object:
        current = current_call.get()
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


class GuardSettings(NamedTuple):
    live: LiveSettings  # for its noise and its costs
    classifier: Classifier
    journal: str = MEMORY  # a location
    scope: str = ""  # the server's, to which each tool adds its name


class Guards:
    def __init__(
        self,
        relay: Relay,
        catalog: Catalog,
        settings: GuardSettings,
        tracker: Callable[[], Tracker] | None = None,
    ) -> None:
        """Guards the relay's tools. `tracker` gives the episode's, if faults are injected."""
        self._relay, self._catalog = relay, catalog
        self._settings, self._tracker = settings, tracker
        self._guards: dict[str, tuple[object, Function]] = {}  # each with what it was made from
        self._writing: dict[str, asyncio.Future[bool]] = {}  # by request: whether it succeeds
        self._tasks: dict[str, Accepted] = {}  # writes that the server is working on, by task id
        relay.handlers |= dict.fromkeys(("tasks/get", "tasks/result"), self._follow_task)

    async def _follow_task(self, request: RpcMessage) -> RpcMessage:
        """Passes on a question about a task, and settles its write once that has succeeded."""
        reply = await self._relay.forward(request)
        is_over = request.method == "tasks/result" or reply.result.get("status") == "completed"
        has_failed = reply.is_error or as_object(reply.result.get("result")).get("isError")
        task = str(request.params.get("taskId"))
        if is_over and not has_failed and (accepted := self._tasks.pop(task, None)):
            await asyncio.to_thread(accepted.confirm)
        return reply

    def serve_alone(self) -> None:
        async def list_page(request: RpcMessage) -> RpcMessage:
            return self.offered(await self._catalog.list_page(request))

        async def call(request: RpcMessage) -> RpcMessage:
            if request.tool_call is None:
                return await self._relay.forward(request)
            await self._catalog.update(request, request.tool_call.name)
            return await self.call(request, self._relay.forward)

        self._relay.handlers |= {"tools/list": list_page, "tools/call": call}

    def offered(self, page: RpcMessage) -> RpcMessage:
        """A page of tools, with no output schema where a helper's reply may stand in."""

        def loosened(entry: object) -> object:
            declared = self._catalog.declaration(str(as_object(entry).get("name")))
            if not (declared.check or declared.fallback):
                return entry
            return {key: value for key, value in as_object(entry).items() if key != "outputSchema"}

        listed = as_list(page.result.get("tools"))
        tools = list(map(loosened, listed))
        return page if tools == listed else page.with_result(tools=tools)

    async def call(self, request: RpcMessage, send: Handler) -> RpcMessage:
        """The one reply to a tool call. `send` may raise an injected fault."""
        assert request.tool_call
        tool = self._catalog.guarded(request.tool_call.name)
        if not can_duplicate(tool):
            return await self._guarded(tool, request, send)
        # The same write under the same id is a repeat, even if the first meets no fault.
        key = json.dumps([request.id, request.tool_call], sort_keys=True)
        while first := self._writing.get(key):
            if await asyncio.shield(first):
                why = "the same call with the same request id was under way, and has succeeded"
                return tool_error(request, f"Error: {tool.name} was not sent again: {why}.")
        succeeds, reply = self._writing.setdefault(key, asyncio.Future()), None
        try:
            reply = await self._guarded(tool, request, send)
            return reply
        finally:
            del self._writing[key]
            succeeds.set_result(not (reply is None or reply.is_error or reply.asks_for_input))

    async def _guarded(self, tool: Tool, request: RpcMessage, send: Handler) -> RpcMessage:
        assert request.tool_call
        arguments = {
            _as_parameter(name): each for name, each in request.tool_call.arguments.items()
        }
        current_call.set(current := ClientCall(request, send))
        try:
            result = await self._guard(tool)(**arguments)
        except (ServerError, ToolError, JournalError) as error:
            return _as_reply(error, request)
        role, reply = current.source_of(result)
        if isinstance(result, Accepted) and can_duplicate(tool):
            self._tasks[str(as_object(reply.result.get("task", reply.result)).get("taskId"))] = (
                result
            )
        if role == "function" or (role == "fallback" and not request.asks_for_task):
            return reply.answering(request)
        helper = self._catalog.declaration(tool.name).helpers[role]
        how = "but its result was lost" if role == "check" else "by its fallback"
        words = f"{tool.name} has taken effect, {how}. {helper} gives:\n{reply.words}"
        return tool_error(request, words) if request.asks_for_task else tool_reply(request, words)

    def _guard(self, tool: Tool) -> Function:
        """The tool's guard, which knows its health and so outlives changes to other tools."""
        settings, catalog = self._settings, self._catalog
        declared = catalog.declaration(tool.name)
        source = tool, catalog.defaults(tool.name), catalog.defaults(declared.check or "")
        known = self._guards.get(tool.name)
        if known is None or known[0] != source:
            inner = _with_stand_ins(tool, self._relay, catalog)
            guard = Guard(
                inner,
                settings.live.problem(tool.name, spec_of(tool)),
                ReplyReader(settings.classifier, tool.atomic),
                journal=settings.journal,
                scope=f"{settings.scope} {tool.name}".lstrip(),
                precheck=declared.precheck,
                clock=_ScoringClock(self._tracker(), inner) if self._tracker else GuardClock(),
            )
            known = self._guards[tool.name] = source, guard.as_function()
        return known[1]


class _ScoringClock(EpisodeClock):
    """An episode's clock that allows for a helper's own injected fault, as it is a tool too."""

    def _sleep(self, seconds: float) -> object:
        if not current_call.get().met_injection:
            return super()._sleep(seconds)
        self._tracker.sleep(seconds)
        return None


def _as_reply(error: Exception, request: RpcMessage) -> RpcMessage:
    """A guard's error as a reply. The tool's own passes as sent, and a helper's is named."""
    notes = getattr(error, "__notes__", [])
    for note in notes:
        log.warning("%s", note)
    if not isinstance(error, ServerError):
        words, cause = wording.as_reply(error), error.__cause__
        last = cause.reply.words if isinstance(cause, ServerError) else cause
        return tool_error(request, f"{words} Its last error was: {last}" if last else words)
    name, failed = request.params["name"], error.call.params["name"]
    if failed == name:
        return error.reply.answering(request)
    said = error.reply.words if error.reply.is_error else "it gave no result at once"
    opening = " ".join(notes) or f"{name} failed."
    return tool_error(request, f"Error: {opening} Its helper {failed} failed with: {said}")
