"""The call that carries out an action, for a policy that chooses among actions and not calls."""

from collections.abc import Mapping

from recov_env.core.actions import Action
from recov_env.core.calls.arguments import Arguments, taken_by
from recov_env.core.calls.tool import Tool
from recov_env.envs.live.tracker import Tracker
from recov_env.tasks.api_versions import API_VERSION


def call_for(
    tracker: Tracker, action: Action, roles: Mapping[str, Action], tool: Tool, arguments: Arguments
) -> tuple[str, Arguments]:
    """The function that acts so on a stated call to `tool`, and what to give it now."""
    name = next(name for name, role in roles.items() if role is action)
    offered = {"tool": tool.name} if action in (Action.REAUTH, Action.INSPECT) else arguments
    if tracker.versions and tracker.versions.last_read:
        offered = {**offered, API_VERSION: tracker.versions.last_read}
    return name, taken_by(tracker.toolbox.functions[name], offered)
