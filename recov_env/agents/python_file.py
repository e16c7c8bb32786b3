"""A policy in a .py file. Loading it runs the file."""

import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from recov_env.agents.callables import CallableActor


class FileActor(CallableActor):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        with self.blaming():
            policy = getattr(self._run_file(), "policy", None)
        if not callable(policy) or inspect.isclass(policy):
            raise ValueError(
                f"{path} must define `policy`: a function, or a callable instance, "
                "from an observation to an action"
            )
        super().__init__(policy, str(path))

    def _run_file(self) -> ModuleType:
        spec = importlib.util.spec_from_file_location(f"recov_policy_{self._digest}", self._path)
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        folder = str(self._path.resolve().parent)
        sys.path.insert(0, folder)  # as when Python runs it, the file can import its neighbours
        try:
            exec(compile(self._path.read_bytes(), self._path, "exec"), vars(module))
        finally:
            sys.path.remove(folder)
        return module

    def identity(self) -> str:
        return f"python file {self._digest}"

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
            place = f"{self._path}, line {lines[-1]}" if lines else self._path
            raise ValueError(f"{place}: {type(error).__name__}: {error}") from error
