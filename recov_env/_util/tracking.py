"""Weights & Biases runs that never prompt. W&B is imported only when one is asked for."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recov_env._util.errors import require


def check_wandb(wanted: object) -> None:
    """Checks the `wandb` argument and its extra, so that a run fails before its work is done."""
    if not isinstance(wanted, bool | str):
        raise TypeError(f"wandb must be True, False or a project's name, not {wanted!r}")
    if wanted:
        require("train", "wandb")


@contextmanager
def wandb_run(
    project: bool | str, job: str, config: Mapping[str, Any], folder: Path | None
) -> Iterator[Any]:
    """The caller's active run, or else a new one, which is offline where there is no login."""
    import wandb

    if wandb.run is not None:
        yield wandb.run
        return
    online = wandb.setup().settings.mode not in ("offline", "dryrun", "disabled")
    lacks_login = online and not wandb.login(prompt=False, verify=False)
    if folder is not None:
        folder = folder.resolve()  # W&B's service has a working folder of its own
        folder.mkdir(parents=True, exist_ok=True)
    run = wandb.init(
        project=project if isinstance(project, str) else os.getenv("WANDB_PROJECT", "recov-env"),
        job_type=job,
        config=dict(config),
        dir=folder,
        mode="offline" if lacks_login else None,
        settings=wandb.Settings(console="off", silent=True),
    )
    where = f"offline; to upload it: wandb sync {Path(run.dir).parent}" if run.offline else run.url
    if not run.disabled:
        print(f"W&B run: {where}", file=sys.stderr)
    with run:
        yield run
