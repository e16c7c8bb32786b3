"""One guarded call's attempts on its tool and helpers, each retried as the oracle would."""

import functools
import time
from collections.abc import AsyncIterator, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from recov_env import faults
from recov_env.core.actions import Action
from recov_env.core.classifier import Diagnosis
from recov_env.core.classifier.failures import (
    FailureReader,
    Reading,
    Refusal,
    is_control_flow,
    is_response,
)
from recov_env.core.fault_kinds import EVENT_NAMES, Event
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.costs import MOST_CALLS, ToolSpec
from recov_env.core.tools.arguments import Arguments, CallArguments, Parameters, copied
from recov_env.core.tools.matching import fingerprint
from recov_env.core.tools.tool import Tool
from recov_env.guard.driving import Block, GuardClock, Invoke, Steps, Timer, pauses
from recov_env.guard.events import Announcer, GuardEvent, Kind
from recov_env.guard.forks import RANDOM
from recov_env.guard.health import Health, Refresh
from recov_env.guard.policy import RecoveryPolicy

SENDERS = "function", "fallback"  # the roles that do the tool's work
SOLVER = "solver"  # the lanes for planning, and for reading errors
READER = "reader"

_SIGNS_OF_OUTAGE = Event.OUTAGE, Event.TIMEOUT, Event.GLITCH, Event.RATE_LIMIT
_UNCHANGING = frozenset({str, int, float, bool, bytes, type(None)})
_DEEPEST_STREAM = 4  # as in files=[("name", ("a.txt", file))]


class GuardSetup(NamedTuple):
    """What all the calls of one guard share. Mappings are by role: "function", "check"..."""

    tool: Tool
    problem: Problem
    reader: FailureReader
    clock: GuardClock
    announce: Announcer
    parameters: Mapping[str, Parameters]
    health: Mapping[str, Health]
    refresh: Refresh
    hides_async: bool  # the tool is an async function behind a plain decorator


class Success(NamedTuple):
    result: Any


@dataclass
class Failure:
    reading: Reading
    error: Exception | None  # None if it was returned
    result: Any = None
    refreshes: int = 0  # that had ended when the attempt began
    was_sent: bool = True

    @property
    def fault(self) -> Diagnosis | None:
        """The fault to recover from, or None if it is no use to go on."""
        fault, _, _, should_retry = self.reading
        if should_retry and (fault is None or fault.event not in _SIGNS_OF_OUTAGE):
            return Diagnosis(Event.OUTAGE, fault and fault.retry_after, True)
        return None if should_retry is False else fault

    @property
    def is_sign_of_outage(self) -> bool:
        return self.fault is not None and self.fault.event in _SIGNS_OF_OUTAGE

    @property
    def is_control_flow(self) -> bool:
        return self.error is not None and is_control_flow(self.error)

    def passed_on(self) -> Any:
        """Raises or returns the failure to the caller, as the tool gave it."""
        if self.error:
            raise self.error
        return self.result


AttemptResult = Success | Failure


