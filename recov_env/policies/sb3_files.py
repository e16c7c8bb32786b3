"""The files beside a saved SB3 model that tell how its observations were changed."""

import pickle
import re
from pathlib import Path
from typing import Any

import yaml
from stable_baselines3.common.vec_env import VecNormalize

from recov_env._util.errors import brief
from recov_env._util.files import read_text

_STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")


def checkpoint_statistics(model: Path) -> Path | None:
    """Where SB3's CheckpointCallback saves those of this checkpoint, if it is one."""
    parts = re.fullmatch(r"(.*)_(\d+_steps)", model.stem)
    return model.with_name(f"{parts[1]}_vecnormalize_{parts[2]}.pkl") if parts else None


def find_statistics(model: Path) -> Path | None:
    """The file that `VecNormalize.save` wrote for this model: the most closely named one."""
    own = [model.with_name(f"{model.stem}_{name}") for name in _STATISTICS]
    shared = [model.with_name(name) for name in _STATISTICS]
    in_folder = [folder / _STATISTICS[0] for folder in _own_folders(model)]
    places = checkpoint_statistics(model), *own, *in_folder, *shared
    return next((path for path in places if path and path.is_file()), None)


def read_statistics(path: Path) -> VecNormalize:
    try:
        scaler = pickle.loads(path.read_bytes())
    except Exception as error:
        raise ValueError(f"{path} is not a saved VecNormalize: {error}") from error
    if not isinstance(scaler, VecNormalize):
        raise ValueError(f"{path} is not a saved VecNormalize: it holds {brief(scaler)}")
    return scaler


def zoo_config(model: Path) -> dict[str, Any]:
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
    """RL Zoo keeps a run's settings in a folder named for the env, beside all its models."""
    return [model.with_suffix(""), *sorted(model.parent.glob("*Tool[RI]*-v[0-9]*"))]
