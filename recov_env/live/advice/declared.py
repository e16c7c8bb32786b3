"""The tools to advise on, and what the user has said of each. No effect is guessed."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, cast, get_args

from recov_env._util.errors import brief, one_of
from recov_env.core.calls.tool import helpers_of
from recov_env.core.incidents.terms import Means, ToolEffect
from recov_env.core.noise import Noise
from recov_env.live.proxy.tool_file import ToolFile
from recov_env.live.tools_file import FileTools


class Declared(NamedTuple):
    effect: ToolEffect | None = None
    helpers: tuple[str, ...] = ()  # their roles
    required: bool = True

    def means(self) -> list[Means]:
        """With no effect, both a read and a write. Only a write has a check."""
        helpers = dict.fromkeys(self.helpers, True)
        if self.effect:
            return [Means(self.effect, **helpers)]
        return [Means("read", **helpers | {"check": False}), Means("write", **helpers)]


def declared_tools(
    noise: Noise, file: Path | None, effects: Mapping[str, str]
) -> dict[str, Declared]:
    """Those of the profile, the file and `effects`, which overrules the file."""
    tools = dict.fromkeys(noise.tools, Declared()) | (_read(file) if file else {})
    for name, effect in effects.items():
        one_of(f"the effect of {brief(name)}", effect, get_args(ToolEffect))
        declared = tools.get(name, Declared())
        if effect == "read" and "check" in declared.helpers:
            raise ValueError(f"{brief(name)} has a check in {file}, so its effect cannot be read")
        tools[name] = declared._replace(effect=cast(ToolEffect, effect))
    return tools


def _read(file: Path) -> dict[str, Declared]:
    if file.suffix.lower() == ".py":
        return {
            tool.name: Declared(tool.effect, tuple(dict(helpers_of(tool))), tool.required)
            for tool in FileTools.read(file).task(seed=0, episode=0).tools
        }
    return {
        name: Declared(each.stated_effect, tuple(each.helpers), each.required)
        for name, each in ToolFile.read(file).tools.items()
    }
