"""The README's transcript: an episode that Granite 350M loses to a fault, and does once tuned.

Run `python benchmarks/transcript.py` in the checkout, after `paladin_live.py paladin`. It writes
results/transcript.txt. The episode is the shortest that the untuned model does without faults, and
that the tuned one does with no regret, and so not by a lucky gamble.
"""

import json
from collections.abc import Iterator

from served import RESULTS, RUNS, Json

from recov_env.evaluation.run_store import read_run

SHOWN = {"Untuned": "granite-faults", "After PALADIN": "paladin-faults"}


def episodes_of(name: str) -> dict[int, Json]:
    with read_run(RUNS / name) as (_, run):
        return dict(run.each("episodes/0"))


def lines_of(episode: Json) -> Iterator[str]:
    for message in episode["messages"][2:-1]:
        speaker = "model" if message["role"] == "assistant" else "tool "
        if message["content"]:
            yield f"  {speaker}  {message['content']}"
        for call in (each["function"] for each in message.get("tool_calls", ())):
            given = (f"{k}={json.dumps(v)}" for k, v in json.loads(call["arguments"]).items())
            yield f"  {speaker}  {call['name']}({', '.join(given)})"


def regret_of(episode: Json) -> float:
    return float(sum(incident["regret"] for incident in episode["incidents"]))


def transcript(runs: dict[str, Json]) -> str:
    lines = [next(iter(runs.values()))["messages"][1]["content"]]
    for title, episode in runs.items():
        verdict = "done" if episode["success"] else "not done"
        lines += ["", f"{title}: {verdict}, regret {regret_of(episode):.2f}", *lines_of(episode)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    able = episodes_of("granite-no-faults")
    lost, done = [episodes_of(name) for name in SHOWN.values()]
    spoilt = [n for n in able if able[n]["success"] and not lost[n]["success"]]
    cured = [n for n in spoilt if done[n]["success"] and not regret_of(done[n])]
    texts = (transcript(dict(zip(SHOWN, (lost[n], done[n]), strict=True))) for n in cured)
    (RESULTS / "transcript.txt").write_text(shortest := min(texts, key=len), "utf-8")
    print(shortest)
