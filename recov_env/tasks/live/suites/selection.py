"""What every live suite is made of."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from recov_env.core.incidents.stakes import Stakes
from recov_env.core.tools.arguments import Arguments
from recov_env.tasks.live.task import LiveTask


class StatedCall(NamedTuple):
    tool: str
    arguments: Arguments

    def __repr__(self) -> str:
        # A suite's digest, to which stored runs are bound, is taken of this text.
        return f"Call(tool={self.tool!r}, arguments={self.arguments!r})"


class Playable(Protocol):
    """One task of a suite."""

    @property
    def id(self) -> str: ...

    @property
    def prompt(self) -> str: ...

    @property
    def calls(self) -> Sequence[StatedCall]: ...

    @property
    def stakes(self) -> Stakes | None: ...

    def task(self, seed: int, episode: int) -> LiveTask:
        """The task for one episode, with fresh tools on a fresh state."""


class Selection(NamedTuple):
    """One split of a suite."""

    scenarios: Sequence[Playable]
    left_out: Mapping[str, str]  # tasks that cannot be judged fairly: the reason, by id
