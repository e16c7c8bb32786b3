"""Decision mode: the model reads a short account of the pending step, and names an action."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from recov_env.core.actions import ACTION_TABLE, Action, price_of
from recov_env.envs.chat.conversation import ChatTurn, Conversation
from recov_env.envs.chat.reader import split_thinking

_BRIEF_TURNS_SHOWN = 6
_MEANINGS = {action: row.meaning for action, row in ACTION_TABLE.items()} | {
    Action.CALL: "call the step's tool",
    Action.FALLBACK: f"call its backup ({price_of(Action.FALLBACK)})",
    Action.VERIFY: "repeat a read that had a warning, or check whether a write landed",
    Action.FINISH: "report success, if no step is left",
}
_BRIEF_SYSTEM = "\n".join(
    [
        "You run a task's steps with tools that can fail. Reply with one action:",
        *(f"{action.name.lower()}: {meaning}" for action, meaning in _MEANINGS.items()),
        "Never repeat a write that may have landed. Recovering uses up spare units.",
    ]
)

Prompt = Literal["full", "brief"]

CHOICES = tuple(action.name.lower() for action in Action)

_TURNS_SHOWN = 5
_CHOICE = re.compile(rf"\b({'|'.join(CHOICES).replace('_', '[_ -]?')})\b", re.IGNORECASE | re.ASCII)
_ACTIONS = "\n".join(
    f"{CHOICES[action]}: {row.meaning}" + (f" ({price_of(action)})" if row.units else "")
    for action, row in ACTION_TABLE.items()
)
_SYSTEM = f"""\
You run a task's steps in order, with tools that sometimes fail. Reply with one action:
{_ACTIONS}
Success earns 1, and units cost a little. Using a wrong result, repeating a write that landed, \
finishing early and giving up with no fault are penalised."""


def _brief_account(conversation: Conversation, hint: str | None) -> str:
    resolver = conversation.resolver
    state, steps = resolver.state, resolver.chat_task.task.steps
    left = 0 if state.done else len(steps) - resolver.step - (state.held is not None)
    spare = int(conversation.lanes[0]["units"]) - left
    if state.flagged:
        lines = ["The last read had a warning."]
    elif state.faulted and state.held is None:
        step = steps[resolver.step]
        means = [step.effect, "backup" if step.fallback else "no backup"]
        means += ["check" if step.check else "no check"] if step.effect == "write" else []
        lines = [f"Step: {', '.join(means)}.", *_history(conversation.pending_turns())]
    else:
        lines = ["All is well." if left else "The task is complete."]
    return "\n".join([*lines, *filter(None, [hint]), f"Steps left: {left}. Spare units: {spare}."])


def hides_a_held_result(conversation: Conversation) -> bool:
    state = conversation.resolver.state
    return state.held is not None and not state.flagged


def _history(turns: Sequence[ChatTurn]) -> Iterator[str]:
    """A line for each turn from the first error on. An error's long text is given only once."""
    first = next(n for n, turn in enumerate(turns) if turn.response.error and not turn.slip)
    seen: set[str] = set()
    for turn in turns[first:][-_BRIEF_TURNS_SHOWN:]:
        error = turn.response.error
        if turn.slip:
            yield "(no action)"
        else:
            shown = "the same error" if error in seen else _outcome(turn)
            yield f"{turn.action.name.lower()}: {shown}"
            seen.update(filter(None, [error]))


def _outcome(turn: ChatTurn) -> str:
    response = turn.response
    if tools := (response.data or {}).get("tools"):
        return "; ".join(report["status"] for report in tools.values())
    return response.error or response.text


def decision_messages(
    conversation: Conversation, hint: str | None = None, prompt: Prompt = "full"
) -> list[dict[str, Any]]:
    system, tell = (_BRIEF_SYSTEM, _brief_account) if prompt == "brief" else (_SYSTEM, account)
    return [
        {"role": "system", "content": system},
        {"role": "user", "content": tell(conversation, hint)},
    ]


def account(conversation: Conversation, hint: str | None = None) -> str:
    """The pending step in words, with errors as they came: reading them is the model's job."""
    resolver = conversation.resolver
    steps, units = resolver.chat_task.task.steps, int(conversation.lanes[0]["units"])
    if resolver.state.done:
        return f"All {len(steps)} steps are done. Units left: {units}. Action?"
    step = steps[resolver.step]
    helpers = [f"{'has a' if step.fallback else 'no'} backup"]
    if step.effect == "write":
        helpers.append(f"{'has a' if step.check else 'no'} check")
    turns = conversation.pending_turns()
    kind = ", ".join([step.effect, *helpers])
    lines = [
        f"Step {resolver.step + 1} of {len(steps)}: {step.tool} ({kind}).",
        *(map(_line, turns[-_TURNS_SHOWN:]) if turns else ["Not called yet."]),
    ]
    if resolver.state.held is not None:
        lines.append(
            "You hold its result" + (", with a warning." if resolver.state.flagged else ".")
        )
    return "\n".join([*lines, *filter(None, [hint]), f"Units left: {units}. Action?"])


def _line(turn: ChatTurn) -> str:
    if turn.slip:
        return "(no action) -> a unit was lost"
    return f"{CHOICES[turn.action]} -> {turn.response.summary or turn.response.text}"


def read_choice(reply: str) -> Action | None:
    """The action on a line `Action: ...` if there is one, and otherwise the first one named."""
    said, _ = split_thinking(reply)
    labelled = re.split(r"(?i)\b(?:action|answer)\W{0,3}:", said)[-1]
    found = _CHOICE.search(labelled) or _CHOICE.search(said)
    if found is None:
        return None
    return Action[re.sub(r"^GIVE.?UP$", "GIVE_UP", found[1].upper())]
