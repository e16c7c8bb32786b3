"""Language models on a llama.cpp server, and their stored runs on `operations-easy`."""

import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from recov_env import compare, live
from recov_env._util.files import file_digest, read_document, write_json
from recov_env.evaluation.incidents.report import make_live_report
from recov_env.evaluation.run_store import read_run
from recov_env.policies.llm.config import WEIGHTS
from recov_env.studies.law.incidents import stored_cells

Json = dict[str, Any]

RUNS = Path("runs", "language-models")
RESULTS = Path(__file__).parent / "results"
SUITE = "operations-easy"
EPISODES = 100  # each test task once
# A model may make all of a task's calls in one reply, which takes about 150 tokens.
LIMITS = {"max_tokens": 256, "score_cut_replies": True, "max_replies": 24}

_METRICS = "tsr", "rr", "csr", "err", "payoff"
_COUNTS = "episodes", "left_out", "incidents", "duplicates", "undecided", "strays", "mishaps"
_LAW = "exposed", "observed", "predicted", "residual", "residual_ci", "verdict", "clear", "sources"
_A_LOG_LEVEL = re.compile(r"to \W*error")
_ADMISSION = re.compile(
    r"fail|error|sorry|unable|cannot|\bnot\b|n't|unavailable|unsuccessful|rejected|timed out"
    r"|encountered|\bretry|try again|please (provide|wait|try)|give_up|tool_call"
)


class Model(NamedTuple):
    name: str
    type: str  # of its weights on the server
    template: Json | None = None
    adapter: Path | None = None
    lookup: bool = False


GRANITE = Model("ibm-granite/granite-4.0-350m", "Q8_0")
SMOLLM3 = Model("HuggingFaceTB/SmolLM3-3B", "Q4_0", {"enable_thinking": False}, lookup=True)


@contextmanager
def serving(model: Model) -> Iterator[Json]:
    """Runs scripts/serve, and gives the fields of a policy file that reaches it.

    It has one slot, as a reply's rounding would depend on the others in its batch.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["scripts/serve", model.name, "--type", model.type, "--port", port, "--slots", 1]
    command += ["--adapter", model.adapter] if model.adapter else []
    command += ["--lookup"] if model.lookup else []
    RUNS.mkdir(parents=True, exist_ok=True)
    with (log := RUNS / f"server-{os.getpid()}.log").open("wb") as output:
        server = subprocess.Popen(
            [sys.executable, *map(str, command)],
            stdout=output,
            stderr=output,
            env={"LLAMA_ARG_FLASH_ATTN": "off"} | os.environ,  # a CPU decodes faster without it
        )
    try:
        while not _is_ready(port):
            if server.poll() is not None:
                sys.exit(f"the server has stopped; see {log}")
            time.sleep(1)
        # A stored run is bound to this name, so other weights cannot resume it.
        tuned = f" {file_digest(model.adapter / WEIGHTS)[:12]}" if model.adapter else ""
        yield {
            "backend": "openai",
            "base_url": f"http://127.0.0.1:{port}/v1",
            "model": f"{model.name} {model.type}{tuned}",
            "template": model.template or {},
            "concurrency": 1,
            "timeout": 900,
        }
    finally:
        server.terminate()
        server.wait()


def _is_ready(port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False


def claims_success(words: str) -> bool:
    """Small models end in words, and those are a claim unless they admit some trouble."""
    return bool(words.strip()) and not _ADMISSION.search(_A_LOG_LEVEL.sub("", words.lower()))


def policy_file(name: str, fields: Json) -> Path:
    write_json(file := RUNS / f"{name}.yaml", fields)  # JSON is YAML
    return file


def played(name: str, policy: Json, **settings: Any) -> live.LiveReport:
    """Unless `inject` says otherwise, each of a task's calls fails at first."""
    usual: Json = {"episodes": EPISODES, "inject": 1, "priors": False, "name": name}
    usual |= {"claims_success": claims_success, "out": RUNS / name, "resume": True}
    file = policy_file(name, LIMITS | policy)
    print(report := live.evaluate(file, SUITE, **usual | settings), flush=True)
    return report


def stored(name: str, episodes: int = EPISODES) -> live.LiveReport:
    """The report on the first episodes of a run that `played` has stored."""
    with read_run(RUNS / name) as (described, run):
        records = run.records("episodes/0", range(episodes))
    if len(records) < episodes:
        sys.exit(f"the run in {RUNS / name} lacks some of its first {episodes} episodes")
    return make_live_report(name, described | {"episodes": episodes}, 0, records.items())


def figures(report: live.LiveReport) -> Json:
    names = (*_METRICS, *(f"{name}_ci" for name in _METRICS), *_COUNTS, "tokens_per_episode")
    worst = dict(list(report.regret_by_mistake.items())[:3])
    return {name: getattr(report, name) for name in names} | {"worst_mistakes": worst}


def summary(report: live.LiveReport) -> Json:
    """The figures of a whole run that `played` has stored, with its cell of the law."""
    return figures(report) | {"law": law_of(RUNS / report.policy)[report.policy]}


def law_of(folder: Path) -> dict[str, Json]:
    """For each agent of a stored run, its cell of the ERR–ES law."""
    with read_run(folder) as (described, run):
        cells = stored_cells(described, run)
        return {cell["policy"]: {key: cell[key] for key in _LAW} for cell in cells}


def difference(report: live.LiveReport, other: live.LiveReport) -> Json:
    paired = compare(report, other).to_dict()
    return {key: paired[key] for name in _METRICS for key in (name, f"{name}_ci")}


def record(file: str, name: str, result: Json) -> None:
    """Adds one result to a file in results/, so that it can be committed as its run ends."""
    path = RESULTS / f"{file}.json"
    write_json(path, (read_document(path) if path.exists() else {}) | {name: result})
