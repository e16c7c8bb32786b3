"""A guard's errors, in words that a person or a model can act on. They quote no argument."""

import re

from recov_env._util.masking import without_secrets
from recov_env.core.tools.tool import Tool
from recov_env.faults import ToolError
from recov_env.guard.doubts import Held, Hold
from recov_env.guard.journal.journal import EntryState, JournalEntry

_SECRET_PARTS = re.compile(r"(?<=://)[^\s/@]+@|(?<=\S)\?[\w.%-]+=[^\s'\"]*")  # of a URL
_DO_NOT_REPEAT = "Do not make it again in another form or with another tool"


def in_doubt(tool: Tool, entry: JournalEntry, seconds_to_settle: float) -> str:
    if entry.keyed_at is not None:
        way = "The same call with the same key is safe to make again"
    elif tool.check and entry.was_absent and not entry.is_contested:
        when = f" after {seconds_to_settle:.0f} s" if seconds_to_settle >= 1 else " later"
        way = f"Exactly the same call{when} will be checked, and sent only if it never landed"
        way += ". Until then, tell the user that it is unconfirmed"
    else:
        way = "Find out before you repeat it, or tell the user that it is unconfirmed"
    said = f"{tool.name} may or may not have landed, so it was not sent again. {way}"
    return f"{said} (doubt {entry.id}).{_what_would_help(tool, entry)}"


def _what_would_help(tool: Tool, entry: JournalEntry) -> str:
    if entry.keyed_at is not None:
        return ""
    if not tool.check:
        return " A check with settles_within, or an idempotency key, would let the guard settle it."
    if entry.was_absent is False:
        return " Its check had found something before it was sent, so it cannot tell."
    if tool.settles_within is None:
        return " Declaring settles_within would cut that wait of 900 s to the server's own."
    return ""


def held_back(tool: Tool, held: Held) -> str:
    entry = held.by
    if held.why is Hold.BUSY:
        reason = "the same call, or one like it, is still under way. Wait for that one"
    elif held.why is Hold.LANDED:
        when = "while this one waited" if entry.state is EntryState.DELIVERED else "after all"
        reason = f"an earlier call like it has landed {when}. {_DO_NOT_REPEAT}"
    elif held.why is Hold.NEAR:
        reason = (
            "an earlier call that differs only in its wording, a uuid, a time or its key may have "
            "landed. If this is a retry, make that call again exactly. If such calls are separate "
            "writes, the tool needs same= with the arguments that tell them apart"
        )
    else:
        reason = f"an earlier call may or may not have landed. {_DO_NOT_REPEAT}. Find out first"
    return f"{tool.name} was not sent: {reason} (doubt {entry.id}; see `recov doubts`)."


def left_in_doubt(tool: Tool, id: str) -> str:
    return f"{tool.name} may have landed, so the guard holds back the same call (doubt {id})."


def not_retried(tool: Tool) -> str:
    return (
        f"The guard did not retry, as {tool.name} might have written before this refusal. With "
        "atomic=True or a check, it would have."
    )


def not_sent_unchecked(tool: Tool) -> str:
    return f"{tool.name} was not sent, as its check failed beforehand."


def as_reply(error: Exception) -> str:
    """An error as the text that a guard with `errors="return"` gives."""
    words = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    masked = without_secrets(_SECRET_PARTS.sub("", words))
    return "\n".join([f"Error: {masked}", *getattr(error, "__notes__", ())])
