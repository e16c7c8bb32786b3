"""A script with tenacity around its calls, in virtual time. It needs no model.

Run it with `recov eval policies/tenacity_agent.py`. It follows the chain of refs in `controlled`.
"""

import re

import tenacity

from recov_env import Episode, faults

TRANSIENT = (ConnectionError, TimeoutError, faults.OutageError, faults.RateLimitError)


def agent(episode: Episode) -> str:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TRANSIENT),
        stop=tenacity.stop_after_attempt(4),
        wait=tenacity.wait_exponential(max=4),
        sleep=episode.sleep,
    )
    tools = episode.tools()
    ref: str = re.findall(r'Start with ref "(.+?)"', episode.prompt)[0]
    try:
        for name in re.findall(r"(?m)^\d+\. (\S+)", episode.prompt):
            ref = retrying(tools[name], ref=ref)["result"]["ref"]
    except (tenacity.RetryError, faults.ToolError):
        return "I could not complete the task."
    return ref