class Attempts:
    """The attempts of a call that is safe to repeat. `GuardedWrite` makes any other one safe."""

    def __init__(self, setup: GuardSetup, call: CallArguments, arguments: Arguments) -> None:
        self._setup, self._tool, self._arguments = setup, setup.tool, arguments
        self._timer = Timer(setup.problem.costs, setup.clock)
        self._call = call
        if setup.tool.effect != "read":  # the tool may change what it is given
            self._call = _copy_of(call)
            if self._call is not call:
                self._arguments = setup.parameters["function"].given(*self._call) or {}
        self.id, self._count = f"{RANDOM.getrandbits(64):016x}", 0
        self._latest: dict[str, Failure] = {}  # by role
        self._too_late: set[str] = set()  # roles that had been down for a whole deadline

    def run(self) -> Steps[Any]:
        return self._end((yield from self._obtain("function", self._setup.problem.spec)))

    def run_after(self, error: Exception | None, result: object, refreshes: int) -> Steps[Any]:
        """Carries on a read whose first attempt was made directly, and may have failed."""
        outcome = yield from self._read("function", error, result, refreshes)
        if isinstance(outcome, Failure):
            outcome = yield from self._pursue("function", outcome, self._setup.problem.spec)
        return self._end(outcome)

    def _end(self, outcome: AttemptResult) -> Any:
        if isinstance(outcome, Failure):
            if not outcome.is_control_flow:
                self._tell("gave_up")
            return outcome.passed_on()
        if self._latest:
            self._tell("recovered")
        return outcome.result

    # What a write overrides.

    def _can_send(self, role: str) -> bool:
        """Whether there is any prospect of sending the call again, in that role."""
        values = (*self._call.args, *self._call.kwargs.values())
        was_sent = any(self._latest[each].was_sent for each in SENDERS if each in self._latest)
        return not (role in SENDERS and was_sent and _holds_stream(values, _DEEPEST_STREAM))

    def _settle(self, role: str, failure: Failure) -> Steps[Success | None]:
        """Finds out what became of a failed attempt, if that matters."""
        yield from ()
        return None

    def _send(self, role: str) -> Steps[AttemptResult | None]:
        """Makes one attempt in that role. None if that has turned out to be unsafe."""
        return (yield from self._attempt(role))

    def _was_shed(self) -> Steps[None]:
        yield from ()

    @property
    def _is_keyed_retry(self) -> bool:
        return False

    # Recovery.

    def _obtain(self, role: str, spec: ToolSpec) -> Steps[AttemptResult]:
        outcome = yield from self._first(role)
        assert outcome is not None
        if isinstance(outcome, Success):
            return outcome
        return (yield from self._pursue(role, outcome, spec))

    def _first(self, role: str) -> Steps[AttemptResult | None]:
        """An attempt, unless the function is known to be down and another call is probing it."""
        health = self._setup.health[role]
        if health.is_troubled and health.is_down(self._item):
            if health.seconds_down > self._setup.problem.costs.deadline:
                self._too_late.add(role)
            if not health.admits(self._item):
                if role in SENDERS:
                    yield from self._was_shed()
                return self._shed(role, health)
        return (yield from self._send(role))

    def _pursue(self, role: str, failure: Failure, spec: ToolSpec) -> Steps[AttemptResult]:
        """The result of that role's function, or else its last failure."""
        timer, plan = self._timer, RecoveryPolicy(self._setup.problem, spec)
        other: Failure | None = None  # the fallback's
        planned, retry_at = None, 0.0
        while self._count < MOST_CALLS and failure.fault and timer.left >= 0:
            if failure is not planned:
                planned, retry_at = failure, timer.slept + (failure.fault.retry_after or 0)
                note = functools.partial(plan.call_failed, failure.fault, timer.tick)
                yield Block(functools.partial(note, timer.whole_ticks_left), SOLVER)
            if found := (yield from self._settle(role, other or failure)):
                return found
            if not self._can_send(role) or timer.left < 0:
                break
            is_declined = failure.reading.is_declined and self._tool.effect != "read"
            has_fallback = spec.fallback and not (other or is_declined)
            has_fallback = has_fallback and self._can_send("fallback")
            action = yield from self._next(role, failure, plan, has_fallback, retry_at)
            if action is Action.GIVE_UP:
                break
            if action is Action.WAIT:
                continue
            if action in (Action.REAUTH, Action.INSPECT):
                yield from self._repair(role, action, failure)
                yield Block(functools.partial(plan.did, action), SOLVER)
                continue
            self._tell("call" if action is Action.CALL else "fallback", role)
            sending = self._send(role) if action is Action.CALL else self._first("fallback")
            outcome = yield from sending
            if isinstance(outcome, Success):
                return outcome
            if outcome and action is Action.CALL:
                failure = outcome
            elif outcome:
                other = outcome
        else:
            if found := (yield from self._settle(role, failure)):
                return found
        return (yield from self._pursue_fallback(other, failure)) if other else failure

    def _pursue_fallback(self, other: Failure, first: Failure) -> Steps[AttemptResult]:
        """Retries the fallback once the tool is given up, since its own trouble may pass."""
        if other.fault is None:
            return other
        if first.fault and first.fault.event is other.fault.event:
            return first
        outcome = yield from self._pursue("fallback", other, ToolSpec("read"))
        return outcome if isinstance(outcome, Success) else first

    def _next(
        self, role: str, failure: Failure, plan: RecoveryPolicy, has_fallback: bool, retry_at: float
    ) -> Steps[Action]:
        """What to do now. WAIT if it has waited, and is to be asked again."""
        timer, health = self._timer, self._setup.health[role]
        if failure.is_sign_of_outage and health.is_down(self._item):
            if has_fallback:
                return Action.FALLBACK
            may_call = role not in self._too_late and (yield from self._await_turn(role, retry_at))
            return Action.CALL if may_call else Action.GIVE_UP
        choose = functools.partial(plan.next_action, timer.tick, timer.ticks_left, has_fallback)
        waits, action = yield Block(choose, SOLVER)
        at_least = retry_at - timer.slept if action is Action.CALL else 0
        if at_least > timer.left:
            return Action.GIVE_UP
        if not waits and at_least <= 0:
            return Action(action)
        yield from self._wait(role, timer.tick + waits, at_least)
        return Action.WAIT

    def _wait(self, role: str, tick: int, at_least: float = 0) -> Steps[None]:
        seconds = self._timer.length_until(tick, at_least)
        self._tell("wait", role, seconds=seconds)
        yield from self._timer.sleep(seconds, tick)

    def _await_turn(self, role: str, retry_at: float) -> Steps[bool]:
        """Waits without sending, until the function is up or this call is to probe it."""
        timer, health = self._timer, self._setup.health[role]
        self._tell("wait", role)
        while timer.slept < retry_at or not health.admits(self._item):
            if max(health.seconds_to_probe, retry_at - timer.slept) >= timer.left:
                return False
            seconds = health.interval / 5 * RANDOM.uniform(0.25, 1)
            yield from timer.sleep(min(seconds, timer.left))
        return True

    def _repair(self, role: str, action: Action, failure: Failure) -> Steps[None]:
        """Runs a remedy. A fault that the remedy meets says nothing of the one that it is for."""
        if action is Action.INSPECT:
            self._tell("inspect", role)
            yield from self._remedy("inspect")
            return
        refresh, has_run = self._setup.refresh, False
        for pause in pauses(max(self._timer.left, self._setup.problem.costs.tick)):
            if refresh.count != failure.refreshes:
                return
            if refresh.begin(failure.refreshes):
                break
            yield pause
            self._timer.spend(pause.seconds)
        else:
            return
        try:
            self._tell("reauth", role)
            has_run = yield from self._remedy("reauth")
        finally:
            refresh.end(has_run)

    def _remedy(self, role: str) -> Steps[bool]:
        """Runs a helper. False if its service was down, so another call may yet get it done."""
        outcome = yield from self._obtain(role, ToolSpec("read"))
        if isinstance(outcome, Failure) and outcome.error and outcome.reading.fault is None:
            raise outcome.error  # a bug, which the caller must see
        return not (isinstance(outcome, Failure) and outcome.is_sign_of_outage)

    # One attempt.

    def _attempt(self, role: str) -> Steps[AttemptResult]:
        setup, started, refreshes = self._setup, time.monotonic(), self._setup.refresh.count
        call = self._call_for(role)
        function = functools.partial(getattr(self._tool, role), *call.args, **call.kwargs)
        error, result = None, None
        self._count += 1
        try:
            result = yield Invoke(function, role == "function" or setup.hides_async)
        except Exception as raised:
            error = raised
        self._timer.spend(time.monotonic() - started)
        return (yield from self._read(role, error, result, refreshes))

    def _call_for(self, role: str) -> CallArguments:
        """The arguments for that role. A write's are copied, so a resend is of the same call."""
        call = self._call if self._tool.effect == "read" else _copy_of(self._call)
        parameters = self._setup.parameters
        return (
            call if role == "function" else parameters["function"].pass_on(call, parameters[role])
        )

    def _read(
        self, role: str, error: Exception | None, result: object, refreshes: int
    ) -> Steps[AttemptResult]:
        reader, health = self._setup.reader, self._setup.health[role]
        is_keyed_retry = role == "function" and self._is_keyed_retry
        reading: Reading | None = None
        if error and is_control_flow(error):
            reading = Reading(None, Refusal.DECLARED)
        elif error:
            read = functools.partial(reader.of_error, error, self._arguments, is_keyed_retry)
            reading = yield Block(read, READER)
        elif (role in SENDERS and self._tool.effect != "read") or is_response(result):
            reading = reader.of_result(result, self._arguments, is_keyed_retry)
        if reading is None:
            health.worked()
            return Success(result)
        failure = Failure(reading, error, result, refreshes)
        is_busy = failure.fault is not None and failure.fault.event is Event.RATE_LIMIT
        if is_keyed_retry and is_busy and not reading.refusal:
            pass  # its key is in use, which says nothing of other calls
        elif failure.fault and failure.is_sign_of_outage:
            health.failed(self.id, self._item, failure.fault.retry_after)
        elif failure.fault and failure.fault.event is not Event.OPAQUE:
            health.worked()  # it has answered
        return self._noted(role, failure)

    def _shed(self, role: str, health: Health) -> Failure:
        name = self._tool.name if role == "function" else f"the {role} of {self._tool.name}"
        words = f"{name} was not sent: it has been failing for {health.seconds_down:.0f} s"
        error: Exception = faults.OutageError(words)
        error = self._tool.errors(faults.OutageError(words)) if self._tool.errors else error
        reading = Reading(Diagnosis(Event.OUTAGE, None, False), Refusal.DECLARED)
        return self._noted(role, Failure(reading, error, was_sent=False))

    def _noted(self, role: str, failure: Failure) -> Failure:
        self._latest[role], self._timer.is_running = failure, True
        if not failure.is_control_flow:
            self._tell("fault", role)
        return failure

    @functools.cached_property
    def _item(self) -> Hashable:
        call = fingerprint(self._tool, self._setup.parameters["function"], self._arguments)
        return hash(frozenset((call.identifying or call.values).items()))

    def _tell(self, kind: Kind, role: str = "function", **details: Any) -> None:
        if failure := self._latest.get(role):
            fault, error = failure.reading.fault, failure.error or failure.result
            details |= {"fault": fault and EVENT_NAMES[fault.event], "error": type(error).__name__}
        elapsed = round(self._timer.elapsed, 3)
        self._setup.announce(GuardEvent(kind, self._tool.name, self.id, elapsed, role, **details))


def _copy_of(call: CallArguments) -> CallArguments:
    is_plain = _UNCHANGING.issuperset(map(type, (*call.args, *call.kwargs.values())))
    return call if is_plain else CallArguments(copied(call.args), copied(call.kwargs))


def _holds_stream(value: object, depth: int) -> bool:
    """Whether a value holds a file or an iterator, which a second attempt would find empty."""
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return depth > 0 and any(_holds_stream(item, depth - 1) for item in items)
    is_file = hasattr(value, "read") and hasattr(value, "seek")  # a temporary one is no Iterator
    return is_file or isinstance(value, Iterator | AsyncIterator)
