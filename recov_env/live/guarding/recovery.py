"""One guarded call, from its first error. It does no I/O, so it serves sync and async tools alike.

It yields each call or sleep that it needs, and is sent the result or thrown the exception.
"""

import functools
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from typing import Any, NamedTuple

from recov_env.core.actions import Action
from recov_env.core.calls.arguments import (
    Arguments,
    Call,
    are_worded_alike,
    by_name,
    passed_on,
    with_argument,
)
from recov_env.core.calls.tool import Tool
from recov_env.core.classifier import Classifier, Diagnosis
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.terms import MOST_CALLS, SECOND, Means, nanoseconds
from recov_env.faults import WriteInDoubtError
from recov_env.live.guarding.doubts import Doubt, Doubts, padded
from recov_env.live.guarding.plan import Plan

log = logging.getLogger("recov_env.guard")
log.addHandler(logging.NullHandler())

_JITTER = random.SystemRandom()  # seeded or forked processes would all wake together
_JITTER_STEPS = 512  # in a tick; a power of 2, so that sleeps add up exactly
_SENDERS = "function", "fallback"
_DEEPEST_STREAM = 4  # as in files=[("name", ("a.txt", file))]
_LANDED_IN_OTHER_WORDS = (
    "that differs only in its wording has landed. If this one is meant as another, make it again"
)


class Sleep(NamedTuple):
    seconds: float


Request = Callable[[], Any] | Sleep
Steps = Generator[Request, Any, Any]


class Failure(NamedTuple):
    error: Exception
    fault: Diagnosis


class Setup(NamedTuple):
    """What all the calls of one guard share."""

    tool: Tool
    problem: Problem
    classifier: Classifier
    doubts: Doubts


