"""A guarded write: entered in the journal first, and sent again only when that is proved safe."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from recov_env.core.actions import Action
from recov_env.core.calls.arguments import Arguments, Call
from recov_env.core.calls.matching import as_text, fingerprint, key_of, literal_call
from recov_env.core.calls.tool import name_of
from recov_env.core.classifier.failures import Reading, Refusal
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.terms import Means
from recov_env.faults import WriteInDoubtError
from recov_env.guard import wording
from recov_env.guard.attempts import SENDERS, SOLVER, Attempts, Failure, Outcome, Setup, Success
from recov_env.guard.doubts import Claim, Described, Doubts, Held, Hold
from recov_env.guard.driving import Block, Steps
from recov_env.guard.findings import Finding, finding_of, hints_at_failure
from recov_env.guard.journal.entry import Entry
from recov_env.guard.journal.journal import JournalError
from recov_env.guard.journal.sqlite import MemoryJournal
from recov_env.guard.plan import check_ticks
from recov_env.guard.timing import pauses

Result = TypeVar("Result")


class Write(Attempts):
    def __init__(
        self, setup: Setup, call: Call, arguments: Arguments, doubts: Doubts, precheck: bool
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
            outcome = found or (yield from self._obtain("function", self._setup.problem.means))
        except JournalError as error:
            if self._claim.is_in_doubt:
                self._raise_in_doubt(error)
            raise JournalError(f"{self._tool.name} was not sent, as {error}") from None
        if isinstance(outcome, Failure):
            yield from self._give_up(outcome)
        return self._end(outcome)

    def _journal(self, work: Callable[..., Result], *arguments: object) -> Steps[Result]:
        result: Result = yield Block(functools.partial(work, *arguments), self._lane)
        return result

    # A call that matches another.

    def _enter(self) -> Steps[Held | None]:
        """Waits for any matching call that is under way, each for up to the deadline."""
        waits: dict[str, Any] = {}
        while (held := (yield from self._journal(self._make_claim))) and held.why is Hold.BUSY:
            deadline = self._setup.problem.terms.deadline
            if (pause := next(waits.setdefault(held.by.id, pauses(deadline)), None)) is None:
                break
            yield pause
        return held

    def _make_claim(self) -> Held | None:
        return self._claim.make(self._described(), not self._needs_precheck, self._was_absent)

    def _held_back(self, held: Held) -> Steps[Any]:
        """Only the very call that has landed can be given a result."""
        entry = held.by
        if held.why is Hold.LANDED and self._claim.is_exactly(entry) and self._tool.check:
            outcome = yield from self._ask_check()
            if self._shows(outcome) is Finding.LANDED and (yield from self._is_only_write(entry)):
                self._tell("recovered", doubt_id=entry.id)
                return outcome.result
        self._refuse(held)

    def _refuse(self, held: Held) -> NoReturn:
        self._tell("held_back", doubt_id=held.by.id)
        raise WriteInDoubtError(wording.held_back(self._tool, held), id=held.by.id)

    def _resume(self) -> Steps[Success | None]:
        """For a doubt that an earlier call left behind. None once it is safe to send."""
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
        if found:
            self._tell("recovered", doubt_id=entry.id)
        return found

    # When it may be sent again.

    def _key_protects(self, role: str) -> bool:
        """A key protects a write only on its own tool."""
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
            return Success(self._found) if (yield from self._check()) is Finding.LANDED else None
        schedule = functools.partial(
            check_ticks, self._setup.problem, failure.fault.event, self._doubts.settles_within
        )
        return (yield from self._look_for_it((yield Block(schedule, SOLVER))))

    def _look_for_it(self, ticks: list[int]) -> Steps[Success | None]:
        """Checks at these ticks after the send, and once it must have settled, if time allows."""
        timer, terms, claim = self._timer, self._setup.problem.terms, self._claim
        planned = [self._sent_at_tick + tick for tick in ticks]
        early = [tick for tick in planned if tick <= terms.ticks] or [0] * (
            not self._settles_in_time
        )
        while early or self._settles_in_time or self._has_settled:
            remaining = self._settles_at - timer.slept
            tick = early.pop(0) if early else None
            if tick is not None and (tick - timer.tick) * terms.tick < remaining:
                if tick > timer.tick:
                    yield from self._wait("function", tick)
            elif remaining > 0 and self._settles_in_time:
                yield from self._wait(
                    "function", timer.tick + int(remaining / terms.tick), remaining
                )
            has_settled = self._has_settled
            finding = yield from self._check()
            if finding is Finding.LANDED:
                return Success(self._found)
            if finding is Finding.UNCLEAR:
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

    def _send(self, role: str) -> Steps[Outcome | None]:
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
        claim.is_sending = True
        outcome = yield from self._attempt(role)
        if isinstance(outcome, Success) and hints_at_failure(outcome.result, self._arguments):
            outcome = self._noted(role, Failure(Reading(None), None, outcome.result))
        if isinstance(outcome, Success):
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
        """Just before a resend that no key protects: it may have landed during a wait."""
        if not self._can_check:
            return None
        if self._claim.is_in_doubt:
            return (yield from self._look_for_it([]))
        if self._refusal is None:
            return None
        finding = yield from self._check()
        self._refusal = None if finding is Finding.NOT_SEEN else self._refusal
        self._is_check_spent = finding is Finding.UNCLEAR
        return Success(self._found) if finding is Finding.LANDED else None

    def _was_shed(self) -> Steps[None]:
        yield from self._journal(self._claim.after_failure, False)

    # Its check.

    def _precheck(self) -> Steps[None]:
        outcome, entry = (yield from self._ask_check()), self._claim.entry
        if isinstance(outcome, Failure) and outcome.error:
            self._tell("gave_up", "check")
            outcome.error.add_note(wording.not_sent_unchecked(self._tool))
            raise outcome.error
        self._needs_precheck, entry.was_absent = False, self._shows(outcome) is Finding.NOT_SEEN
        self._claim.has_met_fault |= bool(self._latest)

    def _check(self) -> Steps[Finding]:
        outcome = yield from self._ask_check()
        finding = self._shows(outcome)
        if finding is Finding.LANDED and not (yield from self._is_only_write(self._claim.entry)):
            finding = Finding.UNCLEAR
        if finding is Finding.LANDED:
            self._found = outcome.result
            self._claim.landed(was_found=True)
            self._setup.health["function"].worked()  # only its reply was lost
        self._tell("check", finding=finding.value)
        return finding

    def _is_only_write(self, entry: Entry) -> Steps[bool]:
        """Whether what its check has just found can be no other write."""
        if not entry.was_absent:
            return False
        return not (yield from self._journal(self._claim.is_contested, entry))

    def _ask_check(self) -> Steps[Outcome]:
        return (yield from self._obtain("check", Means("read", reauth=bool(self._tool.reauth))))

    def _shows(self, outcome: Outcome) -> Finding:
        if isinstance(outcome, Failure):
            return Finding.UNCLEAR
        return finding_of(outcome.result, self._setup.reader, self._arguments)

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

    def _end(self, outcome: Outcome) -> Any:
        if isinstance(outcome, Failure) and self._claim.is_in_doubt:
            self._tell("in_doubt", doubt_id=self._claim.entry.id)
            return outcome.passed_on()
        return super()._end(outcome)

    def _raise_in_doubt(self, cause: Exception) -> NoReturn:
        entry = self._claim.entry
        self._tell("in_doubt", doubt_id=entry.id)
        words = wording.in_doubt(self._tool, entry, self._claim.seconds_to_settle)
        raise WriteInDoubtError(words, id=entry.id) from cause
