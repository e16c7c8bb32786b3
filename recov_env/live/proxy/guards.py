"""The guard around each of a server's tools, and its outcomes as replies to the client."""

import asyncio
import json
from collections.abc import Callable
from typing import NamedTuple

from recov_env.core.calls.tool import Function, Tool, can_duplicate, means_of
from recov_env.core.classifier import Classifier
from recov_env.envs.live.guarded import EpisodeClock
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.faults import ToolError
from recov_env.guard import wording
from recov_env.guard.driving import Clock
from recov_env.guard.events import log
from recov_env.guard.guard import Guard
from recov_env.guard.journal.journal import JournalError
from recov_env.guard.journal.locating import MEMORY
from recov_env.live.proxy.catalog import Catalog
from recov_env.live.proxy.messages import Message, as_list, as_object, tool_error, tool_reply
from recov_env.live.proxy.relay import Handler, Relay
from recov_env.live.proxy.server_errors import ReplyReader, ServerError
from recov_env.live.proxy.stand_ins import Exchange, as_parameter, exchange, with_stand_ins


class GuardSettings(NamedTuple):
    live: LiveSettings  # for its noise and its terms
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
        """`tracker` gives that of the episode, if faults are injected."""
        self._relay, self._catalog = relay, catalog
        self._settings, self._tracker = settings, tracker
        self._guards: dict[str, tuple[object, Function]] = {}  # each with what it was made from
        self._writing: dict[str, asyncio.Future[bool]] = {}  # by request: whether it succeeds
        relay.refuses_batches = True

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

    async def call(self, request: Message, send: Handler) -> Message:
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

    async def _guarded(self, tool: Tool, request: Message, send: Handler) -> Message:
        assert request.tool_call
        arguments = {as_parameter(name): each for name, each in request.tool_call.arguments.items()}
        exchange.set(current := Exchange(request, send))
        try:
            role, reply = current.source_of(await self._guard(tool)(**arguments))
        except (ServerError, ToolError, JournalError) as error:
            return _as_reply(error, request)
        if role == "function" or (role == "fallback" and not request.asks_for_task):
            return reply.answering(request)
        helper = self._catalog.declaration(tool.name).helpers[role]
        how = "but its result was lost" if role == "check" else "by its fallback"
        words = f"{tool.name} has taken effect, {how}. {helper} gives:\n{reply.words}"
        return tool_error(request, words) if request.asks_for_task else tool_reply(request, words)

    def _guard(self, tool: Tool) -> Function:
        """It outlives a change to the rest of the list, since it knows the tool's health."""
        settings, catalog = self._settings, self._catalog
        declared = catalog.declaration(tool.name)
        source = tool, catalog.defaults(tool.name), catalog.defaults(declared.check or "")
        known = self._guards.get(tool.name)
        if known is None or known[0] != source:
            inner = with_stand_ins(tool, self._relay, catalog)
            guard = Guard(
                inner,
                settings.live.problem(tool.name, means_of(tool)),
                ReplyReader(settings.classifier, tool.atomic),
                journal=settings.journal,
                scope=f"{settings.scope} {tool.name}".lstrip(),
                precheck=declared.precheck,
                clock=_ScoringClock(self._tracker(), inner) if self._tracker else Clock(),
            )
            known = self._guards[tool.name] = source, guard.as_function()
        return known[1]


class _ScoringClock(EpisodeClock):
    """A helper is one of the server's tools, so it can have an injected fault of its own."""

    def _sleep(self, seconds: float) -> object:
        if not exchange.get().met_injection:
            return super()._sleep(seconds)
        self._tracker.sleep(seconds)
        return None


def _as_reply(error: Exception, request: Message) -> Message:
    """The tool's own error passes as it was sent. A helper's must not pass for the tool's."""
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
