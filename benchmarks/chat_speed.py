"""Speed of the chat env, and of concurrent episodes against a slow server on loopback.

Run `python benchmarks/chat_speed.py` on an idle machine. It writes results/chat_speed.json.
"""

import json
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import gymnasium as gym
from speed import single_rate

import recov_env
from recov_env._util.files import write_json
from recov_env.policies.builtin import playbook

ROUNDS = 15
DELAY = 0.1


def chat_rate(tasks: str, steps: int = 2000) -> Callable[[], float]:
    """The playbook plays in chat. Its own time, and that of resets, is counted too."""
    env: Any = gym.make("ToolRecoveryChat-v1", tasks=tasks)
    chat = env.unwrapped
    env.reset(seed=0)

    def measure() -> float:
        start = time.perf_counter()
        for _ in range(steps):
            action = playbook(recov_env.describe(chat.settings.engine.observe(chat._lanes)[0]))
            if env.step(chat.tool_call(action))[2]:
                env.reset()
        return steps / (time.perf_counter() - start)

    return measure


def against_cartpole(tasks: str) -> dict[str, float]:
    ours, theirs = chat_rate(tasks), single_rate("CartPole-v1")
    rounds = [(ours(), theirs()) for _ in range(1 + ROUNDS)][1:]
    return {
        "steps_per_s": round(statistics.median(a for a, _ in rounds)),
        "share_of_cartpole": round(statistics.median(a / b for a, b in rounds), 3),
    }


class SlowModel(BaseHTTPRequestHandler):
    """Always answers `wait()`, so that each episode lasts its whole budget."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(DELAY)
        reply = json.dumps({"choices": [{"message": {"content": "wait()"}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def run_seconds(port: int, concurrency: int, episodes: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        policy, url = Path(folder, "policy.yaml"), f"http://127.0.0.1:{port}/v1"
        write_json(
            policy,
            {"backend": "openai", "base_url": url, "model": "slow", "concurrency": concurrency},
        )
        start = time.perf_counter()
        recov_env.evaluate(
            policy, tasks="workflows", budget=5, episodes=episodes, out=Path(folder, "run")
        )
        return time.perf_counter() - start


def concurrency(episodes: int = 128) -> dict[str, float]:
    with Server(("127.0.0.1", 0), SlowModel) as server:
        process = multiprocessing.get_context("fork").Process(
            target=server.serve_forever, daemon=True
        )
        process.start()
        _, many, one = (run_seconds(server.server_port, width, episodes) for width in (32, 32, 1))
        process.terminate()
    return {
        "one_at_a_time_s": round(one, 1),
        "32_at_a_time_s": round(many, 2),
        "ratio": round(one / many, 1),
    }


def main() -> None:
    results = {suite: against_cartpole(suite) for suite in ("workflows", "controlled")}
    print(results, flush=True)
    results["concurrency"] = concurrency()
    print(results["concurrency"])
    write_json(Path(__file__).parent / "results" / "chat_speed.json", results)


if __name__ == "__main__":
    main()
