"""A built-in suite, or a Domain, as a source of tasks."""

import functools
import hashlib
import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from recov_env._util.errors import one_of, unknown
from recov_env._util.files import StrPath
from recov_env._util.hashing import fraction
from recov_env.core.incidents.stakes import TASK_COSTS
from recov_env.tasks.live.suites.databases import scenarios_of
from recov_env.tasks.live.suites.selection import Selection
from recov_env.tasks.live.task import LiveTask
from recov_env.tasks.plans import loading
from recov_env.tasks.plans.domain import Domain

# Each with a module here, which is imported on first use, and its function of a split.
SUITES = {
    "operations": ("operations.generating", "select"),
    "operations-easy": ("operations.generating", "select_easy"),
    "workflows": ("workflows", "select"),
    "bfcl": ("bfcl", "select"),
}

_SPLITS = ("train", "test", "all")
_TASKS_OF_A_WORKFLOW = 50  # of a Domain


@dataclass
class Suite:
    """One split of a built-in suite. It holds only names, so a worker makes its own tasks."""

    suite: str | None
    split: str
    shares_state = False

    @property
    def selection(self) -> Selection:
        return _selection(self.suite, self.split)

    def task(self, seed: int, episode: int) -> LiveTask:
        """An episode's task. All are played once, in a seeded order, before any is played again."""
        scenarios = self.selection.scenarios
        lap, place = divmod(episode, len(scenarios))
        return scenarios[_order(len(scenarios), seed, lap)[place]].task(seed, episode)

    def identity(self) -> object:
        return self.suite

    def to_dict(self) -> dict[str, Any]:
        scenarios, left_out = self.selection
        content = ascii([(each.id, each.prompt, each.calls) for each in scenarios])
        costs = {each.stakes.costs for each in scenarios if each.stakes}
        return {
            "suite": self.suite,
            "split": self.split,
            "tasks": len(scenarios),
            "tasks_left_out": len(left_out),
            "tasks_sha256": hashlib.sha256(content.encode()).hexdigest(),
            **{
                name: sorted({getattr(each, name) for each in costs})
                for name in TASK_COSTS
                if costs
            },
        }


class DomainSuite(Suite):
    """A user's Domain as a suite. Its state is in memory too."""

    def __init__(self, domain: Domain, split: str) -> None:
        super().__init__(domain._name, one_of("split", split, _SPLITS))
        self._domain = domain
        if not self.selection.scenarios:
            others = "" if split == "all" else f", or play another split than {split!r}"
            raise ValueError(f"the domain {domain._name!r} has no task: add a workflow{others}")

    def __reduce__(self) -> tuple[Any, ...]:
        return DomainSuite, (self._domain, self.split)

    @functools.cached_property
    def selection(self) -> Selection:
        tasks = self._domain.tasks(_TASKS_OF_A_WORKFLOW)
        return Selection(scenarios_of(tasks, self.split), left_out={})

    def identity(self) -> object:
        return self._domain._identity()


def load_suite(name: StrPath, split: str) -> Suite:
    if (text := os.fspath(name)) not in SUITES:
        raise ValueError(_refusal(text))
    _selection(text, one_of("split", split, _SPLITS))  # so that a missing package shows at once
    return Suite(text, split)


def _refusal(name: str) -> str:
    instead = f"Give your own tools, or a live suite: {', '.join(SUITES)}"
    if name in loading.ALL_SUITES:
        return f"the suite {name!r} has no real tools, so it cannot be played live. {instead}"
    if Path(name).suffix == ".jsonl":
        return f"a task file such as {name!r} holds no code, so it cannot be played live. {instead}"
    return unknown("suite", name, SUITES)


@functools.cache
def _selection(suite: str, split: str) -> Selection:
    module, select = SUITES[suite]
    selection: Selection = getattr(import_module(f"{__package__}.{module}"), select)(split)
    return selection


@functools.lru_cache(maxsize=8)
def _order(count: int, seed: int, lap: int) -> list[int]:
    return sorted(range(count), key=lambda place: fraction("task", seed, lap, place))
