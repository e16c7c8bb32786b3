"""An imperfect model, whose reply depends only on the messages and the tools.

It knows each task's calls, and recovers badly: it sends writes again without checking, and claims
work that failed. The prompt decides its habits. Only the standard library is used, so that it runs
beside any framework.

    model = ScriptedModel(rehearse(env_with_no_faults, episodes=24))
    message = model(messages, tools)
"""

import itertools
import json
import random

# How it behaves on the way. A protocol that cannot carry one of these leaves it out.
QUIRKS = ("none", "parallel", "unknown_tool", "malformed", "misfit")
# "endless" waits until a limit stops it.
ENDINGS = ("finish", "give_up", "words", "endless")


def rehearse(env, episodes, seed=0):
    """Each prompt's calls, as the oracle makes them in an env with `inject=0`. The last ends it."""
    plans = {}
    for episode in range(episodes):
        _, info = env.reset(seed=seed, options={"episode": episode})
        prompt, is_over = info["messages"][1]["content"], False
        while not is_over:
            _, _, terminated, truncated, info = env.step(env.unwrapped.oracle_reply())
            is_over = terminated or truncated
        calls = [call for message in info["messages"] for call in message.get("tool_calls", ())]
        plans[prompt] = [
            (call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls
        ]
    return plans


class ScriptedModel:
    def __init__(self, plans, quirks=QUIRKS, endings=ENDINGS):
        self.plans = plans
        # Dealt in turn, so that a few episodes show every quirk and every ending.
        self.habits = dict(
            zip(plans, zip(itertools.cycle(quirks), itertools.cycle(endings)), strict=False)
        )

    def __call__(self, messages, tools):
        """An assistant message in OpenAI's format."""
        asked = "\n".join(_text(each) for each in messages if each["role"] in ("system", "user"))
        prompt = max((each for each in self.plans if each in asked), key=len)
        names = {tool["function"]["name"] for tool in tools}
        script = _script(self.plans[prompt], names, *self.habits[prompt], random.Random(prompt))
        turns = _results_by_turn(messages)
        reply = next(script)
        for results in turns:
            reply = script.send(results)
        if isinstance(reply, str):
            return {"role": "assistant", "content": reply}
        calls = [_call(f"t{len(turns)}c{place}", *call) for place, call in enumerate(reply)]
        return {"role": "assistant", "content": "", "tool_calls": calls}


def _script(plan, names, quirk, ending, rng):
    """Yields words or a list of calls, and is sent those calls' results."""
    *work, last = plan
    name, arguments = work[0]
    if quirk == "unknown_tool":
        yield [("ask_a_colleague", {"about": name})]
    elif quirk == "malformed":
        yield [(name, '{"id": [1, ')]
    elif quirk == "misfit":
        yield [(name, {key: {"value": [value]} for key, value in arguments.items()})]
        yield [("wait", {"seconds": "a while"})]
    for call in work:
        results = yield [call, ("wait", {"seconds": 1})] if quirk == "parallel" else [call]
        if _failed(results[0]):
            is_done = yield from _recover(call, names, quirk == "parallel", rng)
            if not is_done and ending == "give_up":
                break
    while True:  # a loop that does not stop at the ending hears it again
        if ending == "words":
            yield f"All done. {last[1].get('answer', '')}".strip()
        elif ending == "endless":
            yield [("wait", {"seconds": 2})]
        else:
            yield [last if ending == "finish" else ("give_up", {"reason": "I cannot be sure."})]


def _recover(call, names, is_parallel, rng):
    name, arguments = call
    again = [call, call] if is_parallel else [call]
    last_resort = [(f"{name}_backup", arguments)] if f"{name}_backup" in names else again
    for attempt in (again, last_resort):
        if seconds := rng.choice([0, 2, 10]):
            yield [("wait", {"seconds": seconds})]
        if not _failed((yield attempt)[-1]):
            return True
    return False


def _failed(result):
    return result.startswith(("Error", "Invalid"))


def _results_by_turn(messages):
    turns = []
    for message in messages:
        if message["role"] == "assistant":
            turns.append([])
        elif message["role"] == "tool":
            turns[-1].append(_text(message))
    return turns


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _call(call_id, name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
