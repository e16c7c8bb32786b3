"""A policy in a .py file. Loading it runs the file."""

import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from recov_env.policies import neighbours
from recov_env.policies.callables import CallablePolicy


class PythonFile:
    """Pickled as its source, so that a worker needs no copy of the file."""

    def __init__(self, path: Path, source: bytes) -> None:
        self.path, self._source = path, source
        self.identity = f"python file {hashlib.sha256(source).hexdigest()[:16]}"
        name = f"recov_policy_{self.identity[-16:]}"
        loader = SourceFileLoader(name, str(path))  # whatever the case of its suffix
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        self.module = sys.modules[name] = importlib.util.module_from_spec(spec)
        self._folder = path.resolve().parent
        with neighbours.loading_from(self._folder), self.blaming():
            exec(compile(source, path, "exec"), vars(self.module))

    def activate(self) -> None:
        neighbours.activate(self._folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return PythonFile, (self.path, self._source)

    def export(self, name: str) -> Any:
        """The function or callable instance of that name, or None."""
        found = getattr(self.module, name, None)
        return found if callable(found) and not inspect.isclass(found) else None

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
            place = f"{self.path}, line {lines[-1]}" if lines else self.path
            raise ValueError(f"{place}: {type(error).__name__}: {error}") from error


class FilePolicy(CallablePolicy):
    def __init__(self, file: PythonFile) -> None:
        if (policy := file.export("policy") or file.export("agent")) is None:
            raise ValueError(
                f"{file.path} must define `policy`, a callable from an observation to an action, "
                "or for recov live, `agent`, a function of an episode that runs its own loop"
            )
        self._file = file
        super().__init__(policy, str(file.path))

    def __reduce__(self) -> tuple[Any, ...]:
        return FilePolicy, (self._file,)

    @property
    def runs_own_loop(self) -> bool:
        return self._file.export("policy") is None or super().runs_own_loop

    def identity(self) -> str:
        return self._file.identity

    def for_episode(self) -> Any:
        self._file.activate()
        return super().for_episode()

    def blaming(self) -> AbstractContextManager[None]:
        self._file.activate()
        return self._file.blaming()
