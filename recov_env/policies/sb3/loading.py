"""An SB3 model, live or saved, together with the wrappers that it was trained in."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import yaml
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from recov_env._util.errors import brief, whole_number
from recov_env._util.files import read_text
from recov_env.core import defaults
from recov_env.envs import common, incident, incident_observation
from recov_env.policies.batch import BatchPolicy, require_observation
from recov_env.policies.sb3.policy import Sb3Policy
from recov_env.policies.sb3.training_env import names_in, stack_around_each
from recov_env.policies.wrappers import kinds
from recov_env.policies.wrappers.policy import WrappedPolicy
from recov_env.policies.wrappers.snapshot import UncopyableError
from recov_env.policies.wrappers.stack import Stack

_STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")

_PASS_WRAP = "pass wrap=, a function that puts an env inside the wrappers of training"


def _checkpoint_statistics(model: Path) -> Path | None:
    """Where SB3's CheckpointCallback saves this checkpoint's statistics, if it is a checkpoint."""
    parts = re.fullmatch(r"(.*)_(\d+_steps)", model.stem)
    return model.with_name(f"{parts[1]}_vecnormalize_{parts[2]}.pkl") if parts else None


def _find_statistics(model: Path) -> Path | None:
    """The file that `VecNormalize.save` wrote for this model: the most closely named one."""
    own = [model.with_name(f"{model.stem}_{name}") for name in _STATISTICS]
    shared = [model.with_name(name) for name in _STATISTICS]
    in_folder = [folder / _STATISTICS[0] for folder in _own_folders(model)]
    places = _checkpoint_statistics(model), *own, *in_folder, *shared
    return next((path for path in places if path and path.is_file()), None)


def _read_statistics(path: Path) -> VecNormalize:
    try:
        scaler = pickle.loads(path.read_bytes())
    except Exception as error:
        raise ValueError(f"{path} is not a saved VecNormalize: {error}") from error
    if not isinstance(scaler, VecNormalize):
        raise ValueError(f"{path} is not a saved VecNormalize: it holds {brief(scaler)}")
    return scaler


def _zoo_config(model: Path) -> dict[str, Any]:
    """RL Zoo's hyperparameters for this model, with numbers as text, or {} if it has none."""
    for path in (folder / "config.yml" for folder in _own_folders(model)):
        if path.is_file():
            try:
                # It is a tagged OrderedDict, which this loader reads as lists, running no code.
                config = yaml.load(read_text(path), yaml.BaseLoader) or {}
                return dict(config[0] if isinstance(config, list) else config)
            except (yaml.YAMLError, TypeError, ValueError, IndexError) as error:
                reason = str(error).partition("\n")[0]
                raise ValueError(f"{path} is not a config of RL Zoo: {reason}") from error
    return {}


def _own_folders(model: Path) -> list[Path]:
    """The folders for a model's settings: one of its own name, and RL Zoo's, named for the env."""
    return [model.with_suffix(""), *sorted(model.parent.glob("*Tool[RI]*-v[0-9]*"))]


class _Traces(NamedTuple):
    """What a model keeps of its training, in memory and in its zip."""

    shown: Any  # the latest observations, or None
    under_vec_normalize: bool | None  # None if that cannot be told
    is_scaled: bool  # whether they lie outside their space, which VecNormalize leaves as it was

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        shown, original = fields.get("_last_obs"), fields.get("_last_original_obs")
        is_scaled = _is_outside(fields["observation_space"], shown)
        if original is None:
            return cls(shown, None if shown is None else False, is_scaled)
        # An off-policy algorithm keeps the original ones with or without VecNormalize.
        shows_it = is_scaled and not _is_outside(fields["observation_space"], original)
        return cls(shown, True if shows_it or "train_freq" not in fields else None, is_scaled)

    @property
    def is_plain(self) -> bool:
        return self.shown is not None and _could_be_observations(self.shown)


def _is_outside(space: object, batch: Any) -> bool:
    if not isinstance(space, Box) or batch is None:
        return False
    return not space.low.min() <= batch.min() <= batch.max() <= space.high.max()


