import pytest
from live_support import NOT_LANDED
from proxy_support import Bank, Session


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
def open_bank(connect):
    """On a virtual clock, with the controls. `tools` declares them, and helpers get no faults."""

    def opened(noise=NOT_LANDED, refuses=None, inject=1, **tools):
        helpers = {name: {"required": False} for name in ("find", "search", "log_in", "vague")}
        options = {"controls": True, "clock": "virtual", "inject": inject}
        return Bank(connect(noise, declared=helpers | tools, **options), refuses)

    return opened
