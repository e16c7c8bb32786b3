"""Wrappers as they are at one moment, from which copies can be put around other envs.

`copy.deepcopy` would not do: a copy's closures would still read the env in training.
"""

import csv
import functools
import inspect
import io
import pickle
import random
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Self

import cloudpickle
import numpy as np
from gymnasium.envs.registration import EnvSpec

from recov_env.envs.settings import Adjustable, Settings
from recov_env.policies.wrappers import kinds

_SHARED = (type, ModuleType, EnvSpec, Settings)
_LOCKS = type(threading.Lock()), type(threading.RLock())
_WRITERS = type(csv.writer(io.StringIO())), csv.DictWriter
_LOGGERS = (
    *("logging.", "wandb.", "tqdm.", "tensorboardX.", "torch.utils.tensorboard."),
    *("stable_baselines3.common.logger.", "stable_baselines3.common.monitor."),
)
# A copied generator would give every episode the same draws, so each copy gets its own.
_GENERATORS: dict[type, Callable[[int], object]] = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}

_Reference = tuple[str, int]


class UncopyableError(ValueError):
    """Names a wrapper that cannot be copied, and why."""


class Snapshot:
    def __init__(self, layers: Sequence[Any], kept: Sequence[Any]) -> None:
        """Copies the `kept` among `layers`, an env and its wrappers from the inside out."""
        self.kinds = [type(wrapper) for wrapper in kept]
        self.statistics = kinds.statistics_of(kept)
        self._shared: list[object] = []
        # A wrapper that is left out is replaced by the nearest one inside it.
        places = np.cumsum([any(layer is each for each in kept) for layer in layers]).tolist()
        file = io.BytesIO()
        pickler = _Pickler(file, dict(zip(map(id, layers), places, strict=True)), self._shared)
        for wrapper in kept:
            try:
                pickler.dump({k: v for k, v in vars(wrapper).items() if k != "class_attributes"})
            except Exception as error:
                name = type(wrapper).__name__
                raise UncopyableError(f"the wrapper {name} cannot be copied ({error})") from error
        self._states = file.getvalue()
        self.size = len(self._states)

    def around(self, env: Any, key: int) -> Any:
        """Fresh copies around `env`, with frozen statistics. `key` decides their random draws."""
        layers = [env, *map(object.__new__, self.kinds)]
        unpickler = _Unpickler(self._states, layers, self._shared, key)
        for wrapper in layers[1:]:
            vars(wrapper).update(unpickler.load())
            if kinds.is_a(wrapper, "VecEnvWrapper"):
                wrapper.class_attributes = _members(wrapper.__class__)
            elif kinds.is_a(wrapper, "Monitor"):
                wrapper.needs_reset = True
            kinds.freeze(wrapper)
        return layers[-1]


@functools.cache
def _members(kind: Any) -> dict[str, Any]:
    return dict(inspect.getmembers(kind))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, places: dict[int, int], shared: list[object]) -> None:
        super().__init__(file)
        self._places, self._shared = places, shared
        self._generators: dict[int, int] = {}

    def persistent_id(self, thing: object) -> _Reference | None:
        if id(thing) in self._places:
            return "layer", self._places[id(thing)]
        if isinstance(thing, Adjustable):
            raise TypeError("it holds another env")
        if _is_log(thing):
            return "log", 0
        if type(thing) in _GENERATORS:
            if id(thing) not in self._generators:
                self._generators[id(thing)] = self._share(type(thing))
            return "generator", self._generators[id(thing)]
        return ("shared", self._share(thing)) if isinstance(thing, _SHARED) else None

    def _share(self, thing: object) -> int:
        self._shared.append(thing)
        return len(self._shared) - 1


class _Unpickler(pickle.Unpickler):
    def __init__(self, states: bytes, layers: list[Any], shared: list[Any], key: int) -> None:
        super().__init__(io.BytesIO(states))
        self._layers, self._shared, self._key = layers, shared, key
        self._generators: dict[int, object] = {}

    def persistent_load(self, reference: _Reference) -> object:
        kind, index = reference
        if kind == "generator":
            if index not in self._generators:
                seed = int(np.random.SeedSequence([self._key, index + 1]).generate_state(1)[0])
                self._generators[index] = _GENERATORS[self._shared[index]](seed)
            return self._generators[index]
        if kind == "log":
            return _Sink()
        return self._layers[index] if kind == "layer" else self._shared[index]


def _is_log(thing: object) -> bool:
    """Whether a wrapper only writes to this, or takes it as a lock."""
    if isinstance(thing, io.IOBase):
        return thing.closed or (thing.writable() and not thing.readable())
    module = f"{type(thing).__module__}."
    return isinstance(thing, _LOCKS + _WRITERS) or module.startswith(_LOGGERS)


class _Sink:
    """Stands for a log, so that an evaluation's episodes stay out of the training's."""

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: object, **kwargs: object) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None
