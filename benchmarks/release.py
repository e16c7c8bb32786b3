"""The package as it was at the release 21f8157, to measure against."""

import io
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@contextmanager
def released() -> Iterator[Path]:
    """A temporary folder that holds its `recov_env`."""
    archive = subprocess.check_output(["git", "archive", "21f8157", "recov_env"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as old, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(old, filter="data")
        yield Path(old)
