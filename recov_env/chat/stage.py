"""What all the conversations of one chat environment share."""

import json
from typing import NamedTuple

from recov_env.chat import prompt
from recov_env.chat.script import Script, script_of
from recov_env.chat.stale import StaleValues
from recov_env.errors import flag, real_number
from recov_env.model.tools import CONTROLS
from recov_env.settings import Settings


class Scene(NamedTuple):
    script: Script
    briefing: str
    tools_json: str  # parsing it is the quickest way to a fresh copy


class Stage:
    def __init__(self, settings: Settings, guided: bool = True, wait_seconds: float = 1) -> None:
        self.settings = settings
        self.guided = flag("guided", guided)
        self.wait_seconds = real_number("wait_seconds", wait_seconds, 0.001, 86_400)
        self.system_prompt = prompt.system_prompt(settings, self.wait_seconds)
        self.stale = StaleValues(settings.suite)
        self.scenes = []
        for task, plan in zip(settings.tasks, settings.engine.problem.plans, strict=True):
            script = script_of(task, plan.shapes)
            tools = [tool.to_openai() for tool in (*script.tools.values(), *CONTROLS.values())]
            briefing = prompt.briefing(settings, script, plan.shapes, guided)
            self.scenes.append(Scene(script, briefing, json.dumps(tools)))
