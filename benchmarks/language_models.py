"""What two small language models score on the test split of `workflows`.

Run `python benchmarks/language_models.py GGUF_FILE`, with llama.cpp's `llama-server` on the PATH
and SmolLM2-360M-Instruct in the file (see to_gguf.py). Runs go to runs/language-models and resume
from there. It writes results/language_models.json.
"""

import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import recov_env
from recov_env.files import write_json

HERE = Path(__file__).parent
RUNS = Path("runs", "language-models")
SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
LOCAL = {"backend": "transformers", "dtype": "bfloat16", "concurrency": 16}
KEPT = (
    *("episodes", "left_out", "err", "err_ci", "pre_failure_err", "post_failure_err"),
    *("exposure", "tsr", "outcomes", "slips", "tokens"),
)


def measure(name: str, episodes: int, **config: Any) -> dict[str, Any]:
    policy = RUNS / f"{name}.yaml"
    write_json(policy, config)  # JSON is YAML
    report = recov_env.evaluate(policy, tasks="workflows", episodes=episodes, out=RUNS / name)
    print(report, flush=True)
    worst = dict(list(report.regret_by_mistake.items())[:3])
    return {name: {key: getattr(report, key) for key in KEPT} | {"worst_mistakes": worst}}


@contextmanager
def llama_server(gguf: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --ctx-size 8192 --parallel 1 --offline --log-disable"
    # Builds without AVX are very slow on half precision.
    options += " --cache-type-k f32 --cache-type-v f32 --flash-attn off"
    with subprocess.Popen(["llama-server", "--model", gguf, *options.split()]) as server:
        try:
            while server.poll() is None and not is_ready(url):
                time.sleep(0.5)
            yield f"{url}/v1"
        finally:
            server.terminate()


def is_ready(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
        return True
    return False


def main(gguf: str) -> None:
    results = measure("135m-decision", 200, model=SMALL, mode="decision", **LOCAL)
    results |= measure("135m-prompted", 20, model=SMALL, mode="prompted", max_tokens=64, **LOCAL)
    with llama_server(gguf) as url:
        served = {"backend": "openai", "base_url": url, "concurrency": 1, "timeout": 600}
        results |= measure(
            "360m-prompted", 20, model=LARGE, mode="prompted", max_tokens=64, **served
        )
    results |= measure("360m-decision", 200, model=LARGE, mode="decision", **LOCAL)
    write_json(HERE / "results" / "language_models.json", results)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
