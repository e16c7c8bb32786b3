"""`wait`, `finish` and `give_up`, as tools of the server. Only with them can a client claim."""

from collections.abc import Callable, Collection
from typing import Any

from recov_env.envs.live.episode import LiveEpisode
from recov_env.live.proxy.messages import Message, as_list, tool_reply

NAMES = "wait", "finish", "give_up"

_HOW_TO_END = "End the task with finish or give_up. The description of finish states the terms."


def with_instructions(greeting: Message) -> Message:
    """For the server's reply to a handshake, which comes before any tool is known."""
    if greeting.is_error:
        return greeting
    own = greeting.result.get("instructions")
    return greeting.with_result(instructions=f"{own}\n\n{_HOW_TO_END}" if own else _HOW_TO_END)


def offered(listed: Collection[str], warn: Callable[[str], object]) -> list[str]:
    """A server's own tool of the same name wins."""
    for name in NAMES:
        if name in listed:
            warn(f"the server has its own {name}, so the proxy's is not offered")
    return [name for name in NAMES if name not in listed]


def with_controls(page: Message, episode: LiveEpisode, names: Collection[str]) -> Message:
    """The terms are in a description, as many clients show a model no server's instructions."""
    tools = as_list(page.result.get("tools")).copy()
    for name in names:
        tool = episode.signatures[name].schema()
        terms = [episode.instructions] if name == "finish" else []
        description = "\n\n".join([tool.description, *terms])
        tools.append({"name": name, "description": description, "inputSchema": tool.schema})
    return page.with_result(tools=tools)


def answer(call: Message, episode: LiveEpisode, listed: Collection[str]) -> Message:
    """`listed` are all of the server's tools, of which the episode may know only some."""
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
