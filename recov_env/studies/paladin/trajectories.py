"""One episode that the oracle recovers, written as chat messages to learn from."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from recov_env.core.actions import ACTION_TABLE, TIE, Action, Slot
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, IS_FAULT, Event
from recov_env.core.incidents.oracle import Belief
from recov_env.core.outcomes import OUTCOME_NAMES
from recov_env.core.plans.engine.engine import best_actions
from recov_env.core.plans.world import HEALTHY
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.chat.reader import split_thinking
from recov_env.envs.chat.transcript import Message
from recov_env.policies.llm import decision, strict, templates
from recov_env.policies.llm.backend import CUT, RECOVERY, NoReplyError
from recov_env.policies.llm.backends import check_installed, open_backend
from recov_env.policies.llm.concurrency import ask_each
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.decision import hides_a_held_result
from recov_env.policies.llm.requests import (
    EXAMPLES,
    Adviser,
    Mode,
    Prompting,
    calls_request,
    hinted,
)
from recov_env.training.lora.examples import VERSION

_CAUSES = {Event.OK: "short of units"} | {
    event: row.diagnosis for event, row in FAULT_TABLE.items()
}
_DOUBTFUL = "doubtful result"
_IN_DOUBT = "write in doubt"
_BACKUPS = ("no backup", "backup ready", "backup failed")
_CHECKS = ("no check", "check ready")
_PLANS = {action: row.plan for action, row in ACTION_TABLE.items()}
_REWORD = (
    "An agent wrote this note after a tool failed. It gives the cause, and what to do. "
    "Say the same in other words, in one short sentence. Reply with the sentence alone.\n\n{note}"
)
_USABLE = re.compile(r"[^\n{}<>:()]{3,100}")  # one line that no reader could take for an action


def _diagnosis(conversation: Conversation, action: Action) -> str | None:
    """The note that goes with an action, or None where there is nothing to recover from."""
    state = conversation.resolver.state
    if not (state.faulted or state.flagged or action is Action.GIVE_UP):
        return None
    step = conversation.resolver.chat_task.task.steps[conversation.resolver.step]
    if state.flagged:
        return _sentence(_DOUBTFUL, _PLANS[action])
    if state.in_doubt is not None:
        return _sentence(_IN_DOUBT, _CHECKS[bool(step.check)], _PLANS[action])
    backup = _BACKUPS[bool(step.fallback) + (state.tools[Slot.FALLBACK] != HEALTHY)]
    return _sentence(_CAUSES[Event(conversation.lanes[0]["fault"])], backup, _PLANS[action])


def incident_diagnosis(belief: Belief, action: Action) -> str:
    """The note that goes with an action on a live call."""
    cases, spec = [case for case, _ in belief.cases()], belief.table.problem.spec
    if spec.effect == "write" and any(case.landed for case in cases):
        return _sentence(_IN_DOUBT, _CHECKS[not spec.lacks(Action.VERIFY)], _PLANS[action])
    backup = _BACKUPS[not belief.is_idle(Action.FALLBACK)]
    return _sentence(_CAUSES[cases[0].error.kind], backup, _PLANS[action])


def _sentence(*parts: str) -> str:
    """A note of the cause, the helpers and the plan. A small model needs the helpers named."""
    return f"{', '.join(parts)}."


def reworded(teacher: LlmConfig, seed: int) -> Mapping[str, str]:
    """Each diagnosis in the teacher's words. There are few, so each is asked for only once."""
    check_installed(teacher)
    troubles = [
        (_DOUBTFUL,),
        *((_IN_DOUBT, check) for check in _CHECKS),
        *((cause, backup) for cause in _CAUSES.values() for backup in _BACKUPS),
    ]
    notes = [_sentence(*trouble, plan) for trouble in troubles for plan in _PLANS.values()]
    prompts, found = {_REWORD.format(note=note): note for note in notes}, {}
    teacher = teacher.for_plain_text().model_copy(update={"score_cut_replies": False})
    with closing(open_backend(teacher)) as backend:
        for prompt, reply in ask_each(backend, prompts, teacher.concurrency, seed):
            if isinstance(reply, NoReplyError):
                if reply.reason == CUT:
                    continue
                raise OSError(f"the teacher gave no reply: {reply}")
            text = split_thinking(reply.text)[0].strip().strip('"')
            if _USABLE.fullmatch(text) and text.isprintable():
                found[prompts[prompt]] = text
    if kept := len(notes) - len(found):
        problem = (
            f"{kept} of the teacher's {len(notes)} rewordings were cut off or not one plain line"
        )
        warnings.warn(f"{problem}, so those diagnoses keep their own words", stacklevel=1)
    return found


