"""A guarded write: entered in the journal first, and sent again only when that is proved safe.

If a check's answer or the write's own result could be read as an error, the write stays in doubt.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from enum import StrEnum, auto
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel

from recov_env.core.actions import Action
from recov_env.core.classifier.echoes import Echoes
from recov_env.core.classifier.failures import FailureReader, Reading, Refusal
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.costs import ToolSpec
from recov_env.core.tools.arguments import Arguments, CallArguments, fields_of
from recov_env.core.tools.matching import as_text, fingerprint, key_of, literal_call
from recov_env.core.tools.tool import name_of
from recov_env.faults import WriteInDoubtError
from recov_env.guard import wording
from recov_env.guard.attempts import (
    SENDERS,
    SOLVER,
    AttemptResult,
    Attempts,
    Failure,
    GuardSetup,
    Success,
)
from recov_env.guard.doubts import Claim, Described, Doubts, Held, Hold
from recov_env.guard.driving import Block, Steps, pauses
from recov_env.guard.events import log
from recov_env.guard.journal.journal import JournalEntry, JournalError
from recov_env.guard.journal.sqlite import MemoryJournal
from recov_env.guard.policy import check_ticks

_NOTHING = re.compile(
    r"[\W_]*(none|null|nil|false|0|nothing|missing|unknown)?[\W_]*$|(no|0) "
    r"|.{0,80}(not[ _]?found|no such|does not exist|doesn't exist)",
    re.IGNORECASE,
)
# Among its first few words, and not denied there, as in "no errors" or "0 failed".
_FAILING = re.compile(
    r"\W*(?:(?!no\b|0\b|without\b)[\w']+[ _-]){0,4}"
    r"(?:errors?|exception|fail(?:ed|ure)|could ?n[o']t|can ?n?[o']t|unable|timed out|timeout"
    r"|went wrong|unavailable|sorry)(?![\w-])",
    re.IGNORECASE,
)
_ERRORS = "error", "err", "error_message", "exception"
_CONTENTS = {"data", "result", "results", "found", "exists", "count", "total", "status"}
_WORDS = {"message", "detail", "msg", "status", "code", "title"}  # the entries of an error's body
_LONGEST_MESSAGE = 200  # characters

_Result = TypeVar("_Result")


@dataclasses.dataclass
class Accepted:
    """A result that says only that work on a write has begun. It is in doubt until `confirm`."""

    confirm: Callable[[], None] = lambda: None  # the guard sets this


class CheckResult(StrEnum):
    LANDED = auto()  # or at least there is something, whoever's write that is
    NOT_SEEN = auto()
    UNCLEAR = auto()


def _finding_of(answer: object, reader: FailureReader, arguments: Arguments) -> CheckResult:
    try:
        if not answer:
            return CheckResult.NOT_SEEN
    except (TypeError, ValueError):  # a table of data has no truth value
        return CheckResult.UNCLEAR
    is_error = reader.of_result(answer, arguments) or _names_a_fault(answer, reader, arguments)
    is_unclear = is_error or _hints_at_failure(answer, arguments) or _is_hollow(answer)
    return CheckResult.UNCLEAR if is_unclear else CheckResult.LANDED


def _hints_at_failure(result: object, arguments: Arguments) -> bool:
    """Whether a result reads as a failure, in no form that the classifier can be sure of."""
    if isinstance(result, str):
        opening = result[:_LONGEST_MESSAGE]
        return bool(_FAILING.match(opening) and _FAILING.match(Echoes(arguments).removed(opening)))
    if isinstance(result, tuple) and len(result) == 2:  # as in (None, error)
        is_empty = result[0] is None or result[0] is False
        return (is_empty and bool(result[1])) or isinstance(result[1], Exception)
    if isinstance(result, BaseModel) or dataclasses.is_dataclass(type(result)):
        result = fields_of(result)
    if not isinstance(result, Mapping):
        return result is False
    if any(result.get(flag) is False for flag in ("ok", "success")):
        return True
    if any(str(name).lower().endswith("id") and each for name, each in result.items()):
        return False  # a record of something that has failed, which the write did make
    codes = (result.get(name) for name in ("status", "status_code", "statusCode", "code"))
    return (
        any(isinstance(code, int) and 400 <= code < 600 for code in codes)
        or any(isinstance(each := result.get(name), str) and bool(each) for name in _ERRORS)
        or any(_hints_at_failure(str(result.get(name, "")), arguments) for name in _WORDS)
    )


def _names_a_fault(answer: object, reader: FailureReader, arguments: Arguments) -> bool:
    """Whether an answer names a fault with no mark of an error, like "503 Service Unavailable"."""
    if isinstance(answer, Mapping) and answer.keys() <= _WORDS:
        answer = " ".join(map(str, answer.values()))
    if not isinstance(answer, str) or len(answer) > _LONGEST_MESSAGE:
        return False
    return reader.of_error(Exception(answer), arguments).fault is not None


def _is_hollow(answer: object) -> bool:
    """Whether an answer that is not false still says "nothing", as `{"data": []}` does."""
    if isinstance(answer, str):
        return _NOTHING.match(answer) is not None
    if not isinstance(answer, Mapping):
        return answer is None or (isinstance(answer, int | list | tuple) and not answer)
    if any(str(name).lower().endswith("id") and each for name, each in answer.items()):
        return False
    contents = [
        each for name, each in answer.items() if name in _CONTENTS or isinstance(each, list | dict)
    ]
    return any(map(_is_hollow, contents)) if contents else all(map(_is_hollow, answer.values()))


class GuardedWrite(Attempts):
    def __init__(
        self,
        setup: GuardSetup,
        call: CallArguments,
        arguments: Arguments,
        doubts: Doubts,
        precheck: bool,
    ) -> None:
        super().__init__(setup, call, arguments)
        self._claim, self._doubts, self._precheck_is_on = Claim(doubts, self.id), doubts, precheck
        self._lane = None if isinstance(doubts.journal, MemoryJournal) else doubts.journal.name
        is_keyed = key_of(self._tool, setup.parameters["function"], self._arguments) is not None
        has_check = bool(self._tool.check)
        self._needs_precheck = has_check and precheck and not is_keyed
        self._was_absent = True if has_check and not (precheck or is_keyed) else None
        self._refusal: Refusal | None = None  # the least sure, since a check last found nothing
        self._is_check_spent = False  # it has said all that it can
        self._sent_at_tick, self._settles_at = 0, 0.0  # of the last send that may have landed
        self._found: Any = None

    @property
    def last_step(self) -> Block:
        return Block(self._claim.release, self._lane)

    def _described(self) -> Described:
        tool, parameters = self._tool, self._setup.parameters
        call = fingerprint(tool, parameters["function"], self._arguments)
        literal = literal_call(parameters["function"], self._arguments)
        described = Described(call, literal, has_same=tool.same is not None)
        if not tool.check:
            return described
        asked = parameters["check"].given(*self._call_for("check")) or {}
        by_value = fingerprint(tool, parameters["check"], asked).identifying
        probe = as_text(frozenset(by_value.items())) if self._precheck_is_on else None
        check = name_of(tool.check) + literal_call(parameters["check"], asked)
        return described._replace(check=check, probe=probe)

    def run(self) -> Steps[Any]:
        try:
            if held := (yield from self._enter()):
                return (yield from self._held_back(held))
            found = (yield from self._resume()) if self._claim.is_taken_over else None
            outcome = found or (yield from self._obtain("function", self._setup.problem.spec))
        except JournalError as error:
            if self._claim.is_in_doubt:
                self._raise_in_doubt(error)
            raise JournalError(f"{self._tool.name} was not sent, as {error}") from None
        if isinstance(outcome, Failure):
            yield from self._give_up(outcome)
        return self._end(outcome)

    def _journal(self, work: Callable[..., _Result], *arguments: object) -> Steps[_Result]:
        result: _Result = yield Block(functools.partial(work, *arguments), self._lane)
        return result

    # A call that matches another.

    def _enter(self) -> Steps[Held | None]:
        """Waits for any matching call that is under way, each for up to the deadline."""
        waits: dict[str, Any] = {}
        while (held := (yield from self._journal(self._make_claim))) and held.why is Hold.BUSY:
            deadline = self._setup.problem.costs.deadline
            if (pause := next(waits.setdefault(held.by.id, pauses(deadline)), None)) is None:
                break
            yield pause
        return held

    def _make_claim(self) -> Held | None:
        return self._claim.make(self._described(), not self._needs_precheck, self._was_absent)

    def _held_back(self, held: Held) -> Steps[Any]:
        """Refuses a call that is held back, unless it is the very call that a check finds."""
        entry = held.by
        if held.why is Hold.LANDED and self._claim.is_exactly(entry) and self._tool.check:
            outcome = yield from self._ask_check()
            if self._shows(outcome) is CheckResult.LANDED and (
                yield from self._is_only_write(entry)
            ):
                self._tell("recovered", doubt_id=entry.id)
                return outcome.result
        self._refuse(held)

    def _refuse(self, held: Held) -> NoReturn:
        self._tell("held_back", doubt_id=held.by.id)
        raise WriteInDoubtError(wording.held_back(self._tool, held), id=held.by.id)

    def _resume(self) -> Steps[Success | None]:
        """Settles a doubt that an earlier call left behind. None once it is safe to send."""
        claim, entry = self._claim, self._claim.entry
        self._needs_precheck, self._timer.is_running = False, True
        self._settles_at = claim.seconds_to_settle
        if claim.is_protected_by_key and claim.is_exactly(entry):
            return None
        found = yield from self._look_for_it([0])
        if found and not claim.is_exactly(entry):
            self._refuse(Held(Hold.LANDED, entry))
        if not found and claim.is_in_doubt:
            self._refuse(Held(Hold.SAME, entry))
        return found

    # When it may be sent again.

    def _key_protects(self, role: str) -> bool:
        # A key protects a write only on its own tool.
        return role == "function" and self._claim.is_protected_by_key

    @property
    def _is_keyed_retry(self) -> bool:
        return self._claim.is_in_doubt and self._claim.is_protected_by_key

    @property
    def _can_check(self) -> bool:
        found_another = self._claim.entry.was_absent is False
        return bool(self._tool.check) and not (found_another or self._is_check_spent)

    @property
    def _settles_in_time(self) -> bool:
        return self._settles_at - self._timer.slept <= self._timer.left

    def _can_send(self, role: str) -> bool:
        if not super()._can_send(role):
            return False
        if role not in SENDERS or self._key_protects(role):
            return True
        if self._claim.is_in_doubt:
            return self._can_check and self._settles_in_time
        return self._refusal is not Refusal.SHOWN or self._can_check

    def _settle(self, role: str, failure: Failure) -> Steps[Success | None]:
        if role not in SENDERS or not self._claim.is_in_doubt or self._key_protects(role):
            return None
        if not self._can_check or (failure.error and not failure.fault):
            return None
        if not failure.fault:  # the tool has returned an error that says nothing more
            return (
                Success(self._found) if (yield from self._check()) is CheckResult.LANDED else None
            )
        schedule = functools.partial(
            check_ticks, self._setup.problem, failure.fault.event, self._doubts.settles_within
        )
        return (yield from self._look_for_it((yield Block(schedule, SOLVER))))

    def _look_for_it(self, ticks: list[int]) -> Steps[Success | None]:
        """Checks at these ticks after the send, and once it must have settled, if time allows."""
        timer, costs, claim = self._timer, self._setup.problem.costs, self._claim
        planned = [self._sent_at_tick + tick for tick in ticks]
        early = [tick for tick in planned if tick <= costs.ticks] or [0] * (
            not self._settles_in_time
        )
        while early or self._settles_in_time or self._has_settled:
            remaining = self._settles_at - timer.slept
            tick = early.pop(0) if early else None
            if tick is not None and (tick - timer.tick) * costs.tick < remaining:
                if tick > timer.tick:
                    yield from self._wait("function", tick)
            elif remaining > 0 and self._settles_in_time:
                yield from self._wait(
                    "function", timer.tick + int(remaining / costs.tick), remaining
                )
            has_settled = self._has_settled
            finding = yield from self._check()
            if finding is CheckResult.LANDED:
                return Success(self._found)
            if finding is CheckResult.UNCLEAR:
                break
            if has_settled:
                claim.did_not_land()
                self._refusal = None
                return None
        self._is_check_spent = True
        return None

    @property
    def _has_settled(self) -> bool:
        return self._timer.slept >= self._settles_at

    def _send(self, role: str) -> Steps[AttemptResult | None]:
        if role not in SENDERS:
            return (yield from self._attempt(role))
        claim = self._claim
        if self._needs_precheck:
            yield from self._precheck()
        if not self._key_protects(role):
            if found := (yield from self._clear_the_way()):
                return found
            if claim.is_in_doubt or self._refusal is Refusal.SHOWN:
                return None
        if not claim.is_marked:
            yield from self._journal(claim.before_send, role == "fallback")
        log.debug("%s: sending, as %s in the journal", self._tool.name, claim.entry.id)
        claim.is_sending = True
        outcome = yield from self._attempt(role)
        if isinstance(outcome, Success) and _hints_at_failure(outcome.result, self._arguments):
            outcome = self._noted(role, Failure(Reading(None), None, outcome.result))
        if isinstance(outcome, Success) and isinstance(outcome.result, Accepted):
            outcome.result.confirm = functools.partial(claim.landed_later, claim.entry)
        elif isinstance(outcome, Success):
            claim.landed(was_found=False)
        elif refusal := outcome.reading.refusal:
            claim.is_sending, self._refusal = False, min(refusal, self._refusal or refusal)
            yield from self._journal(claim.after_failure, False)
        else:
            self._sent_at_tick, self._is_check_spent = self._timer.tick, False
            self._settles_at = self._timer.slept + self._doubts.settles_within
            yield from self._journal(claim.after_failure, True)
        return outcome

    def _clear_the_way(self) -> Steps[Success | None]:
        """Checks just before a resend that no key protects, as it may have landed in a wait."""
        if not self._can_check:
            return None
        if self._claim.is_in_doubt:
            return (yield from self._look_for_it([]))
        if self._refusal is None:
            return None
        finding = yield from self._check()
        self._refusal = None if finding is CheckResult.NOT_SEEN else self._refusal
        self._is_check_spent = finding is CheckResult.UNCLEAR
        return Success(self._found) if finding is CheckResult.LANDED else None

    def _was_shed(self) -> Steps[None]:
        yield from self._journal(self._claim.after_failure, False)

    # Its check.

    def _precheck(self) -> Steps[None]:
        outcome, entry = (yield from self._ask_check()), self._claim.entry
        if isinstance(outcome, Failure) and outcome.error:
            self._tell("gave_up", "check")
            outcome.error.add_note(wording.not_sent_unchecked(self._tool))
            raise outcome.error
        self._needs_precheck, entry.was_absent = False, self._shows(outcome) is CheckResult.NOT_SEEN
        self._claim.has_met_fault |= bool(self._latest)

    def _check(self) -> Steps[CheckResult]:
        outcome = yield from self._ask_check()
        finding = self._shows(outcome)
        if finding is CheckResult.LANDED and not (
            yield from self._is_only_write(self._claim.entry)
        ):
            finding = CheckResult.UNCLEAR
        if finding is CheckResult.LANDED:
            self._found = outcome.result
            self._claim.landed(was_found=True)
            self._setup.health["function"].worked()  # only its reply was lost
        self._tell("check", finding=finding.value)
        return finding

    def _is_only_write(self, entry: JournalEntry) -> Steps[bool]:
        """Whether what its check has just found can be no other write."""
        if not entry.was_absent:
            return False
        return not (yield from self._journal(self._claim.is_contested, entry))

    def _ask_check(self) -> Steps[AttemptResult]:
        return (yield from self._obtain("check", ToolSpec("read", reauth=bool(self._tool.reauth))))

    def _shows(self, outcome: AttemptResult) -> CheckResult:
        if isinstance(outcome, Failure):
            return CheckResult.UNCLEAR
        return _finding_of(outcome.result, self._setup.reader, self._arguments)

    # Giving up.

    def _give_up(self, failure: Failure) -> Steps[None]:
        """Raises, unless the caller is to get the tool's own error."""
        is_stopped = self._refusal is Refusal.SHOWN and not self._can_send("function")
        if failure.fault and failure.fault.event is Event.AUTH and self._tool.reauth and is_stopped:
            yield from self._repair("function", Action.REAUTH, failure)  # for the next call's sake
        if not failure.error or failure.is_control_flow:
            return
        if self._claim.is_in_doubt and failure.reading.fault:
            self._raise_in_doubt(failure.error)
        if self._claim.is_in_doubt:
            failure.error.add_note(wording.left_in_doubt(self._tool, self._claim.entry.id))
        elif is_stopped and failure.is_sign_of_outage:
            failure.error.add_note(wording.not_retried(self._tool))

    def _end(self, outcome: AttemptResult) -> Any:
        if isinstance(outcome, Failure) and self._claim.is_in_doubt:
            self._tell("in_doubt", doubt_id=self._claim.entry.id)
            return outcome.passed_on()
        if isinstance(outcome, Success) and self._claim.is_taken_over:
            self._tell("recovered", doubt_id=self._claim.entry.id)
            return outcome.result
        return super()._end(outcome)

    def _raise_in_doubt(self, cause: Exception) -> NoReturn:
        entry = self._claim.entry
        self._tell("in_doubt", doubt_id=entry.id)
        words = wording.in_doubt(self._tool, entry, self._claim.seconds_to_settle)
        raise WriteInDoubtError(words, id=entry.id) from cause
