"""Plays episodes on the OpenEnv server, with a model behind any OpenAI-compatible server.

uvicorn --factory recov_env.integrations.openenv:create_app --host 127.0.0.1 --port 8001 &
OPENAI_BASE_URL=http://127.0.0.1:8000/v1 python examples/openenv/client.py \\
    http://127.0.0.1:8001 your-model 10
"""

import json
import sys

from openai import OpenAI
from openenv.core import GenericEnvClient

url, model, episodes = sys.argv[1:]
with OpenAI() as client, GenericEnvClient(base_url=url).sync() as env:
    for episode in range(int(episodes)):
        result, earned = env.reset(seed=0, episode=episode), 0.0
        while not result.done:
            seen = result.observation
            completion = client.chat.completions.create(
                model=model, messages=seen["messages"], tools=seen["tools"]
            )
            result = env.step({"reply": completion.choices[0].message.to_dict(mode="json")})
            earned += result.reward
        regret = result.observation["info"]["episode_regret"]
        print(json.dumps({"episode": episode, "return": earned, "regret": regret}))
