"""A connection as an episode of a stored run, which other proxies may be adding to."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from recov_env.envs.live.scoring import Record, record_of
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.evaluation.incidents.report import make_live_report
from recov_env.evaluation.run_store import Run, is_run, locked, open_run, read_run

TASK = "connection"

_SERIES = "episodes/0"
_LOCK_WAIT = 60  # seconds
_REFRESH = 1  # seconds


class Recorder:
    """Stores a connection as a whole episode at every point, as a client may kill the proxy.

    The folder's lock is held only to take a number and to write the report.
    """

    def __init__(
        self,
        folder: Path,
        name: str,
        settings: LiveSettings,
        tools: object,
        say: Callable[[str], object],
    ) -> None:
        """Checks the folder. `tools` is JSON that binds the run, and `say` shows a warning."""
        self.settings = settings
        self.tracker: Tracker | None = None  # until a tool is called, there is no episode
        self._folder, self._name, self._say = folder, name, say
        self._described: dict[str, Any] = settings.described(None, {}) | {
            "policies": [f"mcp {name}"],
            "clocks": [settings.clock],
            "suite": None,
            "tools": tools,
            "claims_success": None,
        }
        self._warnings: list[str] = []
        self._open_files = ExitStack()
        self._run: Run | None = None
        self._number = 0
        self._stored: Record | None = None
        self._is_reported = True
        # A folder that will not do is refused now, but a new one is not yet bound to anything.
        with self._locked_run() if is_run(folder) else locked(folder, _LOCK_WAIT):
            pass

    def warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)
            self._say(warning)

    def start(self) -> Tracker:
        if self.tracker is None:
            with self._locked_run() as run:
                self._number = max(run.numbers(_SERIES), default=-1) + 1
                tracker = Tracker(self.settings, self._number)
                run.add(_SERIES, [(self._number, self._record(tracker))])
                self._write_report(run)  # the last proxy may have been killed before it could
            _, self._run = self._open_files.enter_context(read_run(self._folder))
            self.tracker = tracker
        return self.tracker

    def save(self) -> None:
        """Stores the episode as if the agent gave up here."""
        if self._run and self.tracker and (record := self._record(self.tracker)) != self._stored:
            self._run.add(_SERIES, [(self._number, record)], replace=True)
            self._stored, self._is_reported = record, False

    def end(self) -> None:
        if self.tracker:
            self.tracker.end(claimed=None)
            self.tracker.drop_late_writes()
            self.save()

    async def keep_current(self) -> None:
        """Keeps the report up to date, in a thread of its own since it reads every episode."""
        while True:
            await asyncio.sleep(_REFRESH)
            if not self._is_reported:
                self._is_reported = True
                await asyncio.to_thread(self._report)

    def close(self) -> None:
        with self._open_files:
            self.end()
        if self.tracker:
            self._report()

    def _record(self, tracker: Tracker) -> Record:
        return record_of(tracker, TASK) | {"warnings": list(self._warnings)}

    def _locked_run(self) -> AbstractContextManager[Run]:
        return open_run(self._folder, "live", self._described, wait=_LOCK_WAIT)

    def _report(self) -> None:
        with self._locked_run() as run:
            self._write_report(run)

    def _write_report(self, run: Run) -> None:
        records = run.records(_SERIES).items()
        run.finish([make_live_report(self._name, self._described, 0, records).to_dict()])
