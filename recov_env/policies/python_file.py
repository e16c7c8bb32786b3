"""A user's .py file, and the modules beside it. Loading it runs the file."""

import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from recov_env.policies.callables import CallablePolicy

_INSTALLED = [
    Path(path).resolve() for path in (sysconfig.get_path("stdlib"), *site.getsitepackages())
]
_NEVER_SHADOWED = "__main__", "recov_env"

_set_aside: defaultdict[Path, dict[str, ModuleType]] = defaultdict(dict)  # by their folder
_as_loaded: dict[Path, dict[str, bytes | None]] = {}  # the sources of those that a file imported
_active: Path | None = None


def _activate(folder: Path) -> None:
    """Makes `import helper` give this folder's module from now on, also inside a function."""
    global _active
    if folder == _active:
        return
    for name, home in _homes_of_names_in(folder):
        if home != folder:
            _set_aside[home] |= _take(name)
    sys.modules.update(_set_aside.pop(folder, {}))
    # Behind everything else, where it can hide no installed package.
    known = [str(each) for each in _as_loaded if each != folder]
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    place = min(sys.path.index(each) for each in (*known, str(folder)) if each in sys.path)
    sys.path.remove(str(folder))
    sys.path.insert(place, str(folder))
    _active = folder


@contextmanager
def _loading_from(folder: Path) -> Iterator[None]:
    """Imports as when Python runs a file in the folder, but reads edited neighbours again."""
    global _active
    _active = None  # the caller may have imported more since
    _activate(folder)
    loaded = _as_loaded.setdefault(folder, {})
    if any(_source(sys.modules.get(name)) != source for name, source in loaded.items()):
        for name in loaded:
            sys.modules.pop(name, None)
        loaded.clear()
    before, writes_none = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # a .pyc file misses an edit made within the same second
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes_none
        sys.path.remove(str(folder))
        own = {name for name, home in _homes_of_names_in(folder) if home == folder}
        new = [name for name in sys.modules.keys() - before if name.partition(".")[0] in own]
        loaded |= {name: _source(sys.modules[name]) for name in new}


def _homes_of_names_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each imported module of the user's that the folder also has, with where it came from."""
    names = {path.stem for path in folder.iterdir()} if folder.is_dir() else set()
    for name in names.intersection(sys.modules).difference(_NEVER_SHADOWED):
        module = sys.modules[name]
        place = next(iter(getattr(module, "__path__", ())), getattr(module, "__file__", None))
        home = Path(place).parent.resolve() if place else None
        is_installed = home is None or any(map(home.is_relative_to, _INSTALLED))
        if home and not is_installed and PathFinder.find_spec(name, [str(folder)]):
            yield name, home


def _take(package: str) -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == package]
    return {name: sys.modules.pop(name) for name in names}


def _source(module: ModuleType | None) -> bytes | None:
    path = Path(getattr(module, "__file__", None) or "")
    return path.read_bytes() if path.is_file() else None


class PythonFile:
    """A user's file, run as a module. It is pickled as its source, so a worker needs no copy."""

    def __init__(self, path: Path, source: bytes) -> None:
        self.path, self._source = path, source
        self.identity = f"python file {hashlib.sha256(source).hexdigest()[:16]}"
        name = f"recov_policy_{self.identity[-16:]}"
        loader = SourceFileLoader(name, str(path))  # whatever the case of its suffix
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        self.module = sys.modules[name] = importlib.util.module_from_spec(spec)
        self._folder = path.resolve().parent
        with _loading_from(self._folder), self.blaming():
            exec(compile(source, path, "exec"), vars(self.module))

    def activate(self) -> None:
        _activate(self._folder)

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
