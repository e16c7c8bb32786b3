"""A bank whose functions fail as they are told to, on a clock that sleeping moves."""

import httpx

from recov_env import live

_OF_TOOL = "atomic", "settles_within", "same"


def http(status, **headers):
    request = httpx.Request("POST", "https://shop.invalid/")
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    response = httpx.Response(status, headers=headers, request=request)
    return httpx.HTTPStatusError(f"HTTP {status}", request=request, response=response)


class Landed:
    """In a script: the write takes effect, and then this is raised."""

    def __init__(self, error):
        self.error = error


class Bank:
    """Each function follows its script of errors, and then works. Sleeping returns at once."""

    def __init__(self, *pay, wire=(), find=()):
        self.scripts = {"pay": list(pay), "wire": list(wire), "find": list(find)}
        self.ledger, self.calls, self.now = [], [], 0.0

    def _run(self, name, bill=None, key=None):
        self.calls.append((name, self.now))
        step = self.scripts[name].pop(0) if self.scripts[name] else None
        is_repeat = key is not None and (bill, key) in self.ledger
        if name != "find" and not (isinstance(step, BaseException) or is_repeat):
            self.ledger.append((bill, key))
        if step is not None:
            raise getattr(step, "error", step)
        return "paid"

    def pay(self, bill: str, note: str = "", idempotency_key: str | None = None) -> str:
        """Pay a bill."""
        return self._run("pay", bill, idempotency_key)

    def wire(self, bill):
        return self._run("wire", bill)

    def find(self, bill):
        self._run("find")
        return "found" if any(paid == bill for paid, _ in self.ledger) else None

    def log_in(self):
        self.calls.append(("log_in", self.now))

    def sleep(self, seconds):
        self.now += seconds

    def guard(self, effect, *spec, **arguments):
        helpers = {"fallback": self.wire, "check": self.find, "reauth": self.log_in}
        declared = {name: arguments.pop(name) for name in _OF_TOOL if name in arguments}
        tool = live.Tool(self.pay, effect, **{role: helpers[role] for role in spec}, **declared)
        return live.guard(tool, sleep=self.sleep, **arguments)

    def names(self):
        return [name for name, _ in self.calls]

    def ticks(self):
        return [int(seconds) for _, seconds in self.calls]
