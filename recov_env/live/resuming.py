"""Keeps a stored live run from making any write a second time."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from recov_env.evaluation.run_store import Run

INTERRUPTED = "interrupted after a write"

_FOLDER = "writing"


@dataclass(frozen=True)
class WriteMarks:
    """An empty file for each episode of one agent's that has written, and is not stored yet.

    Files, since a worker process must leave its mark before the write, and may then be killed.
    """

    run_folder: Path
    index: int  # of the agent
    command_pid: int = field(default_factory=os.getpid)

    def __call__(self, number: int) -> None:
        (self.run_folder / _FOLDER).mkdir(exist_ok=True)
        self._path(number).touch()
        # A worker outlives a killed command for a moment, and the next may have read the marks.
        if self.command_pid not in (os.getpid(), os.getppid()):
            os._exit(1)

    def unfinished(self, run: Run) -> set[int]:
        """The episodes that cannot be played again. The marks of stored ones are cleared."""
        paths = (self.run_folder / _FOLDER).glob(f"{self.index}-[0-9]*")
        marked = {int(path.name.partition("-")[2]) for path in paths}
        stored = run.numbers(f"episodes/{self.index}")
        for number in marked & stored:
            self._path(number).unlink()
        with suppress(OSError):  # unless it is empty
            (self.run_folder / _FOLDER).rmdir()
        return marked - stored

    def _path(self, number: int) -> Path:
        return self.run_folder / _FOLDER / f"{self.index}-{number}"


def refuse_used(run: Run, agents: int) -> None:
    stored = sum(len(run.numbers(f"episodes/{index}")) for index in range(agents))
    if stored or any((run.folder / _FOLDER).glob("[0-9]*-[0-9]*")):
        raise ValueError(
            f"{run.folder} already holds this run, with {stored} of its episodes stored. Give "
            "--resume (resume=True) to keep them and play the rest, or choose another folder"
        )
