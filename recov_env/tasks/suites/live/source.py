"""A built-in suite as a source of tasks."""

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
from recov_env.tasks import loading
from recov_env.tasks.live_task import LiveTask
from recov_env.tasks.suites.live.sandbox import Sandbox
from recov_env.tasks.suites.live.scenario import Selection

# Each is a module here, with a function `select`. It is imported on first use.
SUITES = ("workflows", "bfcl")

_SPLITS = ("train", "test", "all")
_OTHER_TOOLS = 3  # that are shown beside a task's own


@dataclass
class Suite:
    """It holds only names, so a worker makes the tasks for itself."""

    suite: str | None
    split: str
    shares_state = False

    @property
    def selection(self) -> Selection:
        return _selection(self.suite, self.split)

    def task(self, seed: int, episode: int) -> LiveTask:
        """Every task is played once, in a seeded order, before any is played again."""
        scenarios = self.selection.scenarios
        lap, place = divmod(episode, len(scenarios))
        scenario = scenarios[_order(len(scenarios), seed, lap)[place]]
        others = sorted(scenario.others, key=lambda o: fraction("other", seed, episode, o.name))
        shown = [*scenario.operations.values(), *others[:_OTHER_TOOLS]]
        shown.sort(key=lambda each: fraction("shown", seed, episode, each.name))
        return Sandbox(scenario, shown).task()

    def identity(self) -> object:
        return self.suite

    def to_dict(self) -> dict[str, Any]:
        scenarios, left_out = self.selection
        content = ascii([(each.id, each.prompt, each.calls) for each in scenarios])
        return {
            "suite": self.suite,
            "split": self.split,
            "tasks": len(scenarios),
            "tasks_left_out": len(left_out),
            "tasks_sha256": hashlib.sha256(content.encode()).hexdigest(),
        }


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
    selection: Selection = import_module(f"{__package__}.{suite}").select(split)
    return selection


@functools.lru_cache(maxsize=8)
def _order(count: int, seed: int, lap: int) -> list[int]:
    return sorted(range(count), key=lambda place: fraction("task", seed, lap, place))
