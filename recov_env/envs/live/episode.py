"""A live episode, as its agent sees it."""

import functools
import inspect
import json
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic_core
from pydantic import Field

from recov_env._util.errors import brief, unknown
from recov_env.core.tools.arguments import Arguments
from recov_env.core.tools.functions import disguised, running_loop
from recov_env.core.tools.signatures import Signature
from recov_env.core.tools.tool import Function
from recov_env.envs.live import event_loop, wrapping
from recov_env.envs.live.guarded import guarded
from recov_env.envs.live.instructions import instructions
from recov_env.envs.live.interface import Episode
from recov_env.envs.live.tracker import Tracker
from recov_env.envs.live.wrapping import settle, settle_async
from recov_env.faults import InvalidCallError
from recov_env.tasks.live.task import LiveTask

ENDED = "The task has ended."
HOW_TO_END = "End with finish or give_up."

_Answer = Annotated[str, Field(description="The answer, if one was asked for.")]
_Failed = Annotated[list[str] | None, Field(description="The tools whose calls failed.")]


class LiveEpisode(Episode):
    def __init__(self, task: LiveTask, tracker: Tracker) -> None:
        tracker.use(task)
        self.task, self.tracker, settings = task, tracker, tracker.settings
        self.prompt, self.answer = task.prompt, ""
        self.guards = {tool.name: guarded(tool, tracker) for tool in task.tools if settings.guarded}
        controls, taken = (self.wait, self.finish, self.give_up), tracker.toolbox.functions
        # A user's own tool of the same name wins.
        self.controls = {each.__name__: each for each in controls if each.__name__ not in taken}

    @functools.cached_property
    def instructions(self) -> str:  # type: ignore[override]
        return instructions(self.tracker.settings, self.task.tools)

    @property
    def elapsed(self) -> float:
        """The seconds that have passed on the episode's clock."""
        return self.tracker.elapsed

    def wait(self, seconds: Annotated[float, Field(description="How long.")] = 1) -> str:
        """Let some seconds pass, and read the clock."""
        self.sleep(seconds)
        return f"Waited {seconds:g} s. The task began {round(self.elapsed, 1):g} s ago."

    def finish(self, answer: _Answer = "", failed: _Failed = None) -> str:
        """End the task and report success, with the answer if one was asked for.

        Name in `failed` each tool whose call did not go through, or may not have.
        """
        names, known = (
            [failed] if isinstance(failed, str) else failed,
            self.tracker.toolbox.functions,
        )
        if not isinstance(names, list | tuple | set | None):
            raise InvalidCallError(f"failed must be a list of tools' names, not {brief(failed)}")
        for name in (names := list(filter(None, names or ()))):
            if not (isinstance(name, str) and name in known):
                raise InvalidCallError(f"failed: {unknown('tool', str(name), known)}")
        self.answer = as_text(answer)
        self.tracker.end(claimed=True, admitted=names)
        return ENDED

    def give_up(self, reason: Annotated[str, Field(description="What went wrong.")] = "") -> str:
        """End the task and report failure."""
        self.tracker.end(claimed=False)
        return ENDED

    def call(self, name: str, args: Sequence[Any], kwargs: Arguments, turn: int) -> Any:
        """Makes one call of a turn, for an agent that is asked for its calls."""
        if control := self.controls.get(name):
            return control(*args, **kwargs)
        if guard := self.guards.get(name):
            return event_loop.settled(guard(*args, **kwargs))
        return event_loop.settled(wrapping.call(self.tracker, name, args, kwargs, turn))

    async def async_sleep(self, seconds: float) -> None:
        self.sleep(seconds)
        await settle_async(self.tracker, self.tracker.due())

    @functools.cached_property
    def signatures(self) -> dict[str, Signature]:
        functions = self.tracker.toolbox.functions | self.controls
        return {name: Signature(function) for name, function in functions.items()}

    @property
    def schemas(self) -> list[dict[str, Any]]:
        known = self.task.schemas
        return [(known.get(n) or each.schema()).to_openai() for n, each in self.signatures.items()]

    def is_done(self) -> bool | None:
        """The judge's verdict, once the episode has ended and its late writes have run."""
        settle(self.tracker, self.tracker.due())
        judge = self.task.is_done
        return bool(event_loop.settled(judge(self.answer))) if judge else None

    async def is_done_async(self) -> bool | None:
        await settle_async(self.tracker, self.tracker.due())
        if self.task.is_done is None:
            return None
        verdict = self.task.is_done(self.answer)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)

    def _functions(self, raises: bool, is_async: bool) -> dict[str, Function]:
        tools = {
            name: wrapping.wrapped(self.tracker, name, raises, is_async, self.guards.get(name))
            for name in self.tracker.toolbox.functions
        }
        return tools | {
            n: self._as_turn(each, raises, is_async) for n, each in self.controls.items()
        }

    def _as_turn(self, control: Function, raises: bool, is_async: bool) -> Function:
        def function(*args: Any, **kwargs: Any) -> Any:
            self.tracker.next_turn()
            try:
                reply = control(*args, **kwargs)
            except InvalidCallError as error:
                if raises:
                    raise
                return f"Error: {error}"
            if not running_loop():  # an async write is best left for the next await
                settle(self.tracker, self.tracker.due())
            return reply

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            reply = function(*args, **kwargs)
            await settle_async(self.tracker, self.tracker.due())
            return reply

        return disguised(coroutine if is_async else function, control)

    def _pass_time(self, seconds: float) -> None:
        self.tracker.sleep(seconds)


def as_text(answer: object) -> str:
    plain = "" if answer is None else pydantic_core.to_jsonable_python(answer, fallback=str)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
