"""The wrappers of the VecEnv that a model trains on, read without disturbing it."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import cloudpickle
import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from recov_env.envs.sb3 import Sb3Adapter
from recov_env.policies.wrappers import kinds
from recov_env.policies.wrappers.snapshot import Snapshot, UncopyableError
from recov_env.policies.wrappers.stack import Stack

_Found = TypeVar("_Found")


class _Visiting(type):
    """Leaves a `visit_once` method on the first wrapper that `isinstance` asks about.

    That is the only way in which SB3 hands a worker's outermost wrapper to other code.
    """

    def __instancecheck__(cls, wrapper: Any) -> bool:
        def visit_once(visitor: Callable[[Any], object]) -> object:
            del wrapper.visit_once
            return visitor(wrapper)

        wrapper.visit_once = visit_once
        return True


class _Visitor(metaclass=_Visiting):
    pass


def visit(
    venv: VecEnv, visitor: Callable[[Any], _Found], indices: int | None = None
) -> list[_Found | None]:
    """Calls `visitor` on each env's outermost wrapper, in its own process. None if it has none."""
    if not _is_open(venv):
        return []
    wrapped = venv.env_is_wrapped(_Visitor, indices)  # type: ignore[arg-type]
    return [
        venv.env_method("visit_once", visitor, indices=index)[0] if is_wrapped else None
        for index, is_wrapped in enumerate(wrapped, indices or 0)
    ]


def names_in(venv: VecEnv) -> list[str]:
    """The Gymnasium wrappers that may bear on what a policy sees or does, which all envs share."""
    first, *others = [names or [] for names in visit(venv, _names)] or [[]]
    for other in others:
        if other != first:
            raise UncopyableError(f"the training envs differ in their wrappers: {first}, {other}")
    return first


def stack_around_each(venv: VecEnv, all_matter: bool) -> Stack | None:
    """The Gymnasium wrappers inside an unwrapped VecEnv, or None if they cannot be looked at.

    `all_matter` keeps those that change only rewards and infos too.
    """
    if not (isinstance(venv, Sb3Adapter) or (_is_open(venv) and venv.has_attr("model_state"))):
        return None
    settings = venv.get_attr("settings", 0)[0]
    stack: Stack | bytes | str | None = None
    if names_in(venv) or all_matter:
        copier = _sent if isinstance(venv, SubprocVecEnv) else _stack_of
        stack = next(iter(visit(venv, functools.partial(copier, all_matter), 0)), None)
    if isinstance(stack, str):
        raise UncopyableError(stack)
    found: Stack = pickle.loads(stack) if isinstance(stack, bytes) else stack or Stack.empty()
    return replace(found, reward=settings.reward, observation=settings.observation)


def _is_open(venv: VecEnv) -> bool:
    return isinstance(venv, DummyVecEnv) or (isinstance(venv, SubprocVecEnv) and not venv.closed)


def _names(outermost: gym.Env[Any, Any]) -> list[str]:
    wrappers = kinds.seen(kinds.layers_of(outermost)[1:])
    return [type(each).__name__ for each in wrappers if not kinds.keeps_books(type(each))]


def _stack_of(all_matter: bool, outermost: gym.Env[Any, Any]) -> Stack:
    layers = kinds.layers_of(outermost)
    kept = kinds.seen(layers[1:]) if all_matter else kinds.that_matter(layers[1:])
    try:
        return Stack(Snapshot(layers, kept))
    except UncopyableError:
        return Stack(Snapshot(layers, kept if all_matter else kinds.that_are_read(kept)))


def _sent(all_matter: bool, outermost: gym.Env[Any, Any]) -> bytes | str:
    """The pickled stack, or why there is none. An exception would kill the worker."""
    try:
        return bytes(cloudpickle.dumps(_stack_of(all_matter, outermost)))
    except Exception as error:
        return str(error)
