"""One episode in chat. The engine decides what happens, and this puts it into words.

Nothing here can see a hidden draw. So no error about a call can give one away.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from recov_env._util.errors import brief, unknown
from recov_env._util.hashing import pick
from recov_env._util.json_values import JsonSchema, value_in, with_value
from recov_env._util.literals import as_json
from recov_env.core.actions import Action, Slot
from recov_env.core.fault_kinds import Event
from recov_env.core.outcomes import Outcome
from recov_env.core.plans.engine.engine import Transition
from recov_env.core.plans.engine.records import Records
from recov_env.core.plans.tables import rule_tables
from recov_env.core.plans.world import FRESH, HEALTHY, Draw, ReadQuality, State, ToolState
from recov_env.core.tools.schemas import CONTROL_ACTIONS, CONTROLS, IDLE, ToolSchema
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
from recov_env.tasks import matching
from recov_env.tasks.plans.chat_task import ChatTask
from recov_env.tasks.plans.execution import open_tools


class Slip(NamedTuple):
    """A call that means no action."""

    kind: str
    why: str


class _Target(NamedTuple):
    """A call that would mean an action now."""

    action: Action
    step: int
    tool: str
    takes_anything: bool = False


class CallResolver:
    def __init__(self, chat_task: ChatTask, guided: bool, worth: Callable[[Action], float]) -> None:
        """Starts at step 0. `worth` gives an action's optimal value, from what has been shown."""
        self.chat_task = chat_task
        self.guided = guided
        self._worth = worth
        self.step = 0
        self.state: State = FRESH
        self.held: Any = None  # the result as it was delivered, while one is held
        self.held_by: ToolCall | None = None  # the call that fetched it
        self.versions: dict[str, int] = {}  # of the tools whose schemas have drifted

    def tool(self, name: str) -> ToolSchema:
        return self.chat_task.tools[name].at_version(self.versions.get(name, 1))

    def tool_name(self, slot: Slot) -> str | None:
        step = self.chat_task.task.steps[self.step]
        return step.tool if slot is Slot.PRIMARY else step.fallback

    @property
    def all_called(self) -> bool:
        is_last = self.step + 1 == len(self.chat_task.values)
        return self.state.done or (is_last and self.state.held is not None)

    def answer(self) -> dict[str, Any]:
        """The values that `finish` must report, by path, once the last step has delivered them."""
        if not self.all_called:
            return {}
        result = self.chat_task.values[-1].result if self.state.done else self.held
        return {path: value_in(result, path) for path in self.chat_task.answer}

    def is_answered_by(self, finish: ToolCall) -> bool:
        given = list((finish.arguments or {}).values())
        # The bare values are always right, even where two of them read as one.
        return finish == self.call_for(Action.FINISH) or matching.reports(given, self.answer())

    def _targets(self) -> Iterator[_Target]:
        state, index, steps = self.state, self.step, self.chat_task.task.steps
        if state.done:
            return
        if state.held is not None:
            for name in (steps[index].tool, steps[index].fallback):
                if name:
                    yield _Target(Action.VERIFY, index, name)
            state, index = FRESH, index + 1
        if index == len(steps):
            return
        step, (primary, fallback) = steps[index], state.tools
        yield _Target(Action.CALL, index, step.tool, _is_drifted(primary))
        if step.fallback:
            yield _Target(Action.FALLBACK, index, step.fallback, _is_drifted(fallback))
        if step.check and state.in_doubt is not None:
            yield _Target(Action.VERIFY, index, step.check)

    def _arguments(self, target: _Target) -> dict[str, Any]:
        arguments, _, uses = self.chat_task.values[target.step]
        if target.step > self.step:
            for place in sorted(uses, key=len, reverse=True):  # a whole replaces its own parts
                arguments = with_value(arguments, place, value_in(self.held, uses[place]))
        version = self.versions.get(target.tool, 1)
        return self.chat_task.tools[target.tool].arguments_at(version, arguments)

    def call_for(self, action: Action) -> ToolCall:
        """The call that carries out a numeric action."""
        if action is Action.FINISH:
            values = map(str, matching.scalars(self.answer()))
            return ToolCall("finish", {"answer": ", ".join(values) or "done"})
        if action in CONTROLS:
            return ToolCall(CONTROLS[action].name, {})
        for target in self._targets():
            if target.action is action:
                call = ToolCall(target.tool, self._arguments(target))
                if self.state.held is None or self.action_of(call) is action:
                    return call
        return ToolCall(IDLE, {"action": action.name})

    def action_of(self, call: ToolCall) -> Action | Slip:
        if call.name == "finish" and call.arguments is None:
            return Slip("bad_arguments", "finish was not run: the arguments must be a JSON object")
        if call.name in CONTROL_ACTIONS:
            return CONTROL_ACTIONS[call.name]
        if call.name == IDLE:
            for action in Action:
                if self.call_for(action) == call:
                    return action
        if call.name not in self.chat_task.tools:
            names = [*self.chat_task.tools, *CONTROL_ACTIONS]
            return Slip("unknown_tool", unknown("tool", call.name, names))
        schema = JsonSchema(self.tool(call.name).schema)
        matches = [
            (matching.match_arguments(call.arguments, self._arguments(target), schema), target)
            for target in self._targets()
            if target.tool == call.name
        ]
        if fits := [t for match, t in matches if t.takes_anything or not match.problem]:
            return self._meant(call, [target for match, target in matches if match.exact] or fits)
        if matches:
            return Slip("bad_arguments", f"{call.name} was not run: {matches[-1][0].problem}")
        return Slip("out_of_order", f"{brief(call.name)} was not run: {self._what_is_next()}")

    def _meant(self, call: ToolCall, fits: list[_Target]) -> Action:
        """The action that a call means, when it may fit both a re-read and the next step."""
        first, last = fits[0], fits[-1]
        if first is last:
            return first.action
        reread, onward = self._arguments(first), self._arguments(last)
        if reread == onward or as_json(reread) == as_json(onward):  # NaN differs from itself
            # No call could tell them apart, so the agent has the benefit of the doubt.
            return max(first.action, last.action, key=self._worth)
        return (first if call == self.held_by else last).action

    def _what_is_next(self) -> str:
        calls = [target.tool for target in self._targets() if target.action is Action.CALL]
        if not self.guided:
            return "it is not what the task needs now"
        return f"the next step is {calls[0]}" if calls else "no step is left"


def _is_drifted(tool: ToolState) -> bool:
    """Whether the schema may have changed and a call is known to fail, whatever it is given."""
    return Event.SCHEMA_DRIFT in (tool.error, *tool.causes) and not tool.may_deliver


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
    """The transcript of a plan's episode, whose calls the engine takes as actions."""

    def __init__(self, chat_config: ChatConfig, lanes: Records) -> None:
        """Opens the one episode in `lanes`, which is at its start and is advanced in place."""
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
        """A fault's text, picked once for each attempt so that a lasting fault reads the same."""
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
        """Moves the tool to its next version, and gives the schema that it has from now on."""
        resolver = self.resolver
        resolver.versions[name] = resolver.versions.get(name, 1) + 1
        self._tools = packed(tools_as_json(map(resolver.tool, resolver.chat_task.tools)))
        return resolver.tool(name).schema
