"""One recipe trained on several seeds, each in a run of its own."""

import functools
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from recov_env._util.files import replacing
from recov_env._util.workers import Workers
from recov_env.evaluation.comparing import AnyReport
from recov_env.evaluation.run_store import locked
from recov_env.training.recipe import Recipe
from recov_env.training.training import train

Arguments = Mapping[str, Any]  # of the env
Files = dict[str, bytes]  # a run's folder, as it travels to a worker and back


def train_seeds(
    recipe: Recipe, seeds: range, arguments: Arguments, out: Path, wandb: bool, workers: Workers
) -> Iterator[AnyReport]:
    """The report on each seed's model, under the name of its folder."""
    folders = {seed: out / f"seed-{seed}" for seed in seeds}
    with locked(out):
        if not workers.is_parallel:
            for seed, folder in folders.items():
                _, (report, *_) = train(recipe, seed, arguments, folder, wandb)
                yield replace(report, policy=str(folder))
            return
        # The files are read here, as workers may lack them.
        resolved = recipe.settings(arguments).to_arguments()
        job = functools.partial(_train_away, recipe, resolved, wandb)
        results = workers.map(job, [(seed, _packed(folder)) for seed, folder in folders.items()])
        for folder, (files, report) in zip(folders.values(), results, strict=True):
            with locked(folder):
                _unpack(files, folder)
            yield replace(report, policy=str(folder))


def _train_away(
    recipe: Recipe, arguments: Arguments, wandb: bool, item: tuple[int, Files]
) -> tuple[Files, AnyReport]:
    seed, files = item
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, f"seed-{seed}")
        _unpack(files, folder)
        _, (report, *_) = train(recipe, seed, arguments, folder, wandb)
        return _packed(folder), report


def _packed(folder: Path) -> Files:
    paths = [path for path in folder.rglob("[!.]*") if path.is_file() and not path.is_symlink()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(files: Files, folder: Path) -> None:
    """In the order that a run writes them, so that one cut short can resume."""
    order = {"run.json": -1, "records.sqlite": 1, "result.json": 2}
    for name in sorted(files, key=lambda name: order.get(name, 0)):
        with replacing(folder / name) as scratch:
            scratch.write_bytes(files[name])
