"""The guard's promises, under every order of events that a seeded scheduler can think of.

Two workers share a journal, and call a server that commits late. The scheduler runs the guard one
step at a time, so a worker can die between any two. Each safety rule is then taken out in turn, to
show that this test would notice.
"""

import itertools
import random
import sqlite3
from contextlib import closing

import pytest
from guard_support import http

from recov_env import faults, live
from recov_env.core.classifier import Classifier
from recov_env.core.classifier.failures import FailureReader, Refusal
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.costs import Costs
from recov_env.core.noise import Noise
from recov_env.core.tools.arguments import CallArguments
from recov_env.core.tools.tool import spec_of
from recov_env.guard import doubts, forks
from recov_env.guard.doubts import Claim, Hold
from recov_env.guard.driving import Block, GuardClock, Sleep
from recov_env.guard.guard import Guard
from recov_env.guard.journal.journal import Journal
from recov_env.guard.write import GuardedWrite

SETTLES_WITHIN = 8
MEMOS = "the refund that we promised", "as we said that we would"
FATES = "ok", "refused", "gone", "lost", "late", "late 503", "late bug", "late words"
NOISE = Noise.at_level(0.3)


class SharedJournal(Journal):
    """One process's view of a database that they all share."""

    _errors = (sqlite3.Error,)

    def __init__(self, world):
        super().__init__("shared")
        self.world = world

    def _connect(self):
        return self.world.database

    def _disconnect(self):
        pass

    def _begin(self, scope):
        self._execute("BEGIN")

    def _sign_on(self):
        self.process = str(next(self.world.numbers))
        self.world.running.add(self.process)

    def _is_running(self, process):
        return process in self.world.running


