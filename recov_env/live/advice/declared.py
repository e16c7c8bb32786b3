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
    settles_within: float | None = None
    atomic: bool = False

    def means(self) -> list[Means]:
        """With no effect, both a read and a write. A read has no check, and nothing to settle."""
        helpers = dict.fromkeys(self.helpers, True)
        means = Means(self.effect or "write", **helpers, settles_within=self.settles_within)
        if self.effect:
            return [means]
        return [means._replace(effect="read", check=False, settles_within=None), means]


def declared_tools(
    noise: Noise, file: Path | None, effects: Mapping[str, str]
) -> dict[str, Declared]:
    """Those of the profile, the file and `effects`, which overrules the file."""
    tools = dict.fromkeys(noise.tools, Declared()) | (_read(file) if file else {})
    for name, effect in effects.items():
        one_of(f"the effect of {brief(name)}", effect, get_args(ToolEffect))
        declared = tools.get(name, Declared())
        has_check = "check" in declared.helpers
        if effect == "read" and (has_check or declared.settles_within is not None):
            what = "a check" if has_check else "settles_within"
            raise ValueError(f"{brief(name)} has {what} in {file}, so its effect cannot be read")
        tools[name] = declared._replace(effect=cast(ToolEffect, effect))
    return tools


def _read(file: Path) -> dict[str, Declared]:
    if file.suffix.lower() == ".py":
        return {
            tool.name: Declared(
                tool.effect,
                tuple(dict(helpers_of(tool))),
                tool.required,
                tool.settles_within,
                tool.atomic,
            )
            for tool in FileTools.read(file).task(seed=0, episode=0).tools
        }
    return {
        name: Declared(
            each.stated_effect, tuple(each.helpers), each.required, each.settles_within, each.atomic
        )
        for name, each in ToolFile.read(file).tools.items()
    }