def _could_be_observations(batch: object) -> bool:
    return common.could_be_observations(batch) or incident_observation.could_be_observations(batch)


def policy_of(model: BaseAlgorithm, given: Stack | None = None) -> BatchPolicy:
    """A model as a policy, in its env's wrappers.

    `given` replaces Gymnasium's wrappers, and if it is a VecEnv, the rest too.
    """
    policy, traces = Sb3Policy(type(model).__name__, model.policy), _Traces.of(vars(model))
    if given is not None and given.is_vec:
        return _in_given_vec_env(policy, given, traces)
    layers = kinds.layers_of(model.env) if model.env is not None else []
    outer = kinds.that_matter(layers[1:])
    scaler = kinds.lone_scaler(outer)
    if not any(kinds.is_a(each, "VecNormalize") for each in layers):
        _doubt_without_statistics(policy, traces, "its env has none")
    if policy.incident_version is not None and given is None:
        names = [name for name in names_in(layers[0]) if name != "TimeLimit"] if layers else []
        _refuse_wrappers(policy, names, [] if scaler else outer)
        _require_plain(policy, _shown_inside(outer, traces))
        return _bare(policy, scaler)
    try:
        all_matter = any(map(kinds.may_read_rewards, outer))
        inner = given or (stack_around_each(layers[0], all_matter) if layers else None)
        if inner is None:
            inner = Stack.empty(policy.observation)
            _require_plain(policy, _shown_inside(outer, traces))
        if given or inner.names or (outer and scaler is None):
            return _in_stack(policy, inner.inside(layers))
    except UncopyableError as error:
        raise ValueError(f"cannot measure {policy.name}, as {error}; {_PASS_WRAP}") from error
    return _bare(policy, scaler)


def load(path: Path, given: Stack | None = None) -> BatchPolicy:
    """A saved model as a policy. Only its network is rebuilt, so any algorithm will do."""
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a saved SB3 model: it is no zip file")
    data, parameters, _ = load_from_zip_file(path, device="cpu")
    if not data or "policy_class" not in data or "policy" not in parameters:
        raise ValueError(f"{path} is not a saved SB3 model: it holds no policy")
    spaces = data["observation_space"], data["action_space"]
    network = data["policy_class"](*spaces, ConstantSchedule(0.0), **data["policy_kwargs"])
    network.load_state_dict(parameters["policy"])
    policy, traces = Sb3Policy(str(path), network), _Traces.of(data)
    if given is not None and given.is_vec:
        return _in_given_vec_env(policy, given, traces)
    return _as_its_files_say(policy, path, traces, given)


def _in_given_vec_env(policy: Sb3Policy, given: Stack, traces: _Traces) -> BatchPolicy:
    in_stack = _in_stack(policy, given)
    if not given.statistics:
        _doubt_without_statistics(policy, traces, "wrap= leaves that out")
    return in_stack


def _as_its_files_say(
    policy: Sb3Policy, path: Path, traces: _Traces, given: Stack | None
) -> BatchPolicy:
    config = _zoo_config(path)
    frames = config.get("frame_stack", "1")
    frames = int(frames) if str(frames).isdecimal() else frames
    frames = whole_number(f"the frame_stack of {path}", frames, 1)
    if frames > 1 and isinstance(traces.shown, np.ndarray):
        traces = traces._replace(shown=np.array_split(traces.shown, frames, axis=-1)[-1])
    scaler = _statistics(policy, path, traces)
    if given is None:
        _require_plain(policy, _shown_inside([scaler] if scaler else [], traces))
        for key in {"env_wrapper", "vec_env_wrapper"} & config.keys():
            warnings.warn(
                f"{path} was trained with RL Zoo's {key}, and is measured without it; "
                f"unless that changed only rewards, {_PASS_WRAP}",
                stacklevel=2,
            )
    if given is None and frames == 1:
        return _bare(policy, scaler)

    def wrap(venv: VecEnv) -> VecEnv:
        if scaler is not None:
            if scaler.observation_space.shape != venv.observation_space.shape:
                raise ValueError(f"the statistics of {path} are of another shape; {_PASS_WRAP}")
            scaler.set_venv(venv)
            venv = scaler
        return VecFrameStack(venv, frames) if frames > 1 else venv

    stack = given or Stack.empty(policy.observation)
    return _in_stack(policy, stack.inside_new(wrap) if scaler or frames > 1 else stack)


