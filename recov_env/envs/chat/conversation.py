"""One episode in chat. The engine decides what happens, and this puts it into words."""

import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple

from recov_env._util.hashing import pick
from recov_env._util.literals import as_json
from recov_env.core.actions import Action, Slot
from recov_env.core.engine.engine import Transition
from recov_env.core.engine.records import Records
from recov_env.core.fault_kinds import Event
from recov_env.core.mdp.state import FRESH, HEALTHY, State, ToolState
from recov_env.core.mdp.tables import rule_tables
from recov_env.core.mdp.world import Draw, ReadQuality
from recov_env.core.outcomes import Outcome
from recov_env.envs.chat.call_resolver import CallResolver, Slip
from recov_env.envs.chat.config import ChatConfig, TaskPrompt, packed, tools_as_json
from recov_env.envs.chat.reader import ToolCall
from recov_env.envs.chat.transcript import (
    Message,
    Response,
    Transcript,
    data_response,
    error_response,
)
from recov_env.envs.chat.wordings import wordings
from recov_env.tasks.execution import open_tools

_NO_CALL = Slip(
    "no_call",
    'no tool call was found. Reply with one, such as {"name": "wait", "arguments": {}}, '
    "and end with finish or give_up",
)


class ChatTurn(NamedTuple):
    """One action, as the engine took it."""

    action: Action  # for a slip, an idle action that costs the same
    slip: str | None
    transition: Transition
    completed: bool  # whether it completed a step, and left the next one untouched
    response: Response
    message: int  # the response's place in the transcript
    lane: bytes  # the engine's record after it