class World(GuardClock):
    """The server, the clock, and the callers. A job is a refund of an amount on an order."""

    def __init__(self, seed):
        super().__init__()
        self.rng, self.now, self.numbers = random.Random(seed), 0.0, itertools.count()
        self.database, self.running = sqlite3.connect(":memory:", isolation_level=None), set()
        self.commits, self.keys = [], set()  # each commit is a time and a job
        self.calls, self.started, self.done = [], set(), set()
        self.is_calm = False
        self.is_keyed, self.jobs = self.rng.random() < 0.3, [("ann", 1), ("ann", 2), ("bo", 1)]
        self.tool = live.Tool(
            self.refund,
            "keyed" if self.is_keyed else "write",
            check=self.rng.choice([None, self.find, self.find, self.find]),
            fallback=self.rng.choice([None, self.refund_by_bank]),
            settles_within=SETTLES_WITHIN,
            atomic=self.rng.random() < 0.8,
        )
        self.workers = [self.worker(), self.worker()]

    def monotonic(self):
        return self.now

    def wall(self):
        return 1e9 + self.now

    def worker(self):
        problem = Problem.of(spec_of(self.tool), Costs(deadline=20), NOISE, "")
        guard = Guard(self.tool, problem, FailureReader(Classifier(), self.tool.atomic), clock=self)
        guard._doubts = guard._doubts._replace(journal=SharedJournal(self))
        return guard

    # The server.

    def refund(self, order, amount, memo, idempotency_key=None):
        fate, job = "ok" if self.is_calm else self.rng.choice(FATES), (order, amount)
        if fate in ("refused", "gone"):
            raise http(429, retry_after=2) if fate == "refused" else http(410)
        if idempotency_key in self.keys and fate == "ok" and job not in self.committed():
            raise http(409)
        if fate != "lost" and idempotency_key not in self.keys:
            self.keys |= {idempotency_key} - {None}
            delay = 0 if fate == "ok" else self.rng.choice([0, 1, SETTLES_WITHIN])
            self.commits.append((self.now + delay, job))
        if fate in ("ok", "late words"):
            return job if fate == "ok" else "Error: timed out"
        raise {"late 503": http(503), "late bug": KeyError()}.get(fate, TimeoutError())

    def refund_by_bank(self, order, amount, memo):
        return self.refund(order, amount, memo)

    def find(self, order):
        """It minds the case, and gives the order's latest refund, whichever that is."""
        if not self.is_calm and self.rng.random() < 0.1:
            raise http(503)
        return next((job for job in reversed(self.committed()) if job[0] == order), None)

    def committed(self):
        return [job for at, job in sorted(self.commits) if at <= self.now]

    # The scheduler.

    def play(self):
        for _ in range(150):
            ready = [call for call in self.calls if call.wakes_at <= self.now]
            draw = self.rng.random()
            if draw < 0.15:
                self.call_again()
            elif draw < 0.17:
                self.kill(self.rng.randrange(2))
            elif ready and draw < 0.95:
                self.rng.choice(ready).step()
            else:
                self.now += self.rng.choice([0.1, 1, 3, 10])
        self.check_promises()

    def call_again(self):
        """Nobody can know a resend once the first has succeeded, or while it is going well."""
        job, rng = self.rng.choice(self.jobs), self.rng
        if job in self.done or not all(each.has_failed for each in self.calls if each.job == job):
            return
        order, memo, key = job[0], MEMOS[0], str(job)
        if job in self.started:
            order = rng.choice([order, order, order, order.upper()])
            memo, key = rng.choice([memo, memo, MEMOS[1]]), rng.choice([key, key, key, "another"])
        self.calls.append(call := self.call(job, order, memo, f"{key} {job}"))
        call.step()
        if job not in self.started:
            assert call.write._claim._entry, "no lock-out: another job's doubt held this one back"
        self.started.add(job)

    def call(self, job, order, memo, key):
        arguments = order, job[1], memo, key if self.is_keyed else None
        return Running(self, self.rng.randrange(2), job, CallArguments(arguments, {}))

    def kill(self, worker):
        self.running.discard(self.workers[worker]._doubts.journal.process)
        self.calls = [call for call in self.calls if call.worker != worker]
        self.workers[worker] = self.worker()

    def writes_of(self, job):
        return [each for _, each in self.commits if (each[0].lower(), each[1]) == job]

    def check_promises(self):
        self.kill(0)
        self.kill(1)
        assert all(len(self.writes_of(job)) <= 1 for job in self.jobs), "at most once"
        self.now, self.is_calm = self.now + 100, True
        journal = self.workers[0]._doubts.journal
        with journal.transaction(""):
            left = [entry.id for entry in journal.all() if entry.expires_at is None]
        doubts.settle(journal, (), left)
        for job in (each for each in self.jobs if not self.writes_of(each)):
            self.calls.append(call := self.call(job, job[0], MEMOS[0], f"{job} {job}"))
            while self.calls:
                call.step()
            assert len(self.writes_of(job)) == 1, "no lock-out: it stays held once it is settled"


class Running:
    """One call, which goes a step at a time."""

    def __init__(self, world, worker, job, call):
        self.world, self.worker, self.job, self.wakes_at = world, worker, job, 0
        self.steps, _, self.last = world.workers[worker]._whole(call)
        self.write = self.steps.gi_frame.f_locals["self"]
        self.next, self.result, self.has_failed = lambda: self.steps.send(None), None, False

    def step(self):
        if self.next is None:
            return self.end()
        try:
            step = self.next()
        except StopIteration as end:
            self.next, self.result = None, end.value
            return None
        except (faults.ToolError, KeyError, TimeoutError, type(http(500))):
            self.next = None
            return None
        outcome, send = None, self.steps.send
        if isinstance(step, Sleep):
            self.wakes_at = self.world.now + step.seconds
        elif isinstance(step, Block):
            outcome = step.work()
            claim = self.write._claim
            self.has_failed = claim._entry.has_met_fault if claim._entry else bool(claim._awaited)
        else:
            try:
                outcome = step.function()
            except Exception as error:
                outcome, send = error, self.steps.throw
        self.next = lambda: send(outcome)
        return None

    def end(self):
        self.last.work()
        self.world.calls.remove(self)
        if isinstance(self.result, tuple):
            self.world.done.add(self.job)
            is_own = self.result in self.world.writes_of(self.job)
            assert is_own, "no silent loss: the result is not of this call's write"


