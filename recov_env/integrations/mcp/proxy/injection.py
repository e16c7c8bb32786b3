"""Which call a tool call is, and what becomes of it in an episode: it runs, fails or runs late."""

import asyncio
import dataclasses
import functools
import json
from collections.abc import Sequence
from contextlib import suppress

from recov_env.core.actions import Action
from recov_env.core.classifier.echoes import Echoes
from recov_env.core.classifier.results import reports_failure
from recov_env.core.incidents.rules import REAL_ERROR
from recov_env.core.outcomes import EpisodeEnded
from recov_env.core.tools.arguments import Parameters
from recov_env.core.tools.matching import Identity, fingerprint
from recov_env.core.tools.tool import Tool, name_of
from recov_env.envs.live.incident import LateWrite, LiveCall, LiveIncident, LoggedAction, Toolbox
from recov_env.envs.live.ledger import Fate, Write
from recov_env.envs.live.replay import belief_after
from recov_env.envs.live.tracker import Disposition
from recov_env.integrations.mcp.proxy.catalog import Catalog
from recov_env.integrations.mcp.proxy.messages import Json, RpcMessage
from recov_env.integrations.mcp.proxy.recording import Recorder
from recov_env.integrations.mcp.proxy.relay import Relay
from recov_env.integrations.mcp.proxy.server_errors import ServerError

_GATHERING = 0.05  # seconds that a first error waits, for calls that were sent along with it
_MOST_GATHERINGS = 10  # so that a busy client still gets its error
_LAST_WRITES = 5  # seconds that the server gets for the writes in flight, at the end


class ServerToolbox(Toolbox):
    def __init__(self, catalog: Catalog, incidents: Sequence[LiveIncident]) -> None:
        """Keeps `incidents`, the episode's own list, and so sees it grow."""
        super().__init__()
        self._catalog, self._incidents = catalog, incidents

    def parameters(self, name: str) -> Parameters:
        parameters = super().parameters(name)
        # The functions are stand-ins that take anything, so the schema tells the rest.
        parameters.defaults = dict(self._catalog.defaults(name))
        declarations = (self._catalog.declaration(tool) for tool in self.tools)
        fixed = {n for each in declarations if each.check == name for n in each.check_arguments}
        parameters.names = [each for each in parameters.defaults if each not in fixed]
        return parameters

    def identity(self, call: LiveCall, tool: Tool) -> Identity:
        # A check's identity is asked for only once its tool has had an incident.
        if tool.check and call.name == name_of(tool.check) and tool.name not in call.identities:
            arguments = self._in_terms_of(tool, call)
            found = fingerprint(tool, Parameters(tool.check), arguments)
            call.identities[tool.name] = Identity(found, (), arguments)
        return super().identity(call, tool)

    def write_of(self, incident: LiveIncident) -> Json:
        """The arguments of the call that failed, with its tool's defaults."""
        return {**self._catalog.defaults(incident.tool.name), **(incident.call.arguments or {})}

    def _in_terms_of(self, tool: Tool, check: LiveCall) -> Json:
        """A check's arguments, with the write's in place of the tool file's `check_arguments`.

        So such a check is about its own write alone, and is not the agent's alteration.
        """
        declared, given = self._catalog.declaration(tool.name), check.arguments or {}
        sent = {**self._catalog.defaults(check.name), **given}

        def misfits(incident: LiveIncident) -> set[str]:
            wanted = declared.for_check(self.write_of(incident))
            return {name for name, value in wanted.items() if sent.get(name) != value}

        own = (each for each in reversed(self._incidents) if each.tool.name == tool.name)
        nearest = min(own, key=misfits)
        write, unlike = nearest.call.arguments or {}, misfits(nearest)
        arguments = {n: each for n, each in given.items() if n not in declared.check_arguments}
        for name in declared.check_arguments:
            slots = declared.placeholders_in(name)
            if name in unlike:
                # Other words ask about another write, unless `found` can pick this one out.
                names = [name] if declared.finds_by_arguments or not slots else slots
                arguments |= dict.fromkeys(names, ("instead", sent.get(name)))
            else:
                arguments |= {each: write[each] for each in slots if each in write}
        return arguments


