"""A live episode, as its agent sees it."""

import functools
from typing import Any

from recov_env.envs.live.instructions import instructions
from recov_env.envs.live.tracker import Tracker
from recov_env.live.guarding.episode import guarded
from recov_env.live.signatures import Signature
from recov_env.live.task import LiveTask
from recov_env.live.wrapping import disguised, wrapped
from recov_env.policies.episode import Episode, Function
from recov_env.policies.own_loop import as_text

ENDED = "The task has ended."
HOW_TO_END = "End with finish or give_up."


class LiveEpisode(Episode):
    def __init__(self, task: LiveTask, tracker: Tracker) -> None:
        self.task, self.tracker, settings = task, tracker, tracker.settings
        tracker.use(task.tools, task.needed)
        self.prompt = task.prompt
        self.instructions = instructions(settings.terms, task.tools, settings.name_remedies)
        self.answer = ""
        self.guards = {tool.name: guarded(tool, tracker) for tool in task.tools if settings.guarded}
        controls = (self.wait, self.finish, self.give_up)
        # A user's own tool of the same name wins.
        self.controls = {c.__name__: c for c in controls if c.__name__ not in tracker.functions}

    def wait(self, seconds: float = 1) -> str:
        """Let some seconds pass."""
        self.sleep(seconds)
        return f"Waited {seconds:g} s."

    def finish(self, answer: str = "") -> str:
        """End the task and report success, with the answer if one was asked for."""
        self.answer = as_text(answer)
        self.tracker.end(claimed=True)
        return ENDED

    def give_up(self, reason: str = "") -> str:
        """End the task and report failure."""
        self.tracker.end(claimed=False)
        return ENDED

    @functools.cached_property
    def signatures(self) -> dict[str, Signature]:
        functions = self.tracker.functions | self.controls
        return {name: Signature(function) for name, function in functions.items()}

    @property
    def schemas(self) -> list[dict[str, Any]]:
        known = self.task.schemas
        return [(known.get(n) or each.schema()).to_openai() for n, each in self.signatures.items()]

    def _functions(self, raises: bool, is_async: bool) -> dict[str, Function]:
        tools = {
            name: wrapped(self.tracker, name, raises, is_async, self.guards.get(name))
            for name in self.tracker.functions
        }
        return tools | {n: self._as_turn(each, is_async) for n, each in self.controls.items()}

    def _as_turn(self, control: Function, is_async: bool) -> Function:
        def function(*args: Any, **kwargs: Any) -> Any:
            self.tracker.next_turn()
            return control(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        return disguised(coroutine if is_async else function, control)

    def _pass_time(self, seconds: float) -> None:
        self.tracker.sleep(seconds)
