import pytest
from live_support import NOT_LANDED
from proxy_support import TOOLS, Bank, Session


@pytest.fixture
def connect(tmp_path):
    """Each call is a new connection, by default to the same folder."""
    sessions = []

    def connected(noise=NOT_LANDED, out=tmp_path / "run", **options):
        sessions.append(Session(out, noise, **options))
        return sessions[-1]

    yield connected
    for session in sessions:
        session.close()


@pytest.fixture
def guarding(connect):
    """The guard alone, with a deadline of a second. All of a test's share one journal."""

    def connected(declared=None, tools=TOOLS, rules=()):
        costs = {"deadline": 1, "tick": 0.05}
        session = connect(0.3, guard=list(rules), declared=declared, costs=costs)
        if tools:
            session.list(tools)
        return session

    return connected


@pytest.fixture
def open_bank(connect):
    """On a virtual clock, with the controls. `tools` declares them, and helpers get no faults."""

    def opened(noise=NOT_LANDED, refuses=None, inject=1, **tools):
        helpers = {name: {"required": False} for name in ("find", "search", "log_in", "vague")}
        options = {"controls": True, "clock": "virtual", "inject": inject}
        return Bank(connect(noise, declared=helpers | tools, **options), refuses)

    return opened
