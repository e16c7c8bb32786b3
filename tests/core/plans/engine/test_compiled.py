import ast
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from recov_env.core.plans.engine import compiled

PACKAGE = ROOT / "recov_env"


def imports_of(path):
    """The package's modules that this one imports."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in {prefix[:-1], *(prefix + alias.name for alias in node.names)}:
                module = ROOT / f"{name.replace('.', '/')}.py"
                if module.is_relative_to(PACKAGE) and module.exists():
                    yield module


def test_the_cache_key_covers_every_file_that_a_kernel_imports():
    decorators = PACKAGE / "core/plans/engine/compiled.py"
    pending = [path for path in PACKAGE.rglob("*.py") if decorators in imports_of(path)]
    reached = set()
    while pending:
        reached.add(path := pending.pop())
        pending += set(imports_of(path)) - reached
    assert PACKAGE / "core/plans/rules.py" in reached
    assert reached - set(compiled._SOURCES) == set()


DRAW_HERE_AND_IN_WORKERS = """
import numpy as np
from recov_env._util.workers import Workers

def draw(_):
    from recov_env.core.plans.engine import records, simulator
    simulator.policy_draws(np.zeros(1, records.LANE), np.empty(1))

list(Workers({workers}).map(draw, range(2)))
"""


@pytest.mark.slow
def test_compiling_is_announced_once_and_again_after_an_imported_file_changes(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "recov_env", ignore=shutil.ignore_patterns("__pycache__"))

    def notes(workers=1, cache="cache"):
        command = sys.executable, "-c", DRAW_HERE_AND_IN_WORKERS.format(workers=workers)
        env = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / cache)}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        return done.stderr.splitlines()

    assert notes() == [compiled.NOTICE]
    assert notes() == []
    with (tmp_path / "recov_env/core/vocabulary.py").open("a") as vocabulary:
        vocabulary.write("# changed\n")
    assert notes() == [compiled.NOTICE]
    assert notes(workers=2, cache="empty") == []