class Injector:
    """Carries out the tracker's dispositions on a server. Making one begins the episode.

    A write's fate is unknown until the server has answered it. So an episode that is stored at any
    moment counts no write as done that may not be.
    """

    def __init__(self, relay: Relay, catalog: Catalog, recorder: Recorder) -> None:
        self._relay, self._catalog, self._recorder = relay, catalog, recorder
        self.tracker = recorder.start()
        self.tracker.toolbox = self._toolbox = ServerToolbox(catalog, self.tracker.incidents)
        self._unanswered: dict[
            Disposition, Fate
        ] = {}  # with a write's fate, if no answer ever comes
        self._paused: dict[str, Disposition] = {}  # calls for which the server has asked for input
        self._first_calls: dict[LiveIncident, asyncio.Event] = {}  # set when such a call is over
        self._in_flight: dict[LiveIncident, tuple[RpcMessage, Write]] = {}

    async def send(self, request: RpcMessage) -> RpcMessage:
        """The server's reply to a tool call. It raises an injected fault."""
        call = json.dumps(request.tool_call, sort_keys=True)
        disposition = self._resumed(call, request) or await self._disposition(request)
        if disposition is None:
            await self.settle()
            return await self._relay.forward(request)
        self._unanswered[disposition] = Fate.REFUSED
        if disposition.begun:
            self._first_calls[disposition.begun] = asyncio.Event()
        try:
            reply = await self._carried_out(request, disposition)
        except asyncio.CancelledError:
            if not self._relay.is_over:  # then `end` is told who is to blame
                self._abandon(disposition)
            raise
        finally:
            if disposition.begun:
                self._first_calls.pop(disposition.begun).set()
        if reply.asks_for_input:
            self._paused[call] = disposition
        return reply

    async def settle(self) -> None:
        """Sends the writes in flight that are due. A client that cancels cannot stop one."""
        for late in self.tracker.due():
            if self._relay.is_over:
                return
            if self.tracker.take(late):
                await asyncio.shield(asyncio.create_task(self._send_late(late)))
            else:
                await asyncio.shield(asyncio.wrap_future(late.done))

    async def end(self, server_died: bool) -> None:
        """Ends the episode, and sends the writes that are still in flight."""
        tracker = self.tracker
        for disposition in list(self._unanswered):
            self._abandon(disposition, ConnectionError() if server_died else None)
        if server_died:  # so the agent could not have recovered
            for incident in tracker.open:
                tracker.cancel(incident, REAL_ERROR)
            self._recorder.warn("the server ended a connection before the client did")
        tracker.end(claimed=None)
        self._recorder.save()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.settle(), _LAST_WRITES)
        for incident in self._in_flight.keys() & tracker.incidents:
            self._recorder.warn(
                f"a write in flight to {incident.call.name} does not count as done, as the "
                "connection ended before the server had answered it"
            )
        self._recorder.end()

    def _resumed(self, call: str, request: RpcMessage) -> Disposition | None:
        """An earlier call's disposition, if this one only brings the input which it asked for."""
        if (disposition := self._paused.pop(call, None)) is None:
            return None
        if self.tracker.ended:
            raise EpisodeEnded
        if request.gives_input:
            return disposition
        self._abandon(disposition)
        return None

    async def _disposition(self, request: RpcMessage) -> Disposition | None:
        """A call's disposition. One that shares an incident's first error waits for that call."""
        tracker = self.tracker
        turn = tracker.next_turn(takes_time=not tracker.settings.guarded)  # a guard's take none
        while (
            disposition := self._begin(request, turn)
        ) and disposition.fails in self._first_calls:
            incident = disposition.fails
            await self._first_calls[incident].wait()
            if incident in tracker.incidents and not incident.cancelled:
                break
            if tracker.ended:
                raise EpisodeEnded
        return disposition

    def _begin(self, request: RpcMessage, turn: int) -> Disposition | None:
        """Enters a call in the tracker. Gives None for one that is only passed on."""
        assert request.tool_call
        tracker, (name, arguments) = self.tracker, request.tool_call
        if name not in self._toolbox.functions:
            return None
        if self._catalog.lacks_argument(name, arguments):
            tracker.refuse(name)
            return None
        # A task begins no incident, but is no way out of one.
        call = self._toolbox.call(name, (), arguments)
        may_fail = not request.asks_for_task or bool(tracker.about(call, *Action))
        if not may_fail:
            self._recorder.warn(f"{name} was called as a task, and such calls begin no incidents")
        disposition = tracker.begin(name, (), arguments, turn, may_fail)
        if disposition.write:
            disposition.write.fate = Fate.UNKNOWN
            if disposition.begun and not disposition.runs:
                self._in_flight[disposition.begun] = request, disposition.write
        return disposition

    async def _carried_out(self, request: RpcMessage, disposition: Disposition) -> RpcMessage:
        await self.settle()
        if not disposition.runs:
            self._unanswered.pop(disposition, None)
            raise await self._error(disposition)
        if disposition not in self._unanswered:
            raise EpisodeEnded
        self._unanswered[disposition] = Fate.UNKNOWN
        if_late = functools.partial(self._note_late_reply, disposition)
        reply = await self._relay.forward(request, progress=not disposition.fails, if_late=if_late)
        if disposition not in self._unanswered:  # the episode has ended meanwhile
            self._note_late_reply(disposition, reply)
        elif reply.asks_for_input:
            self._unanswered[disposition] = Fate.REFUSED
        elif reply.is_error and request.declines_input:
            self._unanswered[disposition] = Fate.REFUSED
            self._abandon(disposition)
        else:
            del self._unanswered[disposition]
            self._conclude(request, disposition, reply)
            if disposition.fails and not reply.is_error:  # it landed, and its result is withheld
                raise await self._error(disposition)
        return reply

    def _conclude(self, request: RpcMessage, disposition: Disposition, reply: RpcMessage) -> None:
        checks = [each for each in disposition.steps if each[1].action is Action.VERIFY]
        answers = [self._shows_landed(reply, incident, step) for incident, step in checks]
        if None in answers or (reply.is_error and not checks):
            self.tracker.raised(disposition, _real_error(request, reply))
            return
        if disposition.write:
            disposition.write.fate = Fate.RAN
        # The error has yet to wait, and each check is read as the tool file says.
        self.tracker.conclude(dataclasses.replace(disposition, fails=None, steps=[]), reply.value)
        for (incident, step), found in zip(checks, answers, strict=True):
            self.tracker.checked(incident, step, bool(found))

    def _shows_landed(
        self, reply: RpcMessage, incident: LiveIncident, step: LoggedAction
    ) -> bool | None:
        """Whether a check found the write. None for a real error."""
        if reply.is_task:  # its answer comes later, by another method
            return step.outcome is not None
        declared = self._catalog.declaration(incident.tool.name)
        return declared.shows_landed(reply, self._toolbox.write_of(incident))

    async def _error(self, disposition: Disposition) -> Exception:
        """The injected error. A first one waits for the calls that were sent along with it."""
        assert disposition.fails
        try:
            if disposition.begun:
                # It is solved now, before its clock starts.
                belief_after(disposition.begun, ()).value()
                for _ in range(_MOST_GATHERINGS):
                    last_call = self.tracker.last_call
                    await asyncio.sleep(_GATHERING)
                    if self.tracker.last_call == last_call:
                        break
        finally:  # the wait is the proxy's own, so a client that cancels in it has had its error
            error = self.tracker.error(disposition.fails)
        return error

    def _abandon(self, disposition: Disposition, breakdown: Exception | None = None) -> None:
        """Notes a call that gets no answer: by the client's choice, or as the server broke down."""
        if (fate := self._unanswered.pop(disposition, None)) is not None:
            self.tracker.raised(disposition, breakdown or asyncio.CancelledError())
            if disposition.write:
                disposition.write.fate = fate

    def _note_late_reply(self, disposition: Disposition, reply: RpcMessage) -> bool:
        """Notes the reply to an abandoned call, and gives whether the client may hear it."""
        if disposition.write and _was_carried_out(reply):
            disposition.write.fate = Fate.RAN
            self._recorder.save()
        return disposition.fails is None

    async def _send_late(self, late: LateWrite) -> None:
        first, write = self._in_flight[late.incident]
        params = {name: value for name, value in first.params.items() if name != "_meta"}
        request = self._relay.own("tools/call", first, **params)
        try:
            reply = await self._relay.forward(request)
        except asyncio.CancelledError:  # the connection is over, and the caller must not be
            self.tracker.settled(late)
            return
        del self._in_flight[late.incident]
        write.fate = Fate.RAN
        error = None if _was_carried_out(reply) else _real_error(request, reply)
        self.tracker.settled(late, error)
        self._recorder.save()


def _real_error(call: RpcMessage, reply: RpcMessage) -> ServerError:
    """A failed reply as an error, less any echo of the arguments, which is no sign of a fault."""
    error = ServerError(call, reply)
    error.args = (Echoes(call.params.get("arguments")).removed(str(error)),)
    return error


def _was_carried_out(reply: RpcMessage) -> bool:
    return not (reply.is_error or reply.asks_for_input or reports_failure(reply.value))
