"""Turns the `noise` argument into noise, and noise into a file."""

import numbers
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recov_env._util.errors import brief, real_number
from recov_env._util.files import StrPath, read_document, write_json
from recov_env._util.schema import without_version
from recov_env.core.noise import Noise

NoiseArgument = float | StrPath | Mapping[str, Any]

NOISE_VERSION = 1


def load_noise(noise: NoiseArgument) -> Noise:
    if isinstance(noise, str | os.PathLike):
        if not Path(noise).exists():
            raise ValueError(
                f"noise must be a level from 0 to 1, a mapping or a file's path, "
                f"and there is no file {str(noise)!r}"
            )
        return _parse_noise(read_document(Path(noise)), str(noise))
    return _parse_noise(noise, "noise")


def write_noise(path: Path, entries: Mapping[str, Any]) -> None:
    """Write a noise file, unless it would be refused when it is used."""
    noise = Noise.parse(entries, f"cannot write {path}")
    for tool in noise.tools:
        try:
            noise.rates(tool)
        except ValueError as error:
            raise ValueError(f"cannot write {path}: for the tool {brief(tool)}, {error}") from None
    write_json(path, {"version": NOISE_VERSION, **entries})


def _parse_noise(noise: object, where: str) -> Noise:
    if isinstance(noise, Mapping | Noise):
        return Noise.parse(without_version(noise, NOISE_VERSION, where), where)
    if not isinstance(noise, numbers.Real):
        raise ValueError(f"{where} must be a level from 0 to 1 or a mapping, not {brief(noise)}")
    return Noise.at_level(real_number(where, noise, 0, 1))
