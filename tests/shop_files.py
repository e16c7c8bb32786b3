"""Files for `recov live`: a shop's tools, and agents that retry on them."""

TOOLS = """
from recov_env import live

def get_order(order_id: int):
    return {"id": order_id}

tools = [live.Tool(get_order, "read")]
"""
CLAIMS = "\nclaims_success = bool\n"

# Each episode has a fresh shop. Every refund that really runs is also a line of refunds.txt.
REFUNDS = """
from recov_env import live

def shop(order):
    refunds = []

    def get_order(order_id: int, broken: bool = False):
        if broken:
            raise RuntimeError("the database is down")
        return {"id": order_id}

    def refund(order_id: int, note: str = "as we agreed by phone"):
        refunds.append(order_id)
        with open("refunds.txt", "a") as log:
            print(order, file=log)
        return "refunded"

    def add_note(text: str):
        return "noted"

    tools = [live.Tool(get_order, "read"), live.Tool(refund, "write")]
    return refunds, [*tools, live.Tool(add_note, "write", required=False)]

def tools(rng):
    refunds, made = shop(order := rng.randrange(10**9))
    return live.Task(str(order), made, calls=CALLS, is_done=lambda answer: IS_DONE)

claims_success = bool
"""


def refund_shop(states_calls=False, is_done="True"):
    calls = [("get_order", {"order_id": 7}), ("refund", {"order_id": 7})] if states_calls else None
    return REFUNDS.replace("CALLS", repr(calls)).replace("IS_DONE", is_done)


def doing(*lines):
    """An agent that runs these lines. `call` makes a call once, and tells whether it delivered."""
    body = "\n    ".join(lines)
    return f"""
def agent(episode):
    def call(name, *args, **kwargs):
        result = episode.tools(errors="return")[name](*args, **kwargs)
        return not str(result).startswith("Error")

    {body}
"""


def retrying(waits=(1, 2, 4), first="pass", last="return False"):
    """`first` is run before any call, and `last` when the retries are spent."""
    return f"""
import itertools
from recov_env import faults

episodes = itertools.count()

def agent(episode):
    number = next(episodes)
    {first}
    for seconds in (0, *{waits}):
        episode.sleep(seconds)
        try:
            return episode.tools()["get_order"](7)
        except faults.ToolError:
            pass
    {last}
"""
