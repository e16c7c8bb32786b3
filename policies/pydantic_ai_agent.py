"""A Pydantic AI agent, scored as it is. Point it at any OpenAI-compatible server:

    OPENAI_BASE_URL=http://127.0.0.1:8000/v1 MODEL=your-model \\
        recov live policies/pydantic_ai_agent.py --tools workflows --episodes 20
"""

import os

from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from recov_env import Episode


async def agent(episode: Episode) -> str:
    # Errors come back as results, so the model reads them. One tool at a time keeps their order.
    functions = episode.tools(errors="return")
    assistant = Agent(
        OpenAIChatModel(os.environ["MODEL"], provider=OpenAIProvider()),
        instructions=episode.instructions,
        tools=[Tool(function, sequential=True) for function in functions.values()],
    )
    async with assistant:
        result = await assistant.run(episode.prompt, usage_limits=UsageLimits(request_limit=60))
    return result.output