def _statistics(policy: Sb3Policy, path: Path, traces: _Traces) -> VecNormalize | None:
    if traces.is_plain or traces.under_vec_normalize is False:
        return None  # any that lie beside it are another model's
    if (found := _find_statistics(path)) is None:
        wanted = _checkpoint_statistics(path) or path.with_name("vecnormalize.pkl")
        _doubt_without_statistics(policy, traces, f"its statistics are not in {wanted}")
        return None
    scaler = _read_statistics(found)
    if not scaler.norm_obs:
        return None
    latest = vars(scaler).get("old_obs")
    if found != _checkpoint_statistics(path) and isinstance(traces.shown, np.ndarray):
        again = np.asarray(() if latest is None else scaler.normalize_obs(latest))
        if again.shape != traces.shown.shape or not np.allclose(again, traces.shown, atol=1e-4):
            warnings.warn(
                f"{path} is measured with the statistics in {found}, which were saved at another "
                "point of training, or in another run",
                stacklevel=2,
            )
    return scaler


def _doubt_without_statistics(policy: Sb3Policy, traces: _Traces, lack: str) -> None:
    if not traces.under_vec_normalize or traces.is_plain:
        return
    problem = f"policy {policy.name} was trained under VecNormalize, and {lack}"
    advice = "pass wrap= with it among the wrappers, as in lambda env: VecNormalize.load(FILE, env)"
    if traces.is_scaled:
        raise ValueError(f"{problem}; {advice}")
    warnings.warn(f"{problem}; unless that scaled only rewards, {advice}", stacklevel=2)


def _shown_inside(outer: list[Any], traces: _Traces) -> Any:
    """The latest observations that went into these VecEnv wrappers, if they are known."""
    if not outer:
        return traces.shown
    scaler = kinds.lone_scaler(outer)
    return None if scaler is None else vars(scaler).get("old_obs")


def _require_plain(policy: Sb3Policy, shown: Any) -> None:
    if shown is not None and not _could_be_observations(shown):
        _refuse_wrappers(policy, ["one that changed its observations"])
        raise ValueError(
            f"policy {policy.name} is not for ToolRecovery-v0 as it is: in training it was shown "
            f"other observations. If VecNormalize alone made them, put its vecnormalize.pkl beside "
            f"the zip; otherwise {_PASS_WRAP}"
        )


def _refuse_wrappers(policy: Sb3Policy, names: list[str], wrappers: Sequence[Any] = ()) -> None:
    """Refuses wrappers around an incident model, which plays only bare or under VecNormalize."""
    found = [*names, *(type(each).__name__ for each in wrappers)]
    if found and policy.incident_version is not None:
        raise ValueError(
            f"policy {policy.name} was trained on an incident env inside a wrapper ({found[0]}), "
            "and can be measured only bare, or under VecNormalize with its vecnormalize.pkl beside "
            'the zip. In a loop of your own, add up info["regret"]'
        )


def _bare(policy: Sb3Policy, scaler: VecNormalize | None) -> BatchPolicy:
    observations = common.observation_space(policy.observation or defaults.OBSERVATION)
    if policy.incident_version is not None:
        observations = incident.observation_space(policy.incident_version)
    policy.require_spaces(observations, common.action_space(), _PASS_WRAP)
    return policy.scaled_by(scaler)


def _in_stack(policy: Sb3Policy, stack: Stack) -> BatchPolicy:
    _refuse_wrappers(policy, [*stack.names, "wrap"])
    env = stack.stand_in()
    outermost = stack.open([env.playing(env.lane) for _ in range(stack.num_envs)]).outermost
    try:
        policy.require_spaces(outermost.observation_space, outermost.action_space, _PASS_WRAP)
    except ValueError:
        require_observation(policy.name, policy.observation, stack.observation)  # the likely cause
        raise
    return WrappedPolicy(policy, stack)
