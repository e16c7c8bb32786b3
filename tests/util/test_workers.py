"""However the work is split, the result is that of one process."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT

from recov_env import evaluate

LEVELS = [part for level in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6) for part in ("--noise", level)]
SWEEP = ("--tasks", "controlled", "--split", "test", *LEVELS, "--episodes", 300, "--json")

# Retries for ever. It notes its Ray node, and kills its process once if there is a file `die`.
MORTAL = """
import os, pathlib, signal
from recov_env import Action, describe

folder, asked = pathlib.Path({folder!r}), 0

def policy(obs):
    global asked
    asked += 1
    if asked == 1 and "RAY_RAYLET_PID" in os.environ:
        (folder / f"node-{{os.environ['RAY_RAYLET_PID']}}").touch()
    if asked == 2500 and (folder / "die").exists():
        (folder / "die").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return Action.CALL if describe(obs).calls_left else Action.FINISH
"""


@pytest.fixture
def mortal(tmp_path):
    (tmp_path / "mortal.py").write_text(MORTAL.format(folder=str(tmp_path)))
    return tmp_path / "mortal.py"


@pytest.mark.parametrize(
    ("policy", "arguments"),
    [
        (lambda obs: int(obs.sum() * 7) % 8, {"episodes": 2500}),
        pytest.param(
            ROOT / "policies/text_rule.py",
            {"episodes": 100, "tasks": "workflows"},
            marks=pytest.mark.slow,
        ),
    ],
    ids=["numeric", "chat"],
)
def test_evaluations(policy, arguments):
    assert evaluate(policy, workers=2, **arguments) == evaluate(policy, **arguments)


@pytest.mark.slow
def test_data(recov, tmp_path):
    for count in (1, 2):
        recov.ok(
            "paladin", "data", "--count", 600, "--workers", count, "--out", tmp_path / f"{count}"
        )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


@pytest.mark.slow
def test_training_seeds(recov, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text(
        '{"id": "t", "steps": [{"tool": "a", "effect": "read"}]}'
    )
    results = []
    for count in (1, 2):
        options = "--tasks", tasks, "--steps", 8192, "--seeds", 2, "--workers", count, "--json"
        out = json.loads(recov.ok("train", *options, "--out", tmp_path / f"{count}"))
        model = evaluate(tmp_path / f"{count}" / "seed-1", tasks=tasks, exact=True)
        results.append([model.err, *(report["err"] for report in out["reports"])])
    assert results[0] == results[1]
    assert results[0][0] == results[0][2]


@pytest.mark.slow
def test_a_dead_local_worker_stops_the_sweep_and_it_resumes(recov, mortal, tmp_path):
    whole = recov.ok("law", mortal, "playbook", *SWEEP)
    (tmp_path / "die").touch()
    command = "law", mortal, "playbook", *SWEEP, "--workers", 2, "--out", tmp_path / "run"
    status, _, err = recov(*command)
    assert (status, "a worker died" in err) == (2, True)
    assert recov.ok(*command) == whole


def test_bad_arguments():
    with pytest.raises(ValueError, match="workers must be a whole number from 1"):
        evaluate("oracle", workers=0)
    with pytest.raises(ValueError, match="not both"):
        evaluate("oracle", workers=2, ray="127.0.0.1:1")


TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def cluster():
    """Two Ray nodes that stay on loopback. Gives the address, and the environment to use it in."""
    with tempfile.TemporaryDirectory() as home:  # a short path, since Ray puts sockets under it
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata
        env = os.environ | {"HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
        env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": secrets.token_hex()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            [sys.executable, "-c", TWO_NODES], env=env, text=True, **pipes
        ) as ray:
            address = ray.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address, env


@pytest.mark.slow
def test_a_sweep_on_two_ray_nodes_survives_a_killed_worker(recov, cluster, mortal, tmp_path):
    address, env = cluster
    whole = recov.ok("law", mortal, "playbook", *SWEEP)
    (tmp_path / "die").touch()
    command = ["-m", "recov_env", "law", mortal, "playbook", *SWEEP, "--ray", address]
    done = subprocess.run(
        [sys.executable, *map(str, command)], env=env, capture_output=True, text=True, timeout=400
    )
    assert (done.returncode, done.stdout) == (0, whole), done.stderr
    assert not (tmp_path / "die").exists()
    assert len(list(tmp_path.glob("node-*"))) == 2
