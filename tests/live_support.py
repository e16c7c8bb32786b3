"""A small shop with a ledger, and ways to play one live episode on it."""

import tempfile
import warnings
from pathlib import Path

from recov_env import faults, live
from recov_env.evaluation.run_store import read_run

# Noise that leaves one case, or one that matters.
AT_ONCE = {"settle_seconds": [[0, 1]]}
LANDED = {"timeout": 1, "landed": 1, "repeats": [1, 0, 0], **AT_ONCE}
NOT_LANDED = {"timeout": 1, "landed": 0, "repeats": [1, 0, 0]}
MAY_HAVE_LANDED = {"timeout": 1, "repeats": [1, 0, 0], **AT_ONCE}
GONE = {"gone": 1}


def in_flight(seconds):
    """The write has landed, and takes effect after that long."""
    return LANDED | {"settle_seconds": [[seconds - 1, 0], [seconds, 1]]}


def rate_limit(seconds):
    return {"rate_limit": 1, "retry_after_seconds": [[seconds, 1]], "hinted": 1, "shared": 0}


class Shop:
    def __init__(self):
        self.refunds, self.keys, self.log = [], set(), []

    def get_order(self, order_id: int) -> dict:
        """Read an order."""
        self.log.append("get_order")
        return {"id": order_id}

    def get_order_replica(self, order_id: int) -> dict:
        self.log.append("get_order_replica")
        return {"id": order_id}

    def list_refunds(self) -> list:
        return list(self.refunds)

    def refund(self, order_id: int, note: str = "as agreed") -> str:
        """Refund an order."""
        self.refunds.append(order_id)
        return "refunded"

    def refund_by_bank(self, order_id: int) -> str:
        return self.refund(order_id)

    def keyed_refund(self, order_id: int, idempotency_key: str | None = None) -> str:
        if idempotency_key is None or idempotency_key not in self.keys:
            self.keys.add(idempotency_key)
            self.refunds.append(order_id)
        return "refunded"

    def find_refund(self, order_id: int) -> str | None:
        return "refunded" if order_id in self.refunds else None

    def log_in(self) -> None:
        self.log.append("log_in")

    def describe(self) -> None:
        self.log.append("describe")

    def tools(self):
        return [
            live.Tool(self.get_order, "read", fallback=self.get_order_replica),
            live.Tool(self.list_refunds, "read"),
            live.Tool(self.refund, "write", check=self.find_refund),
            live.Tool(self.keyed_refund, "keyed"),
        ]


def quietly(agent, tools, **arguments):
    """The report's warnings are still in `report.warnings`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning)
        return live.evaluate(agent, tools, **{"clock": "virtual", **arguments})


def once(agent, tools, noise, **arguments):
    return quietly(agent, tools, **{"episodes": 1, "inject": 1, "noise": noise, **arguments})


def played(agent, tools, noise, **arguments):
    """One episode's report, and the records of its incidents."""
    with tempfile.TemporaryDirectory() as folder:
        report = once(agent, tools, noise, out=folder, **arguments)
        assert report.mishaps == {}
        return report, records_in(Path(folder))[0]["incidents"]


def only(tool, noise):
    """No other tool meets a fault."""
    return {"tools": {tool: noise}}


def script(*steps):
    """An agent that makes these calls, given as (name, *arguments), whatever comes of them."""

    def agent(episode):
        tools = episode.tools(errors="return")
        agent.seen = [tools[name](*arguments) for name, *arguments in steps]
        return agent.seen[-1]

    return agent


def actions(incident):
    return [entry["action"] for entry in incident["timeline"]]


def fails(function, *args, **kwargs):
    """The injected error. If there is none, the agent crashes, which its report shows."""
    try:
        function(*args, **kwargs)
    except faults.ToolError as error:
        return error
    raise AssertionError("the call went through")


def outcome_of(report):
    assert (report.incidents, report.mishaps) == (1, {})
    return next(name for name, share in report.outcomes.items() if share)


def records_in(folder, index=0):
    with read_run(folder) as (_, run):
        return list(run.records(f"episodes/{index}").values())
