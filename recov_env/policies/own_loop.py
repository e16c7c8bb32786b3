"""An agent that runs its own loop, and so calls a live episode's tools by itself."""

from recov_env._util.errors import real_number
from recov_env.policies.callables import CallablePolicy


class OwnLoopPolicy:
    """A function of an episode, and the seconds with no call after which it has hung."""

    width = 1  # episodes at a time, unless more are asked for

    def __init__(self, policy: CallablePolicy, timeout: float) -> None:
        self.name, self.policy = policy.name, policy
        self.timeout = real_number("agent_timeout", timeout, 0.001, 1e6)

    def identity(self) -> str:
        return self.policy.identity()