class Conversation(Transcript):
    def __init__(self, chat_config: ChatConfig, lanes: Records) -> None:
        """`lanes` holds one episode at its start, and is advanced in place."""
        self.chat_config, self.lanes = chat_config, lanes
        self._engine = chat_config.settings.engine
        self.start = lanes.tobytes()
        self._key = int(lanes[0]["key"])
        self._task_prompt: TaskPrompt = chat_config.task_prompts[lanes[0]["task"]]
        self._tools = self._task_prompt.tools_packed
        chat_task = self._task_prompt.chat_task.for_episode(self._key)
        self.resolver = CallResolver(chat_task, chat_config.guided, self._worth)
        self.backend = open_tools(chat_task.task)
        self.turns: list[ChatTurn] = []
        prompt = f"{chat_task.prompt}\n\n{self._task_prompt.briefing}"
        super().__init__(chat_config.system_prompt, prompt)

    def tools(self) -> list[Message]:
        tools: list[Message] = pickle.loads(self._tools)
        return tools

    @property
    def names(self) -> frozenset[str]:
        return self._task_prompt.names

    @property
    def sampling_key(self) -> tuple[int, int]:
        return self._key, int(self.lanes[0]["turn"])

    def pending_turns(self) -> list[ChatTurn]:
        step = self.resolver.step
        return [turn for turn in self.turns if turn.transition.step == step and not turn.completed]

    def trouble(self) -> str | None:
        """The latest complaint on the pending step, unless a clean result has come since."""
        state = self.resolver.state
        if state.done or (state.held is not None and not state.flagged):
            return None
        return next(filter(None, (t.response.complaint for t in self.pending_turns()[::-1])), None)

    def opening(self) -> str:
        system, user = (message["content"] for message in self._messages[:2])
        return f"{system}\n\nTools: {self._task_prompt.tools_json}\n\n{user}"

    def say(self, reply: str) -> list[ChatTurn]:
        first = len(self.turns)
        self._add_reply(reply)
        return self.turns[first:]

    def call(self, name: str, arguments: object, remark: str = "") -> ChatTurn:
        """Act on one call that needs no reading out of a text."""
        reply = {"content": remark, "tool_calls": [{"name": name, "arguments": arguments}]}
        return self.say(as_json(reply))[0]

    def _respond(self, call: ToolCall | None) -> Response:
        engine, resolver = self._engine, self.resolver
        meaning = _NO_CALL if call is None else resolver.action_of(call)
        slip = meaning if isinstance(meaning, Slip) else None
        action = engine.idle_action(self.lanes) if isinstance(meaning, Slip) else meaning
        before, step = resolver.state, resolver.step
        if action is Action.FINISH and call and not resolver.is_answered_by(call):
            slip = Slip("wrong_answer", "the answer lacks a value that was delivered")
            transition = engine.misreport(self.lanes)
        else:
            transition = engine.act_once(self.lanes, action)
        resolver.state, resolver.step = rule_tables().states[transition.state], transition.step
        self.ended = bool(transition.outcome)
        if self.ended:
            response = self._ending(Outcome(transition.outcome))
        elif slip:
            response = error_response("Invalid", f"{slip.why}.")
        else:
            response = self._response_to(action, Event(transition.event), before, step)
        if resolver.state.held is not None and transition.event != Event.IDLE:
            resolver.held_by = call
        place, kind = len(self._messages), slip.kind if slip else None
        completed = resolver.step > step and resolver.state == FRESH
        turn = ChatTurn(action, kind, transition, completed, response, place, self.lanes.tobytes())
        self.turns.append(turn)
        return response

    def _worth(self, action: Action) -> float:
        return float(self._engine.q_values(self.lanes)[0, action])

    def _ending(self, outcome: Outcome) -> Response:
        if outcome is Outcome.DUPLICATE_WRITE:
            self._run(self.resolver.step)
        return Response(f"The task has ended: {outcome.name.lower()}.")

    def _response_to(self, action: Action, event: Event, before: State, step: int) -> Response:
        if action is Action.WAIT:
            return Response(f"Waited {self.chat_config.wait_seconds:g} s.")
        if action in (Action.REAUTH, Action.INSPECT):
            return self._remedy(action, before)
        if event is Event.IDLE:
            return Response("There is nothing for that to act on.")
        if action is Action.VERIFY and before.held is not None:
            return data_response({"result": self._run(step)}, "a result")
        if action is Action.VERIFY:
            return data_response(
                self.backend.look_up(step, self.resolver.chat_task.values[step].result)
            )
        called = step + (before.held is not None)
        if event in (Event.OK, Event.FLAGGED):
            return self._delivery(Slot(action), event, called)
        if self.resolver.state.in_doubt is not None and self._drawn(Slot(action), Draw.LANDED):
            self._run(called)
        return error_response("Error", self._wording(Slot(action), event))

    def _run(self, step: int) -> Any:
        return self.backend.run(step, self.resolver.chat_task.values[step].result)

    def _drawn(self, slot: Slot, draw: Draw) -> int:
        return self._engine.drawn(self.lanes, slot, draw)

    def _delivery(self, slot: Slot, event: Event, step: int) -> Response:
        result = self._run(step)
        if self.resolver.state.held is not None:
            if self._drawn(slot, Draw.QUALITY) in (ReadQuality.WRONG, ReadQuality.WRONG_FLAGGED):
                result = self.chat_config.stale.result(self.resolver.chat_task, step, self._key)
            self.resolver.held = result
        warning = {"warning": self._wording(slot, event)} if event is Event.FLAGGED else {}
        return data_response({"result": result, **warning}, "a result")

    def _wording(self, slot: Slot, event: Event) -> str:
        """One for each attempt, so that a fault that lasts reads the same each time."""
        resolver, attempt = self.resolver, int(self.lanes[0]["attempts"][slot])
        choices = wordings(event, self.chat_config.settings.split)
        seconds = resolver.state.tools[slot].retry_after * self.chat_config.wait_seconds
        wording = pick(choices, "wording", self._key, resolver.step, int(slot), attempt)
        return wording.format(tool=resolver.tool_name(slot), seconds=f"{seconds:g}")

    def _remedy(self, action: Action, before: State) -> Response:
        """Reports on each tool that was failing. Healthy ones go unnamed, as the plan may be."""
        resolver, reports = self.resolver, {}
        for slot, was, now in zip(Slot, before.tools, resolver.state.tools, strict=True):
            if was != HEALTHY and (name := resolver.tool_name(slot)):
                reports[name] = self._remedy_report(action, name, was, now)
        if not reports:
            return Response("No tool needed that.")
        response = data_response({"tools": reports})
        # A short prompt has no room for a schema, and stops where the first begins.
        return response._replace(summary=response.text.partition(', "parameters"')[0])

    def _remedy_report(self, action: Action, name: str, was: ToolState, now: ToolState) -> Message:
        if now.error is was.error:
            cause = "credentials are" if action is Action.REAUTH else "the schema is"
            return {"status": f"{cause} not the cause"}
        if now.error is Event.GONE:
            return {"status": "access is revoked, and the tool is gone"}
        if action is Action.REAUTH:
            return {"status": "credentials refreshed, and the tool is healthy"}
        return {"status": "new schema, and the tool is healthy", "parameters": self._drift(name)}

    def _drift(self, name: str) -> Mapping[str, Any]:
        """Gives the schema that the tool has from now on."""
        resolver = self.resolver
        resolver.versions[name] = resolver.versions.get(name, 1) + 1
        self._tools = packed(tools_as_json(map(resolver.tool, resolver.chat_task.tools)))
        return resolver.tool(name).schema
