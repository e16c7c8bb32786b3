"""What an agent that runs its own loop is given."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from recov_env._util.errors import flag, one_of, real_number
from recov_env.core.tools.tool import Function


class Episode(ABC):
    """What `live.evaluate` gives an agent: a task, and tools that can fail.

    Attributes:
        prompt: The task.
        instructions: The rules and the costs.

    Example:
        >>> from recov_env import live
        >>> def agent(episode):
        ...     episode.tools(errors="return")["abs"](-3)
        ...     episode.tools()["give_up"](reason="not today")
        >>> live.evaluate(agent, [live.Tool(abs, "read")], inject=1).rr
        0.0
    """

    prompt: str
    instructions: str

    @property
    @abstractmethod
    def schemas(self) -> list[dict[str, Any]]:
        """The tools, in OpenAI's format."""

    def tools(
        self, *, errors: Literal["raise", "return"] = "raise", asynchronous: bool = False
    ) -> dict[str, Function]:
        """The task's tools as functions, with the signatures and docstrings that frameworks read.

        Args:
            errors: Whether a failure is raised, or is returned as text.
            asynchronous: Whether to make them all coroutine functions.

        Returns:
            Each function by its name, with `wait`, `finish` and `give_up` among them.
        """
        raises = one_of("errors", errors, ("raise", "return")) == "raise"
        return self._functions(raises, flag("asynchronous", asynchronous))

    def sleep(self, seconds: float) -> None:
        """Let time pass at once. Nothing really sleeps.

        Args:
            seconds: How long.
        """
        self._pass_time(real_number("seconds", seconds, 0))

    async def async_sleep(self, seconds: float) -> None:
        """Let time pass at once, as `sleep` does, for an async agent.

        Args:
            seconds: How long.
        """
        self.sleep(seconds)

    @abstractmethod
    def _functions(self, raises: bool, is_async: bool) -> dict[str, Function]: ...

    @abstractmethod
    def _pass_time(self, seconds: float) -> None: ...
