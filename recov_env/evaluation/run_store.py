"""A stored run: one folder with its settings, its records so far, and its result.

Records go into SQLite in transactions, so a run that is killed loses only the batch it was on.
A policy's identity misses globals and the files that it reads, so `require_same` checks a replay.
"""

import importlib.metadata
import json
import math
import platform
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recov_env._util.errors import brief
from recov_env._util.files import StrPath, read_document, write_json
from recov_env._util.schema import without_version
from recov_env.core import defaults

VERSION = 1
CURVE = "curve"  # the series of a training run
LOSSES = "losses"  # the series of a fine-tune

_HEADER, _RECORDS, _RESULT = "run.json", "records.sqlite", "result.json"
_SAME_COMMAND = "the same command"
_CORE = "recov-env", "gymnasium", "numpy", "numba"
_EXTRAS = "stable-baselines3", "sb3-contrib", "torch", "transformers", "peft", "openai"

_NOT_BEHAVIOUR = "messages", "message", "tokens", "mishap", "policy", "suite"


class Run:
    """Numbered JSON records, in named series."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database
        database.execute(
            "CREATE TABLE IF NOT EXISTS records (series TEXT NOT NULL, number INTEGER NOT NULL,"
            " data TEXT NOT NULL, PRIMARY KEY (series, number))"
        )

    def add(
        self, series: str, records: Iterable[tuple[int, object]], replace: bool = False
    ) -> None:
        """Store all of these records or none."""
        verb = "REPLACE" if replace else "INSERT"
        rows = ((series, n, json.dumps(data, separators=(",", ":"))) for n, data in records)
        with self._database:
            self._database.executemany(f"{verb} INTO records VALUES (?, ?, ?)", rows)

    def records(self, series: str, numbers: Iterable[int] | None = None) -> dict[int, Any]:
        if numbers is None:
            return dict(self.each(series))
        rows = self._database.execute(
            "SELECT number, data FROM records"
            " WHERE series = ? AND number IN (SELECT value FROM json_each(?)) ORDER BY number",
            (series, json.dumps(list(numbers))),
        )
        return {number: json.loads(data) for number, data in rows}

    def each(self, series: str) -> Iterator[tuple[int, Any]]:
        """A series of any length, in order."""
        query = "SELECT number, data FROM records WHERE series = ? ORDER BY number"
        return ((n, json.loads(data)) for n, data in self._database.execute(query, (series,)))

    def result(self) -> Any:
        """What `finish` stored, or None if the run is not complete."""
        path = self.folder / _RESULT
        return read_document(path) if path.exists() else None

    def numbers(self, series: str) -> set[int]:
        rows = self._database.execute("SELECT number FROM records WHERE series = ?", (series,))
        return {number for (number,) in rows}

    def finish(self, result: object) -> None:
        write_json(self.folder / _RESULT, result)


@contextmanager
def open_run(
    out: StrPath,
    command: str,
    settings: Mapping[str, Any],
    writes: Iterable[str] = (),
    wait: float = 0,
) -> Iterator[Run]:
    """Start the run in `out`, or resume it. `writes` names the command's own files there."""
    folder = Path(out)
    wanted = {"command": command, **json.loads(json.dumps(settings))}
    with locked(folder, wait, resumed_by(command)):
        if (folder / _HEADER).exists():
            _refuse_other_settings(folder, wanted)
        else:
            _refuse_overwriting(folder, (_RECORDS, _RESULT, *writes))
            write_json(folder / _HEADER, _header(wanted))
        with _connected(folder) as run:
            yield run


def resumed_by(command: str) -> str:
    return f"{_SAME_COMMAND} and --resume" if command == "live" else _SAME_COMMAND


def is_run(folder: Path) -> bool:
    return (folder / _HEADER).is_file()


def runs_in(folder: Path) -> list[Path]:
    """The folder itself, unless it only holds runs, as one for several seeds does."""
    inside = [] if is_run(folder) else sorted(path.parent for path in folder.glob(f"*/{_HEADER}"))
    return inside or [folder]


