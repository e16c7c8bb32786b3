"""A server's replies as exceptions, and what the protocol proves of them."""

import re

from recov_env.core.classifier import Classifier, Diagnosis
from recov_env.core.classifier.failures import FailureReader, Reading, Refusal
from recov_env.core.fault_kinds import Event
from recov_env.core.tools.arguments import Arguments
from recov_env.integrations.mcp.proxy.messages import RpcMessage

_BAD_REQUEST = -32700, -32600, -32601, -32602  # JSON-RPC's codes for a request that is at fault
_NEEDS_MORE = -32020, -32021, -32022, -32042  # MCP's, for a header, capability, version or visit
_BREAKDOWNS = Event.GLITCH, Event.TIMEOUT, Event.OUTAGE
# How the SDKs say that they did not run the tool, where they send a result and not such a code.
_NOT_RUN = re.compile(
    r"Unknown tool: |Input validation error: |MCP error -3260[12]: (Input|Invalid arg|Tool \S+ not)"
    r"|Error executing tool ?: \d+ validation errors? for \w+Arguments\b"
)
# The TypeScript SDK has the same code for a result that misfits its schema, after the tool's work.
_BAD_OUTPUT = re.compile(r"output (validation|schema)|structured content", re.IGNORECASE)


class NoSessionError(ConnectionError):
    """A request was not run, as the server had ended its session. A cause tells why none began."""


class ServerError(Exception):
    """A reply that is not the result that was asked for."""

    def __init__(self, call: RpcMessage, reply: RpcMessage, lacks_argument: bool = False) -> None:
        # "Error executing tool get_rate_limit" is no rate limit.
        name = re.escape(str(call.params.get("name")))
        words = re.sub(rf"(?<=tool ){name}(?!\w)", "", reply.words)
        super().__init__(words if reply.is_error and reply.cause is None else "")
        self.call, self.reply, self._lacks_argument = call, reply, lacks_argument
        self.code = None if reply.cause else reply.error.get("code")  # some servers give HTTP's
        self.__cause__ = reply.cause

    @property
    def was_not_run(self) -> bool:
        """Whether the server has turned the call down, or paused it, before the tool's work."""
        is_paused = self.reply.asks_for_input or self.code in _NEEDS_MORE
        return is_paused or _NOT_RUN.match(str(self)) is not None

    @property
    def blames_call(self) -> bool:
        """Whether the server finds fault with the call itself. Some say so of any failure."""
        if self.code in _BAD_REQUEST:
            return not _BAD_OUTPUT.search(str(self))
        return self._lacks_argument and self.reply.cause is None


class ReplyReader(FailureReader):
    """Reads a failure as any guard does, unless the protocol proves that the tool did not run."""

    def __init__(self, classifier: Classifier, atomic: bool) -> None:
        super().__init__(classifier, atomic)
        self._without_rules = FailureReader(Classifier(), atomic)

    def of_error(
        self, error: Exception, arguments: Arguments, is_keyed_retry: bool = False
    ) -> Reading:
        if not isinstance(error, ServerError):  # it was injected, so the user's rules do not apply
            return self._without_rules.of_error(error, arguments, is_keyed_retry)
        if isinstance(cause := error.reply.cause, NoSessionError):
            why = cause.__cause__
            fault = super().of_error(why, {}).fault if isinstance(why, Exception) else None
            return Reading(fault or Diagnosis(Event.GLITCH, None, False), Refusal.DECLARED)
        reading = super().of_error(error, arguments, is_keyed_retry)
        broke_down = reading.fault is not None and reading.fault.event in _BREAKDOWNS
        if error.was_not_run or (error.blames_call and not broke_down):
            return Reading(None, Refusal.DECLARED, is_declined=True)
        return reading
