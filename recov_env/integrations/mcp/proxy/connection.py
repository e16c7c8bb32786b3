"""The relay's handlers that make one connection an episode, and add wait, finish and give_up."""

from collections.abc import Callable, Collection
from typing import Any

from recov_env.core.classifier import Classifier
from recov_env.core.outcomes import EpisodeEnded
from recov_env.envs.live.episode import ENDED, LiveEpisode
from recov_env.envs.live.tracker import Tracker
from recov_env.faults import ToolError
from recov_env.integrations.mcp.proxy.catalog import Catalog, next_cursor
from recov_env.integrations.mcp.proxy.declarations import ToolFile
from recov_env.integrations.mcp.proxy.guards import Guards, GuardSettings
from recov_env.integrations.mcp.proxy.injection import Injector
from recov_env.integrations.mcp.proxy.messages import RpcMessage, as_list, tool_error, tool_reply
from recov_env.integrations.mcp.proxy.recording import TASK, Recorder
from recov_env.integrations.mcp.proxy.relay import Relay
from recov_env.tasks.live.task import LiveTask

_NAMES = "wait", "finish", "give_up"

_HOW_TO_END = "End the task with finish or give_up. The description of finish states the terms."

_OTHER_READS = "resources/list", "resources/read", "prompts/get"  # which could show a write


def _with_instructions(greeting: RpcMessage) -> RpcMessage:
    """The server's reply to a handshake, with how to end the task added to its instructions."""
    if greeting.is_error:
        return greeting
    own = greeting.result.get("instructions")
    return greeting.with_result(instructions=f"{own}\n\n{_HOW_TO_END}" if own else _HOW_TO_END)


def _offered(listed: Collection[str], warn: Callable[[str], object]) -> list[str]:
    """The controls to offer, less any whose name one of the server's own tools has."""
    for name in _NAMES:
        if name in listed:
            warn(f"the server has its own {name}, so the proxy's is not offered")
    return [name for name in _NAMES if name not in listed]


def _with_controls(page: RpcMessage, episode: LiveEpisode, names: Collection[str]) -> RpcMessage:
    """A page of tools with the controls added."""
    tools = as_list(page.result.get("tools")).copy()
    for name in names:
        tool = episode.signatures[name].schema()
        # The costs are in a description, as many clients show a model no server's instructions.
        instructions = [episode.instructions] if name == "finish" else []
        description = "\n\n".join([tool.description, *instructions])
        tools.append({"name": name, "description": description, "inputSchema": tool.schema})
    return page.with_result(tools=tools)


def answer(call: RpcMessage, episode: LiveEpisode, listed: Collection[str]) -> RpcMessage:
    """Answers a call to a control. `listed` has all the server's tools, scored or not."""
    assert call.tool_call
    name, arguments = call.tool_call
    episode.tracker.next_turn()
    if name == "finish":  # nothing reads an answer or a reason, so any will do
        failed: Any = arguments.get("failed")
        unscored = [each for each in listed if each not in episode.tracker.toolbox.functions]
        failed = [failed] if isinstance(failed, str) else failed
        if isinstance(failed, list):
            failed = [each for each in failed if each and each not in unscored]
        return tool_reply(call, episode.finish(failed=failed))
    if name == "give_up":
        return tool_reply(call, episode.give_up())
    try:
        args, kwargs = episode.signatures[name].parse((), arguments)
        return tool_reply(call, episode.controls[name](*args, **kwargs))
    except ValueError:
        return tool_reply(call, "Error: wait takes seconds, a number of at least 0", is_error=True)


class Connection:
    """One client's connection as an episode, which begins with its first tool call."""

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

    async def _greet(self, request: RpcMessage) -> RpcMessage:
        return _with_instructions(await self._relay.forward(request))

    async def _list(self, request: RpcMessage) -> RpcMessage:
        page = await self._catalog.list_page(request)
        is_last = not page.is_error and self._catalog.may_end_list(page)
        page = self._guards.offered(page) if self._guards else page
        if not (self._has_controls and is_last):
            return page
        if next_cursor(page) is not None:  # the instructions name later pages' tools too
            await self._catalog.update(request)
        if not (names := self._controls()):
            return page
        unplayed = self._episode(Tracker(self._recorder.settings, 0))  # listing begins no episode
        return _with_controls(page, unplayed, names)

    async def _read(self, request: RpcMessage) -> RpcMessage:
        if self._injector:
            await self._injector.settle()
        return await self._relay.forward(request)

    async def _call(self, request: RpcMessage) -> RpcMessage:
        if request.tool_call is None:
            return await self._relay.forward(request)
        name = request.tool_call.name
        may_be_control = self._has_controls and name in _NAMES
        await self._catalog.update(request, None if may_be_control else name)
        injector = self._injector or Injector(self._relay, self._catalog, self._recorder)
        self._injector, episode = injector, self._episode(injector.tracker)
        try:
            if name in self._controls():
                reply = answer(request, episode, self._catalog.listed)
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
        return _offered(listed, warn) if self._has_controls else []

    def _episode(self, tracker: Tracker) -> LiveEpisode:
        """An episode on the tools as they are now. Its tracker remembers those that have gone."""
        return LiveEpisode(LiveTask(TASK, "", list(self._catalog.tools.values())), tracker)
