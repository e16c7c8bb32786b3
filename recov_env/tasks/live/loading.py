"""Turns a `tools` argument into a source of live tasks."""

import os
from collections.abc import Collection, Sequence

from recov_env._util.files import StrPath
from recov_env.core.incidents.stakes import refuse_costs
from recov_env.tasks.live.sources import OwnTools, TaskSource, ToolsArgument
from recov_env.tasks.live.suites.source import DomainSuite, load_suite
from recov_env.tasks.live.task import Judge
from recov_env.tasks.plans.domain import Domain


def load_tools(
    tools: ToolsArgument | Domain | StrPath,
    prompts: Sequence[str] | None = None,
    split: str | None = None,
    is_done: Judge | None = None,
    usual_split: str = "test",
    costs: Collection[str] = (),
) -> TaskSource:
    """The source of tasks for `tools`. A suite with stakes refuses the `costs` that it sets."""
    if not isinstance(tools, Domain | str | os.PathLike):
        if split is not None:
            raise ValueError("split is for a built-in suite or a Domain: your own tools have none")
        return OwnTools(tools, prompts, is_done)
    split = usual_split if split is None else split
    suite = DomainSuite(tools, split) if isinstance(tools, Domain) else load_suite(tools, split)
    if prompts is not None:
        raise ValueError("prompts are for your own tools: a suite's tasks have their own")
    if is_done is not None:
        raise ValueError("is_done is for your own tools: a suite has its own judge")
    if any(each.stakes for each in suite.selection.scenarios):
        refuse_costs(costs)
    return suite