def play(seeds, monkeypatch):
    for seed in seeds:
        monkeypatch.setattr(forks.RANDOM, "random", random.Random(seed).random)
        world = World(seed)
        with closing(world.database):
            world.play()


def test_the_promises_hold(monkeypatch):
    play(range(100), monkeypatch)


@pytest.mark.slow
def test_the_promises_hold_in_many_more_worlds(monkeypatch):
    play([*range(100, 2000), 3903, 6504], monkeypatch)  # the last two are rare orders of events


def without_hold(why):
    return lambda real: (
        lambda claim, entry: (
            held if (held := real(claim, entry)) is None or held.why is not why else None
        )
    )


def skip_precheck(real):
    def precheck(write):
        write._needs_precheck, write._claim.entry.was_absent = False, True
        yield from ()

    return precheck


def forgetting_the_dead(real):
    return lambda journal, entry, now: (
        None if entry.owner and not journal.is_alive(entry.owner) else entry
    )


def refusal_clears_all(real):
    def after_failure(claim, may_have_landed):
        claim.entry.ended_at = None
        real(claim, may_have_landed)

    return after_failure


def trusting(method):
    """It takes an error that is no fault, or one that is returned, for a refusal."""

    def read(*arguments):
        reading = method(*arguments)
        is_unknown = reading and (reading.fault is None or isinstance(arguments[1], str))
        return reading._replace(refusal=Refusal.DECLARED) if is_unknown else reading

    return read


RULES = {
    "the same call is held back": (Claim, "_hold_by", without_hold(Hold.SAME)),
    "so is a near one, or one under another key": (Claim, "_hold_by", without_hold(Hold.NEAR)),
    "a match waits for a call in flight": (Claim, "_hold_by", without_hold(Hold.BUSY)),
    "a write that was found is remembered": (Claim, "_hold_by", without_hold(Hold.LANDED)),
    "a key that has landed is not tried on the fallback": (
        Claim,
        "_hold_by",
        without_hold(Hold.LANDED_UNDER_KEY),
    ),
    "resends that wait learn of each other": (Claim, "_hold_by", without_hold(Hold.VACANT)),
    "a check counts only once the write must have settled": (
        GuardedWrite,
        "_has_settled",
        lambda real: True,
    ),
    "a check is asked beforehand": (GuardedWrite, "_precheck", skip_precheck),
    "a rival spoils a check": (Claim, "is_contested", lambda real: lambda claim, entry: False),
    "a check must ask in the same words": (
        Claim,
        "_can_settle",
        lambda real: lambda claim, entry: True,
    ),
    "a key protects only its own tool": (
        GuardedWrite,
        "_key_protects",
        lambda real: lambda write, role: write._claim.is_protected_by_key,
    ),
    "a refusal clears only its own attempt": (Claim, "after_failure", refusal_clears_all),
    "a death leaves a doubt": (doubts, "noticing_death", forgetting_the_dead),
    "a dead sender's clock starts when that is seen": (
        doubts,
        "noticing_death",
        lambda real: lambda journal, entry, now: real(journal, entry, entry.began_at),
    ),
    "an unknown error leaves a doubt": (FailureReader, "of_error", trusting),
    "so does a returned one": (FailureReader, "of_result", trusting),
    "only calls that may be the write are held back": (
        doubts.Fingerprint,
        "likeness",
        lambda real: lambda one, other: max(real(one, other), doubts.Likeness.NEAR),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_they_fail_without_any_one_rule(rule, monkeypatch):
    owner, name, spoil = RULES[rule]
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    if "held back" in rule and "only" in rule:  # the index would hide the others
        monkeypatch.setattr(Journal, "candidates", lambda journal, *_: list(journal.all()))
    with pytest.raises(AssertionError, match=r"at most once|no silent loss|no lock-out"):
        play(range(3000), monkeypatch)
