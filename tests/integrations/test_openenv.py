"""OpenEnv's real server and client. scripts/test-frameworks runs this in a venv that has them."""

import json
import os
import socket
import subprocess
import sys
import threading

import pytest
from adapter_support import ARGUMENTS, EPISODES, assert_same, scripted, served, stepped
from support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")  # of OpenEnv's own
pytest.importorskip("openenv")


@pytest.fixture
def server():
    import uvicorn

    from recov_env.integrations.openenv import create_app

    running = uvicorn.Server(uvicorn.Config(create_app(**ARGUMENTS), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=running.run, args=([listening],))
        thread.start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        running.should_exit = True
        thread.join()


def test_the_example_client_scores_as_step_does(server):
    with served(scripted()) as url:
        command = [sys.executable, ROOT / "examples/openenv/client.py", server, "m", str(EPISODES)]
        variables = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        lines = subprocess.check_output(command, env=variables, text=True).splitlines()
    returns, regrets = ([json.loads(line)[name] for line in lines] for name in ("return", "regret"))
    assert_same(returns, regrets, stepped(scripted()))


def test_two_sessions_do_not_share_an_episode(server):
    from openenv.core import GenericEnvClient

    with GenericEnvClient(server).sync() as one, GenericEnvClient(server).sync() as other:
        first, second = one.reset(seed=0), other.reset(seed=0)
        assert first.observation == second.observation
        assert one.step({"reply": "Done."}).done
        assert not other.step({"reply": '{"name": "wait", "arguments": {}}'}).done
        assert other.state()["step_count"] == 1


def test_bad_arguments_are_refused_before_any_request():
    from recov_env.integrations.openenv import create_app

    with pytest.raises(ValueError, match="operations"):
        create_app(tools="operatoins")
