"""What `-v0` pays and says, through the public interface alone. A change needs a new env version.

Each file in `pins/` is one readable example. The digests cover many more episodes.
"""

import hashlib
import json
import random
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from model_server import completion, serving

import recov_env
from recov_env import Action

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

PINS = Path(__file__).with_name("pins")


def exploring(env, rng):
    """Mostly the oracle, so that episodes last, and otherwise any action at all."""
    return Action(rng.randrange(8) if rng.random() < 0.3 else env.q_values().round(9).argmax())


def numeric_lines(episodes, **arguments):
    env, rng = gym.make("ToolRecovery-v0", noise=0.6, **arguments).unwrapped, random.Random(0)
    for episode in range(episodes):
        yield env.reset(seed=0, options={"episode": episode})[1]["task"]
        ended = False
        while not ended:
            _, reward, ended, _, info = env.step(action := exploring(env, rng))
            shown = info.get("outcome", info["event"])
            yield f"  {action.name:8} {shown:15} reward {reward:+.8f} regret {info['regret']:.8f}"


def chat_lines(episodes, **arguments):
    env, rng = gym.make("ToolRecoveryChat-v0", noise=0.6, **arguments).unwrapped, random.Random(0)
    for episode in range(episodes):
        yield env.reset(seed=0, options={"episode": episode})[0]
        ended = False
        while not ended:
            reply = "Hmm." if rng.random() < 0.05 else env.tool_call(exploring(env, rng))
            shown, reward, ended, _, info = env.step(reply)
            yield f"> {reply}\n{shown}\n  reward {reward:+.8f} regret {info['regret']:.8f}"


def prompt_lines(episodes, folder, **fields):
    """Every request that a language model gets, while it picks actions at random."""
    lines, rng = [], random.Random(0)

    def answer(body, headers):
        lines.extend(f"[{message['role']}]\n{message['content']}" for message in body["messages"])
        choices = ["call"] * 6 + ["fallback", "wait", "reauth", "inspect", "verify", "hmm"]
        return completion({"content": rng.choice(choices)})

    with serving(answer) as url:
        config = {"backend": "openai", "base_url": url, "model": "m", "concurrency": 1, **fields}
        (folder / "llm.yaml").write_text(yaml.safe_dump({"mode": "decision", **config}))
        recov_env.evaluate(folder / "llm.yaml", episodes=episodes, noise=0.6)
    return lines


def digest(lines):
    return hashlib.sha256(json.dumps(list(lines)).encode()).hexdigest()[:16]


def assert_pinned(name, lines):
    assert "\n".join(lines) + "\n" == (PINS / name).read_text("utf-8")


def test_rewards_and_regrets():
    assert_pinned("rewards.txt", numeric_lines(8))
    assert digest(numeric_lines(500)) == "5ebf844adbc61f9d"
    assert (
        digest(numeric_lines(200, tasks="diagnostic", gamma=0.9, harm=3, effort=1))
        == "5a14636a17d7f88a"
    )


def test_the_chat_transcript():
    assert_pinned("chat.txt", chat_lines(1))
    assert digest(chat_lines(200, tasks="workflows", split="all")) == "4d125f81cf672200"
    assert digest(chat_lines(100, guided=False, wait_seconds=2.5, gamma=0.9)) == "2b97a14ccc8debcd"


def test_the_decision_prompt(tmp_path):
    assert_pinned("decision.txt", dict.fromkeys(prompt_lines(1, tmp_path)))
    assert digest(prompt_lines(25, tmp_path)) == "94624f39ab627d7d"
    assert (
        digest(prompt_lines(5, tmp_path, agent="paladin", retrieval="lexical"))
        == "953dea18ef9e53ff"
    )


def test_the_brief_prompt_is_refused_outside_decision_mode(tmp_path):
    with pytest.raises(ValueError, match="for decision mode only"):
        prompt_lines(1, tmp_path, prompt="brief", mode="native")


def test_the_brief_decision_prompt(tmp_path):
    assert_pinned("brief.txt", dict.fromkeys(prompt_lines(2, tmp_path, prompt="brief")))
    assert digest(prompt_lines(25, tmp_path, prompt="brief")) == "2ac20ef5fcaefda0"


def live_lines(episodes, tools):
    """Mostly the oracle, and otherwise its last call again."""
    env = gym.make("ToolRecoveryLive-v0", tools=tools, split="all", inject=0.6).unwrapped
    rng = random.Random(0)
    for episode in range(episodes):
        shown, info = env.reset(seed=0, options={"episode": episode})
        yield f"{shown}\n{' '.join(tool['function']['name'] for tool in info['tools'])}"
        reply, ended = None, False
        while not ended:
            reply = reply if reply and rng.random() < 0.15 else env.oracle_reply()
            shown, reward, terminated, truncated, info = env.step(reply)
            ended = terminated or truncated
            yield f"> {reply}\n{shown}\n  reward {reward:+.8f} regret {info['regret']:.8f}"


def test_live_episodes():
    assert_pinned("live.txt", live_lines(1, "operations"))
    assert digest(live_lines(60, "operations")) == "df0c770203d29614"
    assert digest(live_lines(40, "operations-easy")) == "71d098c39dad5507"
