"""What is known of a wrapper from its class. SB3's are known by name, so as not to import it."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium as gym

_LIBRARIES = ("gymnasium.", "stable_baselines3.")
# Neither a policy nor another wrapper reads what these do.
_UNSEEN = {
    *("PassiveEnvChecker", "OrderEnforcing", "Autoreset", "VecCheckNan"),
    *("RecordVideo", "VecVideoRecorder", "RenderCollection", "HumanRendering"),
}
# These change only rewards and infos, which a wrapper further out may show to the policy.
_BOOKKEEPING = {"Monitor", "VecMonitor", "RecordEpisodeStatistics", "NormalizeReward"}


def layers_of(outermost: Any) -> list[Any]:
    """The env, or the VecEnv, and then each of its wrappers from the inside out."""
    inner = "env" if isinstance(outermost, gym.Wrapper) else "venv"
    is_wrapper = isinstance(outermost, gym.Wrapper) or is_a(outermost, "VecEnvWrapper")
    return [*(layers_of(getattr(outermost, inner)) if is_wrapper else ()), outermost]


def is_a(thing: object, name: str) -> bool:
    return name in map(_library_name, type(thing).__mro__)


def _library_name(kind: type) -> str:
    return kind.__name__ if kind.__module__.startswith(_LIBRARIES) else ""


def that_matter(wrappers: Sequence[Any]) -> list[Any]:
    """The wrappers, from the inside out, that may bear on what a policy sees or does."""
    kept = seen(wrappers)
    while kept and (keeps_books(type(kept[-1])) or _scales_only_rewards(kept[-1])):
        kept.pop()
    return kept


def that_are_read(wrappers: Sequence[Any]) -> list[Any]:
    """The wrappers without those that keep books which no wrapper further out looks at."""
    return [
        wrapper
        for index, wrapper in enumerate(wrappers, 1)
        if not keeps_books(type(wrapper)) or any(map(may_read_rewards, wrappers[index:]))
    ]


def may_read_rewards(wrapper: Any) -> bool:
    """Whether it has a user's own way to step, and so might show rewards or infos."""
    step = type(wrapper).step if isinstance(wrapper, gym.Env) else type(wrapper).step_wait
    return not step.__module__.startswith(_LIBRARIES)


def seen(wrappers: Iterable[Any]) -> list[Any]:
    return [each for each in wrappers if _library_name(type(each)) not in _UNSEEN]


def lone_scaler(wrappers: Sequence[Any]) -> Any:
    """The VecNormalize, if it is all that matters of these. It can be applied to any batch."""
    if wrappers and _library_name(type(wrappers[-1])) == "VecNormalize":
        return None if that_matter(wrappers[:-1]) else wrappers[-1]
    return None


def _scales_only_rewards(wrapper: Any) -> bool:
    return _library_name(type(wrapper)) == "VecNormalize" and not wrapper.norm_obs


def keeps_books(kind: type) -> bool:
    """Whether this kind of wrapper changes only rewards and infos."""
    if not issubclass(kind, gym.RewardWrapper):
        return _library_name(kind) in _BOOKKEEPING
    own_ways = kind.step is not gym.RewardWrapper.step or kind.reset is not gym.Wrapper.reset
    return not own_ways and not hasattr(kind, "action_masks")


def normalizes(wrapper: Any) -> bool:
    is_scaler = is_a(wrapper, "VecNormalize") and wrapper.norm_obs
    return bool(is_scaler or is_a(wrapper, "NormalizeObservation"))


def running_means(wrapper: Any) -> list[Any]:
    means = wrapper.obs_rms
    return list(means.values()) if isinstance(means, dict) else [means]


def freeze(wrapper: Any) -> None:
    """Stop its running statistics, if it has any."""
    if is_a(wrapper, "VecNormalize"):
        wrapper.training = False
    elif hasattr(type(wrapper), "update_running_mean"):
        wrapper.update_running_mean = False


def statistics_of(wrappers: Iterable[Any]) -> str:
    """What to add to a policy's identity for these wrappers' statistics: "" if they have none."""
    digest, scalers = hashlib.sha256(), list(filter(normalizes, wrappers))
    for scaler in scalers:
        digest.update(repr((scaler.epsilon, float(vars(scaler).get("clip_obs", 0)))).encode())
        for each in running_means(scaler):
            digest.update(each.mean.tobytes() + each.var.tobytes())
    return f" with statistics {digest.hexdigest()[:16]}" if scalers else ""