class Recovery:
    def __init__(self, setup: Setup, doubt: Doubt) -> None:
        self._tool, self._problem, self._classifier, self._doubts = setup
        self._doubt, self._call = doubt, doubt.call
        self._checked: set[str] = set()  # senders whose write a check has not found
        self._tick = nanoseconds(self._problem.terms.tick)
        self._now = 0  # in whole ticks
        self._slept = self._spent = self._calls = 0  # nanoseconds asleep, and in calls

    def after_failure(self, failure: Failure) -> Steps:
        try:
            self._note("function", failure.fault.may_have_landed)
            return (yield from self._recover(failure))
        finally:
            self._doubts.leave(self._doubt)

    def after_cancellation(self) -> None:
        self._note("function", may_have_landed=True)
        self._doubts.leave(self._doubt)

    def resend(self, call: Call) -> Steps:
        """The caller makes a call again whose fate is unknown."""
        try:
            function, key, doubt = self._tool.function, self._tool.key, self._doubt
            arguments = by_name(function, *call) or {}
            is_reworded = self._is_reworded(arguments)
            if not self._may_send("function"):
                if not self._tool.check:
                    raise self._not_sent(
                        "may or may not have landed. Find out before you repeat it"
                    )
                if found := (yield from self._check(None)):
                    if is_reworded:
                        raise self._not_sent(_LANDED_IN_OTHER_WORDS)
                    return found
            if self._is_keyed and is_reworded and arguments.get(str(key)) != self._key:
                yield from self._send(
                    doubt.call
                )  # under that call's key, these words would be lost
                raise self._not_sent(_LANDED_IN_OTHER_WORDS)
            if self._is_keyed:
                call = with_argument(function, call, str(key), self._key)
            doubt.arguments = by_name(function, *call) or {}
            return (yield from self._send(call))
        finally:
            self._doubts.leave(self._doubt)

    def _send(self, call: Call) -> Steps:
        self._call = self._doubt.call = call
        outcome = yield from self._attempt("function")
        return (yield from self._recover(outcome)) if isinstance(outcome, Failure) else outcome

    def _is_reworded(self, arguments: Arguments) -> bool:
        """A call in other words counts as the same, but it must not be dropped in silence."""
        both = padded(self._doubt.arguments, arguments)
        return self._tool.same is None and not are_worded_alike(*both, self._tool.key)

    def _not_sent(self, reason: str) -> WriteInDoubtError:
        log.warning("%s: refusing a resend", self._tool.name)
        return WriteInDoubtError(f"{self._tool.name} was not sent: an earlier call {reason}")

    def _recover(self, failure: Failure) -> Steps:
        outcome = yield from self._pursue("function", failure, self._problem.means)
        if not isinstance(outcome, Failure):
            return outcome
        if self._doubt.senders:
            raise self._in_doubt() from outcome.error
        log.warning("%s: giving up after %.1f s", self._tool.name, self._elapsed / SECOND)
        raise outcome.error

    def _pursue(self, role: str, failure: Failure, means: Means) -> Steps:
        """The result of that role's function, or else its last failure."""
        plan, other = Plan(self._problem, means), None
        plan.call_failed(failure.fault, self._now, self._whole_ticks_left)
        while self._calls < MOST_CALLS:
            if not self._may_send(role) and (found := (yield from self._check(failure))):
                return found
            if other or not (self._may_send("fallback") or self._tool.check):
                plan.drop_fallback()
            waits, action = plan.next_action(self._now, -(-self._time_left // self._tick))
            if action is Action.GIVE_UP or self._time_left < 0 or self._is_spent_by_sending(role):
                break
            self._log(role, failure, waits, action)
            if waits:
                yield from self._wait(waits)
            elif action in (Action.REAUTH, Action.INSPECT):
                yield from self._repair(action.name.lower())
                plan.did(action)
            elif action is Action.FALLBACK and not self._may_send("fallback"):
                if found := (yield from self._check(failure)):
                    return found
            else:
                outcome = yield from self._attempt(role if action is Action.CALL else "fallback")
                if not isinstance(outcome, Failure):
                    return outcome
                if action is Action.FALLBACK:
                    other = outcome
                else:
                    failure = outcome
                    plan.call_failed(failure.fault, self._now, self._whole_ticks_left)
        if other and other.fault.event is not failure.fault.event:  # trouble of its own may pass
            outcome = yield from self._pursue("fallback", other, Means("read"))
            return failure if isinstance(outcome, Failure) else outcome
        return failure

    def _check(self, failure: Failure | None) -> Steps:
        """The write's result, or something false if it has not landed. Raises if none can tell."""
        found = (yield from self._attempt("check")) if self._tool.check else failure
        if self._tool.check and isinstance(found, Failure):
            means = Means("read", reauth=self._problem.means.reauth)
            found = yield from self._pursue("check", found, means)
        if isinstance(found, Failure) or not self._tool.check:
            raise self._in_doubt() from (failure and failure.error)
        log.info("%s: its check says that it %s", self._tool.name, "landed" if found else "did not")
        self._checked |= self._doubt.senders
        self._doubt.senders.clear()
        return found

    def _repair(self, role: str) -> Steps:
        """A remedy can meet a fault of its own, which says nothing of the one that it is for."""
        outcome = yield from self._attempt(role)
        if isinstance(outcome, Failure):
            yield from self._pursue(role, outcome, Means("read"))

    def _attempt(self, role: str) -> Steps:
        """The result, or a Failure. Any exception that is no fault passes through."""
        function, call = getattr(self._tool, role), self._call
        if role != "function":
            call = passed_on(self._tool.function, call, function)
        was_in_doubt, started = role in self._doubt.senders, time.monotonic_ns()
        if self._writes(role):
            self._doubt.senders.add(role)  # it stays so if the call is cancelled
        self._calls += 1
        try:
            result = yield functools.partial(function, *call.args, **call.kwargs)
        except Exception as error:
            fault = self._classifier.classify_exception(error)
            self._note(role, was_in_doubt or (fault is not None and fault.may_have_landed))
            if fault is None:
                raise
            return Failure(error, fault)
        finally:
            self._spend(time.monotonic_ns() - started)
        if role in _SENDERS:
            self._doubt.senders.clear()
        return result

    def _wait(self, ticks: int) -> Steps:
        """Only the first sleep has jitter: it shifts all the later ones too."""
        steps = 0 if self._slept else _JITTER.randrange(_JITTER_STEPS)
        jitter = self._tick * steps // _JITTER_STEPS
        length, started = min(ticks * self._tick + jitter, self._time_left), time.monotonic_ns()
        yield Sleep(length / SECOND)
        self._now, self._slept = self._now + ticks, self._slept + length
        self._spend(max(0, time.monotonic_ns() - started - length))
        self._doubt.senders |= self._checked  # a write in flight may have landed meanwhile

    def _spend(self, length: int) -> None:
        self._now, self._spent = self._now + length // self._tick, self._spent + length

    def _note(self, role: str, may_have_landed: bool) -> None:
        if not self._writes(role):
            return
        if may_have_landed:
            self._doubt.senders.add(role)
            self._doubts.hold(self._doubt)
        else:
            self._doubt.senders.discard(role)

    def _writes(self, role: str) -> bool:
        return role in _SENDERS and self._tool.effect in ("write", "keyed")

    def _may_send(self, role: str) -> bool:
        """A key protects a write only on its own tool."""
        harmless = {role} if role == "function" and self._is_keyed else set()
        return role not in _SENDERS or self._doubt.senders <= harmless

    def _is_spent_by_sending(self, role: str) -> bool:
        """Whether an argument holds a stream, such as a file. A second call would find it empty."""
        values = (*self._call.args, *self._call.kwargs.values())
        return role in _SENDERS and _holds_stream(values, _DEEPEST_STREAM)

    @property
    def _key(self) -> object:
        return self._doubt.arguments.get(self._tool.key) if self._tool.key else None

    @property
    def _is_keyed(self) -> bool:
        return self._key not in (None, "")

    @property
    def _elapsed(self) -> int:
        """Real time counts in whole ticks only, so that it never shortens a sleep by a hair."""
        return self._slept + self._spent // self._tick * self._tick

    @property
    def _time_left(self) -> int:
        return self._problem.terms.ticks * self._tick - self._elapsed

    @property
    def _whole_ticks_left(self) -> int:
        return self._time_left // self._tick

    def _in_doubt(self) -> WriteInDoubtError:
        log.warning("%s: giving up, and it may have landed", self._tool.name)
        return WriteInDoubtError(
            f"{self._tool.name} may or may not have landed, so it was not sent again. Find out "
            "before you repeat it"
        )

    def _log(self, role: str, failure: Failure, waits: int, action: Action) -> None:
        """Arguments and messages are left out, since they may hold secrets."""
        name = self._tool.name if role == "function" else f"the {role} of {self._tool.name}"
        what = f"WAIT {waits * self._problem.terms.tick:g} s" if waits else action.name
        kind, seconds = EVENT_NAMES[failure.fault.event], self._elapsed / SECOND
        error = type(failure.error).__name__
        log.info("%s: %s (%s), at %.1f s: %s", name, kind, error, seconds, what)


def _holds_stream(value: object, depth: int) -> bool:
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return depth > 0 and any(_holds_stream(item, depth - 1) for item in items)
    is_file = hasattr(value, "read") and hasattr(value, "seek")  # a temporary one is no Iterator
    return is_file or isinstance(value, Iterator | AsyncIterator)
