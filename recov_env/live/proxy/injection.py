"""The relay's handlers that turn a client's tool calls into an episode's incidents."""

import asyncio
import functools
import json
from typing import NoReturn

from recov_env.core.actions import Action
from recov_env.core.classifier import Classifier
from recov_env.core.outcomes import EpisodeEnded
from recov_env.envs.live.tracker import Ruling, Tracker
from recov_env.faults import ToolError
from recov_env.live.episode import ENDED, LiveEpisode
from recov_env.live.proxy import controls
from recov_env.live.proxy.catalog import Catalog, next_cursor
from recov_env.live.proxy.guards import Guards
from recov_env.live.proxy.messages import Json, Message, tool_reply
from recov_env.live.proxy.recording import TASK, Recorder
from recov_env.live.proxy.relay import Relay
from recov_env.live.proxy.tool_file import ToolFile
from recov_env.live.task import LiveTask

_GATHERING = 0.05  # seconds that a first error waits, for calls that were sent along with it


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
        relay.handlers |= {"tools/list": self._list, "tools/call": self._call}
        if has_controls:
            relay.handlers |= {"initialize": self._greet, "server/discover": self._greet}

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
                return controls.answer(request, episode, name, arguments)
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
        tools = self._catalog.tools
        task = LiveTask(TASK, "", list(tools.values()), needed=lambda name, _: name in tools)
        return LiveEpisode(task, tracker)

    async def _relayed(self, tracker: Tracker, request: Message) -> Message:
        """The server's reply. It raises an injected fault."""
        assert request.tool_call
        name, arguments = request.tool_call
        call = json.dumps([name, arguments], sort_keys=True)
        ruling = self._paused.pop(call, Ruling())
        if request.params.get("inputResponses") is None and not request.params.get("requestState"):
            tracker.cancel(ruling)  # the client has begun anew, without giving the input
            ruling = self._ruling(request, tracker, name, arguments)
        elif tracker.ended:
            raise EpisodeEnded
        try:
            reply = await self._carried_out(request, tracker, ruling)
        except asyncio.CancelledError:
            tracker.cancel(ruling)
            raise
        if ruling.incident and reply.asks_for_input:
            self._paused[call] = ruling
        return reply

    async def _carried_out(self, request: Message, tracker: Tracker, ruling: Ruling) -> Message:
        if not ruling.runs:
            await _inject(tracker, ruling)
        reply = await self._relay.forward(request, progress=not ruling.fails)
        if reply.asks_for_input:
            return reply
        if (outcome := self._outcome(ruling, reply)) is None:
            tracker.cancel(ruling)
        elif ruling.fails:
            await _inject(tracker, ruling)  # it landed, and its result is withheld
        else:
            tracker.conclude(ruling, outcome)
        return reply

    def _ruling(self, request: Message, tracker: Tracker, name: str, given: Json) -> Ruling:
        turn = tracker.next_turn(takes_time=self._guards is None)  # a guard's calls take none
        arguments = self._catalog.with_defaults(name, given)
        if name not in tracker.functions or arguments is None:
            return Ruling()
        if request.params.get("task") is None:
            return tracker.begin(name, (), arguments, turn)
        # The client expects a task's handle, so an injected error would be no valid reply.
        self._recorder.warn(f"{name} was called as a task, and such calls get no faults")
        if tracker.open and tracker.open.action_of(name, arguments) is not None:
            tracker.cancel(Ruling(incident=tracker.open))
        return Ruling()

    def _outcome(self, ruling: Ruling, reply: Message) -> bool | None:
        """None for a real error. For a check, whether it found the write."""
        if ruling.incident is None or ruling.action is not Action.VERIFY:
            return None if reply.is_error else True
        if reply.result.get("resultType") == "task":  # its answer comes later, by another method
            return ruling.incident.case.landed
        declared = self._catalog.declaration(ruling.incident.tool.name)
        return declared.shows_landed(reply, ruling.incident.arguments)


async def _inject(tracker: Tracker, ruling: Ruling) -> NoReturn:
    if ruling.incident and ruling.action is None:
        ruling.incident.incident.belief.value()  # solved now, before the incident's clock starts
        await asyncio.sleep(_GATHERING)
    raise tracker.error(ruling)