@contextmanager
def read_run(folder: Path) -> Iterator[tuple[dict[str, Any], Run]]:
    """A stored run's settings and its records. It may still be running."""
    if not (is_run(folder) and (folder / _RECORDS).is_file()):
        raise ValueError(f"{folder} is not a stored run: it lacks {_HEADER} or {_RECORDS}")
    settings = _stored_settings(folder)
    with _connected(folder) as run:
        yield settings, run


@contextmanager
def _connected(folder: Path) -> Iterator[Run]:
    try:
        with closing(sqlite3.connect(folder / _RECORDS, timeout=60)) as database:
            yield Run(folder, database)
    except sqlite3.DatabaseError as error:
        is_disk = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
        advice = "; free some space, and the run can be resumed" if is_disk else ""
        raise OSError(f"{folder / _RECORDS}: {error}{advice}") from error


@contextmanager
def scratch_run() -> Iterator[Run]:
    """Records that last only as long as the block."""
    with closing(sqlite3.connect("")) as database:  # SQLite's name for a temporary file
        yield Run(Path(), database)


@contextmanager
def locked(folder: Path, wait: float = 0, resumes: str = _SAME_COMMAND) -> Iterator[None]:
    """Make the folder if need be, and keep other commands out of it. `wait` is in seconds."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"out must be a folder, and {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise ValueError(f"{folder} is in use by another command") from None
    try:
        yield
    except (KeyboardInterrupt, ChildProcessError) as stop:
        stop.add_note(f"the run in {folder} resumes with {resumes}")
        raise
    finally:
        lock.release()


def _header(settings: Mapping[str, Any]) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in (*_CORE, *_EXTRAS):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return {"version": VERSION, "started": started, "settings": settings, "versions": versions}


def _refuse_overwriting(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if (folder / name).exists():
            raise ValueError(f"{folder} holds {name} but no {_HEADER}; choose another folder")


def _stored_settings(folder: Path) -> dict[str, Any]:
    path = folder / _HEADER
    header = without_version(read_document(path), VERSION, str(path))
    stored = header.get("settings") if isinstance(header, dict) else None
    if not isinstance(stored, dict):
        raise ValueError(f"{path} is not the header of a recov-env run; choose another folder")
    return stored


def _refuse_other_settings(folder: Path, wanted: Mapping[str, Any]) -> None:
    stored = _stored_settings(folder)
    if "env_id" in wanted:  # a run that names none was played on the first version
        stored.setdefault("env_id", re.sub(r"-v\d+$", "-v0", wanted["env_id"]))
    if "observation" in wanted:  # likewise
        stored.setdefault("observation", defaults.OBSERVATION)
    for name, there, here in mismatches("", stored, wanted):
        raise ValueError(
            f"{folder} holds a run with other settings: {name} is {brief(there)} there and "
            f"{brief(here)} here; choose another folder"
        )


def mismatches(name: str, there: Any, here: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each entry that differs, by its dotted name, with both values."""
    if isinstance(there, Mapping) and isinstance(here, Mapping):
        for key in {**here, **there}:
            yield from mismatches(f"{name}.{key}".lstrip("."), there.get(key), here.get(key))
    elif there != here:
        yield name, there, here


def require_same(run: Run, what: str, stored: Any, replayed: Any) -> None:
    if not _is_same(stored, replayed):
        raise ValueError(
            f"{what} does not come out as it is stored in {run.folder}, so the policy has changed "
            "or varies. Choose another folder, or if it is unchanged, pass --resume (resume=True)"
        )


def _is_same(stored: Any, replayed: Any) -> bool:
    if isinstance(stored, dict) and isinstance(replayed, dict):
        keys = (stored.keys() & replayed.keys()).difference(_NOT_BEHAVIOUR)
        return all(_is_same(stored[key], replayed[key]) for key in keys)
    if isinstance(stored, list | tuple) and isinstance(replayed, list | tuple):
        return len(stored) == len(replayed) and all(map(_is_same, stored, replayed))
    if isinstance(stored, float) and isinstance(replayed, float):
        return math.isclose(stored, replayed, abs_tol=1e-9)
    return bool(stored == replayed)
