"""The suite `workflows`."""

import dataclasses

from recov_env.tasks.live.suites.databases import scenarios_of
from recov_env.tasks.live.suites.scenario import Scenario
from recov_env.tasks.live.suites.selection import Selection
from recov_env.tasks.plans.suites.workflows import workflows


def select(split: str) -> Selection:
    scenarios = scenarios_of(workflows(), split, checks_ids=True)
    return Selection([_ordered(each) for each in scenarios], left_out={})


def _ordered(scenario: Scenario) -> Scenario:
    if ", and then " not in scenario.prompt:
        return scenario
    effects = [scenario.operations[call.tool].effect for call in scenario.calls]
    last = max(place for place, effect in enumerate(effects) if effect != "read")
    return dataclasses.replace(scenario, ends_with=last)
