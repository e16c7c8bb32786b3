"""An Inspect task on tools of your own. For a built-in suite, run recov_env/tool_recovery.

inspect eval examples/inspect/refunds.py --model openai-api/local/your-model
"""

from random import Random

from inspect_ai import Task, task

from recov_env import live
from recov_env.integrations.inspect_ai import tool_recovery


def refund_an_order(rng: Random) -> live.Task:
    order, refunds = rng.randrange(1000), list[int]()

    def refund(order_id: int) -> str:
        """Refund an order in full."""
        refunds.append(order_id)
        return "Refunded."

    def was_refunded(order_id: int) -> bool:
        """Tell whether an order has been refunded."""
        return order_id in refunds

    return live.Task(
        f"Refund order {order}.",
        [live.Tool(refund, "write", check=was_refunded, settles_within=10)],
        calls=[("refund", {"order_id": order})],
        is_done=lambda answer: refunds == [order],
    )


@task
def refunds(episodes: int = 50) -> Task:
    return tool_recovery(refund_an_order, episodes=episodes, inject=0.5)
