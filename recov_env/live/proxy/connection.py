"""The relay's handlers that make one connection an episode."""

from recov_env.core.classifier import Classifier
from recov_env.core.outcomes import EpisodeEnded
from recov_env.envs.live.episode import ENDED, LiveEpisode
from recov_env.envs.live.tracker import Tracker
from recov_env.faults import ToolError
from recov_env.live.proxy import controls
from recov_env.live.proxy.catalog import Catalog, next_cursor
from recov_env.live.proxy.guards import Guards, GuardSettings
from recov_env.live.proxy.injection import Injector
from recov_env.live.proxy.messages import Message, tool_error
from recov_env.live.proxy.recording import TASK, Recorder
from recov_env.live.proxy.relay import Relay
from recov_env.live.proxy.tool_file import ToolFile
from recov_env.tasks.live_task import LiveTask

_OTHER_READS = "resources/list", "resources/read", "prompts/get"  # which could show a write


class Connection:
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
            relay, file, recorder.warn, has_faults=True, has_guard=settings.guarded
        )
        self._guards: Guards | None = None
        if settings.guarded:
            guarding = GuardSettings(settings, classifier)
            self._guards = Guards(relay, self._catalog, guarding, recorder.start)
        self._injector: Injector | None = None  # until a tool is called, there is no episode
        relay.handlers |= {"tools/list": self._list, "tools/call": self._call}
        relay.handlers |= dict.fromkeys(_OTHER_READS, self._read)
        if has_controls:
            relay.handlers |= {"initialize": self._greet, "server/discover": self._greet}

    async def end(self, server_died: bool = False) -> None:
        if self._injector:
            await self._injector.end(server_died)

    async def _greet(self, request: Message) -> Message:
        return controls.with_instructions(await self._relay.forward(request))

    async def _list(self, request: Message) -> Message:
        page = await self._catalog.list_page(request)
        is_last = not page.is_error and self._catalog.may_end_list(page)
        page = self._guards.offered(page) if self._guards else page
        if not (self._has_controls and is_last):
            return page
        if next_cursor(page) is not None:  # the terms name the tools of later pages too
            await self._catalog.update(request)
        if not (names := self._controls()):
            return page
        unplayed = self._episode(Tracker(self._recorder.settings, 0))  # listing begins no episode
        return controls.with_controls(page, unplayed, names)

    async def _read(self, request: Message) -> Message:
        if self._injector:
            await self._injector.settle()
        return await self._relay.forward(request)

    async def _call(self, request: Message) -> Message:
        if request.tool_call is None:
            return await self._relay.forward(request)
        name = request.tool_call.name
        may_be_control = self._has_controls and name in controls.NAMES
        await self._catalog.update(request, None if may_be_control else name)
        injector = self._injector or Injector(self._relay, self._catalog, self._recorder)
        self._injector, episode = injector, self._episode(injector.tracker)
        try:
            if name in self._controls():
                reply = controls.answer(request, episode, self._catalog.listed)
                if episode.tracker.due():  # a claim must be stored, however slow the server is
                    self._recorder.save()
                await injector.settle()
                return reply
            if self._guards is None:
                return await injector.send(request)
            episode.tracker.next_turn()
            return await self._guards.call(request, injector.send)
        except ToolError as error:
            return tool_error(request, f"Error: {error}")
        except EpisodeEnded:
            return tool_error(request, f"Error: {ENDED} Call no more tools.")
        finally:
            self._recorder.save()  # before the reply, on which the client may kill the proxy

    def _controls(self) -> list[str]:
        listed, warn = self._catalog.listed, self._recorder.warn
        return controls.offered(listed, warn) if self._has_controls else []

    def _episode(self, tracker: Tracker) -> LiveEpisode:
        """On the tools as they are now. A tracker also remembers those that have gone."""
        return LiveEpisode(LiveTask(TASK, "", list(self._catalog.tools.values())), tracker)
