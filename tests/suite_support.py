"""Playing one task of a built-in suite by hand."""

import pytest

from recov_env.core.tools.tool import functions_of
from recov_env.tasks.live.suites.scenario import Sandbox
from recov_env.tasks.live.suites.source import load_suite
from recov_env.tasks.plans.importers.bfcl import INSTALL, is_installed

needs_bfcl = pytest.mark.skipif(not is_installed(), reason=f"needs: {INSTALL}")


def scenarios(suite):
    return load_suite(suite, "all").selection.scenarios


def opened(suite, task_id):
    """A fresh task with every tool on show, and its functions, which meet no faults."""
    scenario = next(each for each in scenarios(suite) if each.id == task_id)
    task = Sandbox(scenario, [*scenario.operations.values(), *scenario.others]).task()
    return task, functions_of(task.tools)


def succeeds(suite, task_id, change=list):
    """Whether the solution does, once `change` has been applied to its calls."""
    task, tools = opened(suite, task_id)
    for name, arguments in change(list(task.solution.calls)):
        tools[name](**arguments)
    return task.is_done(task.solution.answer)


def altered(tool, **changes):
    return lambda calls: [(name, a | changes if name == tool else a) for name, a in calls]