@dataclass(frozen=True)
class Writer:
    """Turns an episode's actions into a trajectory of chat messages."""

    chat_config: ChatConfig
    mode: Mode
    rewordings: Mapping[str, str]
    calls_as_text: bool = False  # in native mode
    prompt: decision.Prompt = "full"
    diagnoses: bool = True
    corrects: bool = False  # in decision mode, shows the best action where another was played

    def trajectory(
        self, seed: int, episode: int, actions: Sequence[Action], advise: Adviser | None
    ) -> dict[str, Any]:
        """The episode as messages. An action with any regret is played, but is never taught."""
        conversation = Conversation(
            self.chat_config, self.chat_config.settings.engine.begin(seed, episode)
        )
        write = self._with_decisions if self.mode == "decision" else self._with_calls
        shown = write(conversation, actions, advise)
        return {"version": VERSION, "mode": self.mode, **shown, **_facts(conversation, episode)}

    def _note(self, conversation: Conversation, action: Action) -> str:
        text = _diagnosis(conversation, action) if self.diagnoses else None
        return f"{RECOVERY} {self.rewordings.get(text, text)}" if text else ""

    def _with_decisions(
        self, conversation: Conversation, actions: Sequence[Action], advise: Adviser | None
    ) -> dict[str, Any]:
        prompting, turns = Prompting("decision", advise, self.prompt), []
        for action in actions:
            system, asked = prompting.request(conversation, self.diagnoses).messages
            values = self.chat_config.settings.engine.q_values(conversation.lanes)
            regrets = values.max() - values[0]
            if self.prompt == "brief" and hides_a_held_result(conversation):
                values[0, Action.VERIFY] = -math.inf  # or it would be taught where none is held
            is_best = values.max() - values[0, action] <= TIE
            best = action if is_best else Action(best_actions(values)[0])
            if best is action or self.corrects:
                note, choice = self._note(conversation, best), decision.CHOICES[best]
                said: Message = {"role": "assistant"}
                said["content"] = f"{note}\nAction: {choice}" if note else choice
                if not self.diagnoses:
                    said["regrets"] = regrets.round(6).tolist()
                turns += [asked, said]
            conversation.call(*conversation.resolver.call_for(action))
        # TRL would take a field named "prompt" for the text to complete.
        return {"messages": [system, *turns], "wording": self.prompt, "diagnoses": self.diagnoses}

    def _with_calls(
        self, conversation: Conversation, actions: Sequence[Action], advise: Adviser | None
    ) -> dict[str, Any]:
        tools = conversation.tools()
        for action in actions:
            note = self._note(conversation, action)
            conversation.call(*conversation.resolver.call_for(action), remark=note)
        messages = hinted(conversation, advise)[:-1]
        for turn in reversed(conversation.turns):
            if turn.transition.regret:
                sent, answer = messages[turn.message - 1 : turn.message + 1]
                call = sent["tool_calls"][0]["function"]
                told = f"You then called {call['name']}({call['arguments']}), and got: "
                told += answer["content"]
                messages[turn.message - 1 : turn.message + 1] = [{"role": "user", "content": told}]
        return as_taught(messages, tools, self.mode, True, self.calls_as_text)


def as_taught(
    messages: list[Message], tools: list[Message], mode: Mode, diagnose: bool, calls_as_text: bool
) -> dict[str, Any]:
    """A transcript as the model will be sent it, in the form that chat templates take."""
    messages = calls_request(messages, tools, mode, diagnose).messages
    if mode == "native":
        form = templates.with_calls_as_text if calls_as_text else templates.with_parsed_arguments
        return {"messages": [form(each) for each in strict.merged(messages)], "tools": tools}
    for message in messages[: 1 + len(EXAMPLES)]:
        if message["role"] == "assistant":
            message["weight"] = 0  # the worked example, which is the same in every trajectory
    return {"messages": messages}


def _facts(conversation: Conversation, episode: int) -> dict[str, Any]:
    turns = conversation.turns
    shown = (turn.transition.event for turn in turns)
    events = [event for event in shown if IS_FAULT[event] or event == Event.FLAGGED]
    return {
        "task": conversation.resolver.chat_task.task.id,
        "episode": episode,
        "faults": ",".join(EVENT_NAMES[event] for event in events),
        "actions": ",".join(turn.action.name for turn in turns),
        "flawed": sum(turn.transition.regret > 0 for turn in turns),
        "outcome": OUTCOME_NAMES[turns[-1].transition.outcome],
    }
