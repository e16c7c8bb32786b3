"""Turns a `tools` argument into a source of live tasks."""

import os
from collections.abc import Sequence

from recov_env._util.files import StrPath
from recov_env.tasks.live_sources import OwnTools, TaskSource, ToolsArgument
from recov_env.tasks.live_task import Judge
from recov_env.tasks.suites.live.source import load_suite


def load_tools(
    tools: ToolsArgument | StrPath,
    prompts: Sequence[str] | None = None,
    split: str | None = None,
    is_done: Judge | None = None,
    usual_split: str = "test",
) -> TaskSource:
    if not isinstance(tools, str | os.PathLike):
        if split is not None:
            raise ValueError("split is for a built-in suite: your own tools have none")
        return OwnTools(tools, prompts, is_done)
    suite = load_suite(tools, usual_split if split is None else split)
    if prompts is not None:
        raise ValueError("prompts are for your own tools: a suite's tasks have their own")
    if is_done is not None:
        raise ValueError("is_done is for your own tools: a suite has its own judge")
    return suite
