"""These convert the real Granite 350M, and serve it with llama.cpp."""

import json
import os
import runpy

import httpx
import pytest
import transformers
from support import ROOT

from recov_env import live
from recov_env.policies.llm import templates
from recov_env.policies.llm.backend import Request
from recov_env.policies.llm.strict import StrictRequest

IS_AT_HAND = os.environ.get("LLAMA_CPP_BIN") or any(
    ROOT.glob(".llama.cpp/*/build/bin/llama-server")
)

pytestmark = [
    pytest.mark.downloads,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:small sample"),
    pytest.mark.skipif(not IS_AT_HAND, reason="run scripts/serve once, or set LLAMA_CPP_BIN"),
]


@pytest.fixture(scope="module")
def policy():
    served = runpy.run_path(str(ROOT / "benchmarks" / "served.py"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        with served["serving"](served["GRANITE"]) as fields:
            yield fields


def test_the_model_makes_a_real_call_through_the_server(policy, tmp_path):
    cities = []

    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        cities.append(city)
        return "sunny"

    (file := tmp_path / "served.yaml").write_text(json.dumps(policy | {"max_replies": 2}))
    tools, prompts = [live.Tool(get_weather, "read")], ["What is the weather in Oslo?"]
    report = live.evaluate(file, tools, prompts=prompts, episodes=1, inject=0, priors=False)
    assert (cities, report.left_out) == (["Oslo"], {})


def test_the_server_shows_the_model_what_a_fine_tune_does(policy):
    call = {"name": "wait", "arguments": '{"seconds": 2}'}
    calls = [{"id": "call00001", "type": "function", "function": call}]
    messages = [
        {"role": "user", "content": "Wait."},
        {"role": "assistant", "content": "Recovery: let it pass.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "call00001", "content": "Waited 2 s."},
    ]
    function = {"name": "wait", "description": "Wait.", "parameters": {"type": "object"}}
    sent = StrictRequest(messages, [{"type": "function", "function": function}])
    body = {"messages": sent.messages, "tools": sent.tools}
    url = policy["base_url"].replace("/v1", "/apply-template")
    tokenizer = transformers.AutoTokenizer.from_pretrained(policy["model"].split()[0])
    ours = templates.render(tokenizer, Request(sent.messages, sent.tools))
    assert httpx.post(url, json=body, trust_env=False).json()["prompt"] == ours
