"""The relay's handlers that turn a client's tool calls into an episode's incidents."""

import asyncio
import functools
import json
from contextlib import suppress
from typing import NoReturn

from recov_env.core.actions import Action
from recov_env.core.classifier import Classifier
from recov_env.core.outcomes import EpisodeEnded
from recov_env.envs.live.incident import LateWrite, LiveIncident, Step
from recov_env.envs.live.replay import belief_in
from recov_env.envs.live.tracker import Ruling, Tracker
from recov_env.faults import ToolError
from recov_env.live.episode import ENDED, LiveEpisode
from recov_env.live.proxy import controls
from recov_env.live.proxy.catalog import Catalog, next_cursor
from recov_env.live.proxy.guards import Guards
from recov_env.live.proxy.messages import Json, Message, tool_reply
from recov_env.live.proxy.recording import TASK, Recorder
from recov_env.live.proxy.relay import Relay
from recov_env.live.proxy.server_errors import ServerError
from recov_env.live.proxy.tool_file import ToolFile
from recov_env.tasks.live_task import LiveTask

_GATHERING = 0.05  # seconds that a first error waits, for calls that were sent along with it
_LAST_WRITES = 5  # seconds that the server gets for them, once the client has gone


class Injector:
    def __init__(
        self,
        relay: Relay,
        recorder: Recorder,
        file: ToolFile,
        has_controls: bool,
        classifier: Classifier,
    ) -> None:
        self._relay, self._recorder, self._has_controls = relay, recorder, has_controls
        settings = recorder.settings
        self._catalog = Catalog(
            relay, file, recorder.warn, "faults or guard" if settings.guarded else "faults"
        )
        self._guards = (
            Guards(relay, self._catalog, settings, classifier) if settings.guarded else None
        )
        self._paused: dict[str, Ruling] = {}  # calls for which the server has asked for input
        self._in_flight: dict[LiveIncident, Message] = {}  # writes that are to be sent late
        relay.handlers |= {"tools/list": self._list, "tools/call": self._call}
        if has_controls:
            relay.handlers |= {"initialize": self._greet, "server/discover": self._greet}

    async def end(self) -> None:
        """Ends the episode, and sends the writes that are still in flight."""
        if tracker := self._recorder.tracker:
            tracker.end(claimed=None)
            self._recorder.save()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._settle(tracker), _LAST_WRITES)
            self._recorder.save()

    async def _greet(self, request: Message) -> Message:
        return controls.with_instructions(await self._relay.forward(request))

    async def _list(self, request: Message) -> Message:
        page = await self._catalog.list_page(request)
        page = self._guards.offered(page) if self._guards else page
        if page.is_error or next_cursor(page) or not (names := self._controls()):
            return page
        unplayed = self._episode(Tracker(self._recorder.settings, 0))  # listing begins no episode
        return controls.with_controls(page, unplayed, names)

    async def _call(self, request: Message) -> Message:
        if request.tool_call is None:
            return await self._relay.forward(request)
        name, arguments = request.tool_call
        may_be_control = self._has_controls and name in controls.NAMES
        await self._catalog.update(request, None if may_be_control else name)
        episode = self._episode(self._recorder.start())
        try:
            if name in self._controls():
                reply = controls.answer(request, episode, name, arguments)
                await self._settle(episode.tracker)
                return reply
            if self._guards is None:
                return await self._relayed(episode.tracker, request)
            episode.tracker.next_turn()
            send = functools.partial(self._relayed, episode.tracker)
            return await self._guards.call(request, send, skip=episode.tracker.sleep)
        except ToolError as error:
            return tool_reply(request, f"Error: {error}", is_error=True)
        except EpisodeEnded:
            return tool_reply(request, f"Error: {ENDED} Call no more tools.", is_error=True)
        finally:
            self._recorder.save()  # before the reply, on which the client may kill the proxy

    def _controls(self) -> list[str]:
        listed, warn = self._catalog.listed, self._recorder.warn
        return controls.offered(listed, warn) if self._has_controls else []

    def _episode(self, tracker: Tracker) -> LiveEpisode:
        """On the tools as they are now. A tracker also remembers those that have gone."""
        return LiveEpisode(LiveTask(TASK, "", list(self._catalog.tools.values())), tracker)

    async def _relayed(self, tracker: Tracker, request: Message) -> Message:
        """The server's reply. It raises an injected fault."""
        assert request.tool_call
        name, arguments = request.tool_call
        call = json.dumps([name, arguments], sort_keys=True)
        ruling = self._paused.pop(call, None)
        if request.params.get("inputResponses") is None and not request.params.get("requestState"):
            if ruling:  # the client has begun anew, without giving the input
                tracker.raised(ruling, _NotCarriedOutError())
            ruling = self._ruling(request, tracker, name, arguments)
        elif tracker.ended:
            raise EpisodeEnded
        if ruling is None:
            await self._settle(tracker)
            return await self._relay.forward(request)
        try:
            reply = await self._carried_out(request, tracker, ruling)
        except asyncio.CancelledError as cancellation:
            tracker.raised(ruling, cancellation)
            raise
        if reply.asks_for_input:
            self._paused[call] = ruling
        return reply

    async def _carried_out(self, request: Message, tracker: Tracker, ruling: Ruling) -> Message:
        if ruling.begun and ruling.write and not ruling.runs:
            self._in_flight[ruling.begun] = request
        await self._settle(tracker)
        if not ruling.runs:
            await _inject(tracker, ruling)
        reply = await self._relay.forward(request, progress=not ruling.fails)
        if reply.asks_for_input:
            return reply
        checks = [each for each in ruling.steps if each[1].action is Action.VERIFY]
        answers = [self._shows_landed(reply, incident, step) for incident, step in checks]
        if None in answers or (reply.is_error and not checks):
            tracker.raised(ruling, _error_in(request, reply))
        elif ruling.fails:
            await _inject(tracker, ruling)  # it landed, and its result is withheld
        else:
            tracker.failing.discard(ruling.call.name)
            for (incident, step), found in zip(checks, answers, strict=True):
                tracker.checked(incident, step, bool(found))
        return reply

    def _ruling(self, request: Message, tracker: Tracker, name: str, given: Json) -> Ruling | None:
        """None for a call that is only passed on."""
        turn = tracker.next_turn(takes_time=self._guards is None)  # a guard's calls take none
        if name not in tracker.toolbox.functions:
            return None
        if (with_defaults := self._catalog.with_defaults(name, given)) is None:
            tracker.refuse(name)
            return None
        tool = tracker.toolbox.serving.get(name)
        decisive = (*(tool.same or ()), tool.key) if tool else ()
        arguments = {n: value for n, value in with_defaults.items() if n in given or n in decisive}
        if request.params.get("task") is None:
            return tracker.begin(name, (), arguments, turn)
        # The client expects a task's handle, so an injected error would be no valid reply.
        self._recorder.warn(f"{name} was called as a task, and such calls get no faults")
        return tracker.begin(name, (), arguments, turn, may_fail=False)

    def _shows_landed(self, reply: Message, incident: LiveIncident, step: Step) -> bool | None:
        """Whether a check found the write. None for a real error."""
        if reply.result.get("resultType") == "task":  # its answer comes later, by another method
            return step.outcome is not None
        name, given = incident.tool.name, incident.call.arguments or {}
        write = self._catalog.with_defaults(name, given) or given
        return self._catalog.declaration(name).shows_landed(reply, write)

    async def _settle(self, tracker: Tracker) -> None:
        """Sends the writes in flight that are due. A client that cancels cannot stop one."""
        for late in tracker.due():
            if tracker.take(late):
                await asyncio.shield(asyncio.create_task(self._send_late(tracker, late)))
            else:
                await asyncio.shield(asyncio.wrap_future(late.done))

    async def _send_late(self, tracker: Tracker, late: LateWrite) -> None:
        request = self._relay.again(self._in_flight.pop(late.incident))
        reply = await self._relay.forward(request, progress=False)
        has_failed = reply.is_error or reply.asks_for_input
        tracker.settled(late, _error_in(request, reply) if has_failed else None)


class _NotCarriedOutError(Exception):
    """The server asked for input, and got none."""


def _error_in(request: Message, reply: Message) -> Exception:
    return (
        _NotCarriedOutError() if reply.asks_for_input else ServerError(request, reply, "function")
    )


async def _inject(tracker: Tracker, ruling: Ruling) -> NoReturn:
    assert ruling.fails
    if ruling.begun:
        belief_in(ruling.begun).value()  # solved now, before the incident's clock starts
        await asyncio.sleep(_GATHERING)
    raise tracker.error(ruling.fails)
