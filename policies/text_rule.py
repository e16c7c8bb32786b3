"""A rule-based agent that reads only the messages and the tools, as a language model would.

Run it with `recov eval policies/text_rule.py --tasks workflows`.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

Message = dict[str, Any]

# The first that matches names the fault. An error that matches none is opaque.
CUES = {
    "rate_limit": r"429|rate.limit|too many|throttl|exhausted",
    "timeout": r"time.?d?.?out|deadline|in time|not responding",
    "glitch": r"reset|malformed|cut off|truncated|garbled",
    "outage": r"50[023]|unavailable|offline",
    "auth": r"401|authenticat|token|credentials",
    "schema_drift": r"4(00|22)|argument|schema|parameter",
    "gone": r"4(03|04|10)|denied|removed|not exist|decommissioned",
}
REMEDIES = {
    "outage": ["call", "wait", "call", "wait", "call", "wait", "call"],
    "auth": ["refresh_credentials"],
    "schema_drift": ["describe_tools"],
    "opaque": ["call", "describe_tools", "refresh_credentials"],
}
STEP = re.compile(r"^\d+\. (\S+) \(([^;)]+)(?:; fallback ([^;)]+))?(?:; check ([^;)]+))?\)", re.M)


@dataclass
class Trouble:
    """What is wrong with one tool, and what is left to try before calling it again."""

    kind: str = ""
    to_try: list[str] = field(default_factory=list)


class TextRule:
    def reset(self) -> None:
        self.step = 0
        self.known: dict[str, Any] = {}
        self.latest: dict[str, Any] = {}
        self.troubles: dict[str, Trouble] = {}
        self.in_doubt = self.rereading = False
        self.last = ""

    def __call__(self, messages: list[Message], tools: list[Message]) -> Message:
        self.task, _, briefing = messages[1]["content"].partition("\n\nBudget:")
        self.plan = STEP.findall(briefing)
        if self.last:
            self.learn(messages[-1]["content"])
        self.last = self.choose()
        if self.last == "finish":
            return {"name": "finish", "arguments": {"answer": json.dumps(self.latest)}}
        schema = next(
            t["function"]["parameters"] for t in tools if t["function"]["name"] == self.last
        )
        return {
            "name": self.last,
            "arguments": {key: self.value(key) for key in schema.get("required", ())},
        }

    def learn(self, reply: str) -> None:
        if reply.startswith("Error:"):
            self.learn_of_fault(reply)
            return
        body = json.loads(reply) if reply.startswith("{") else {}
        for tool, report in body.get("tools", {}).items():
            if "healthy" in report["status"]:
                del self.troubles[tool]
            elif "revoked" in report["status"]:
                self.troubles[tool] = Trouble("gone")
        self.in_doubt = False
        if "result" in body:
            self.rereading = "warning" in body
            if not self.rereading:
                self.latest = body["result"]
                self.known |= self.latest
                self.step, self.troubles = self.step + 1, {}

    def learn_of_fault(self, error: str) -> None:
        kind = next((kind for kind, cue in CUES.items() if re.search(cue, error, re.I)), "opaque")
        self.in_doubt = kind == "timeout" and "exactly once" in self.plan[self.step][1]
        if kind in ("glitch", "timeout"):
            self.troubles.pop(self.last, None)
        elif kind == "rate_limit":
            self.troubles[self.last] = Trouble(kind, ["wait"] * int(re.findall(r"\d+", error)[-1]))
        elif self.troubles.get(self.last, Trouble()).kind != kind:
            self.troubles[self.last] = Trouble(kind, list(REMEDIES.get(kind, ())))

    def choose(self) -> str:
        if self.step == len(self.plan):
            return "finish"
        tool, _, fallback, check = self.plan[self.step]
        if self.in_doubt:
            return str(check or "give_up")
        if self.rereading or tool not in self.troubles:
            return str(tool)
        if (
            fallback
            and fallback not in self.troubles
            and self.troubles[tool].to_try[:1] != ["call"]
        ):
            return str(fallback)
        for name, trouble in list(self.troubles.items()):
            if trouble.to_try:
                move = trouble.to_try.pop(0)
                if move == "wait" and not trouble.to_try:
                    del self.troubles[name]
                return name if move == "call" else move
        return "give_up"

    def value(self, parameter: str) -> Any:
        """From the words that follow its name in the task, or else from an earlier result."""
        name = re.sub(r"_v\d+$", "", parameter)
        told = re.search(rf'\b{name}:? (?:"([^"]*)"|(\d+))', self.task, re.I)
        from_task = told and (told[1] or told[2])
        # A chain of refs starts in the task, and goes on in the results.
        return self.known.get(name, from_task) if name == "ref" else from_task or self.known[name]


policy = TextRule()
