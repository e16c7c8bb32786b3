"""A user's tools in a .py file, which may hold an agent too. Loading it runs the file."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recov_env._util.errors import brief
from recov_env.core.tools.tool import spec_of
from recov_env.policies.loading import PolicyArgument
from recov_env.policies.python_file import FilePolicy, PythonFile
from recov_env.tasks.live.sources import OwnTools
from recov_env.tasks.live.task import LiveTask


class FileTools(OwnTools):
    """A file's `tools`, with any `prompts`, `claims_success` and `is_done` that it defines."""

    def __init__(self, file: PythonFile, prompts: Sequence[str] | None = None) -> None:
        self._file, self._given, defined = file, prompts, vars(file.module)
        if "tools" not in defined:
            raise ValueError(
                f"{file.path} must define `tools`: a list of live.Tool or a live.Task, or a "
                "function that makes either"
            )
        self.claims_success, is_done = (_judge(file, n) for n in ("claims_success", "is_done"))
        with file.blaming():
            super().__init__(defined["tools"], prompts or defined.get("prompts"), is_done)
        _make_importable(file)

    @classmethod
    def read(cls, path: Path, prompts: Sequence[str] | None = None) -> "FileTools":
        if not path.is_file():
            raise ValueError(f"there is no file of tools at {path}")
        return cls(PythonFile(path, path.read_bytes()), prompts)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle sends the file once, however many parts of a job share it.
        return FileTools, (self._file, self._given)

    def task(self, seed: int, episode: int) -> LiveTask:
        with self._file.blaming():
            return super().task(seed, episode)

    def identity(self) -> object:
        return self._file.identity

    def specs(self) -> dict[str, Any]:
        """Each tool's spec, as in a record. Tools that a function makes are not known yet."""
        tools = self.fixed.tools if self.fixed else ()
        return {tool.name: spec_of(tool)._asdict() for tool in tools}

    def sharing(self, agent: str) -> PolicyArgument:
        """The agent to load. One in this file comes from the same run of it as the tools."""
        is_same = Path(agent).resolve() == self._file.path.resolve()
        return FilePolicy(self._file) if is_same else agent


def _judge(file: PythonFile, name: str) -> "_FileJudge | None":
    if not ((function := vars(file.module).get(name)) is None or callable(function)):
        raise TypeError(f"{file.path}: {name} must be a function, not {brief(function)}")
    return function and _FileJudge(file, name)


class _FileJudge:
    """One of the file's functions of the answer, whose errors name the file's line."""

    def __init__(self, file: PythonFile, name: str) -> None:
        self._file, self._name = file, name

    def __call__(self, answer: object) -> object:
        with self._file.blaming():
            return getattr(self._file.module, self._name)(answer)


def _make_importable(file: PythonFile) -> None:
    """Lets an agent import this run of the file, as another would have other exception classes.

    A name that stands for another module, such as `email`, is left to that module.
    """
    name = file.path.stem
    if not name.isidentifier():
        return
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        spec = importlib.util.find_spec(name)
        origin = spec.origin if spec else str(file.path)
    if origin and Path(origin).resolve() == file.path.resolve():
        sys.modules[name] = file.module
