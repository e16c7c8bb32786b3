"""The project's .venv, for the scripts beside this file. Only the standard library is used."""

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
EXTRAS = ("train", "llm", "grpo", "mcp", "parquet", "postgres", "ray", "dev")


def python_of(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


PYTHON = python_of(VENV)


def run(*command: object, quiet: bool = False) -> None:
    """Runs a command in the project's folder. If it fails, so does the script."""
    output = subprocess.DEVNULL if quiet else None
    # Ctrl-C reaches the command too, which must be left the time to answer it.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    status = subprocess.call([str(part) for part in command], cwd=ROOT, stdout=output)
    signal.signal(signal.SIGINT, previous)
    if status:
        sys.exit(status)


def digest_of(*files: str) -> str:
    """Changes when these files do or the project moves, either of which outdates a venv."""
    recipe = [(ROOT / name).read_bytes() for name in files]
    return hashlib.sha256(b"".join([bytes(ROOT), *recipe])).hexdigest()


def install(*extras: str) -> None:
    """Adds the project and these extras to .venv, unless they are there and up to date."""
    digest = digest_of("pyproject.toml", "constraints.txt")
    wanted = {f"{extra}:{digest}" for extra in extras}
    record = VENV / "installed"
    installed = set(record.read_text("ascii").split()) if record.exists() else set()
    if wanted <= installed:
        return

    project = f".[{','.join(extras)}]"
    _create_venv()
    print(f"Installing {project} into .venv; the first time takes a few minutes.", file=sys.stderr)
    pip = PYTHON, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"
    run(*pip, "--editable", project)
    if "dev" in extras:
        # BFCL's back end, for real results on import. Its own requirements pin an old NumPy.
        run(*pip, "--no-deps", "bfcl-eval")
    current = {entry for entry in installed | wanted if entry.endswith(digest)}
    record.write_text("\n".join(sorted(current)), "ascii")


def _create_venv() -> None:
    python = os.environ.get("PYTHON") or sys.executable
    if subprocess.call([python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]):
        sys.exit("recov-env needs Python 3.11 or later; set PYTHON to such an interpreter")
    if Path(sys.prefix).resolve() != VENV.resolve():  # Windows cannot replace a running Python
        run(python, "-m", "venv", VENV)
