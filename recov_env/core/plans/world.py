"""The pending step: what the agent can know of it, its fixed facts, and its hidden draws."""

from enum import IntEnum
from typing import NamedTuple, Protocol

from recov_env.core.actions import Slot
from recov_env.core.fault_kinds import Event
from recov_env.core.noise import Noise, NoiseEntries, Rates
from recov_env.core.plans.task import Effect, Task


class ToolState(NamedTuple):
    """What is known of one tool."""

    error: Event = Event.OK  # the fault that is not known to be over
    waited: int = 0  # outage: WAITs since it began, up to the longest that can help
    at_least: int = 0  # outage: the fewest WAITs that it can last, given the calls that failed
    retry_after: int = 0  # rate limit: WAITs to go
    causes: tuple[Event, ...] = ()  # opaque error: the faults not yet ruled out

    @property
    def may_deliver(self) -> bool:
        if self.error is Event.OUTAGE:
            return self.at_least <= self.waited
        return self.error is Event.OK or Event.GLITCH in self.causes


HEALTHY = ToolState()


class State(NamedTuple):
    """What is known of the pending step. A held read's step counts as pending."""

    tools: tuple[ToolState, ToolState] = (HEALTHY, HEALTHY)
    faulted: bool = False
    in_doubt: Slot | None = None  # the tool whose write timed out
    held: Slot | None = None  # the tool whose result is held
    flagged: bool = False
    done: bool = False  # every step of the task is done

    def with_tool(self, slot: Slot, condition: ToolState) -> "State":
        primary, fallback = self.tools
        tools = (condition, fallback) if slot is Slot.PRIMARY else (primary, condition)
        return State(tools, faulted=True, in_doubt=self.in_doubt)


FRESH = State()
DONE = State(done=True)


class Fact(IntEnum):
    """A yes-or-no property of the pending step, which is fixed and known to the agent."""

    READS = 0
    WRITES_ONCE = 1
    HAS_FALLBACK = 2
    HAS_CHECK = 3
    IS_LAST = 4
    NEXT_HAS_FALLBACK = 5


class Draw(IntEnum):
    """The hidden draws that one attempt owns. An answer is an index into `chances`."""

    FAULT = 0  # an Event from OK to GONE
    OPAQUE = 1  # whether the error hides its cause
    OUTAGE_WAITS = 2  # 0 to 3, or FOR_EVER
    RETRY_AFTER = 3  # the WAITs needed, less one
    REVOKED = 4
    LANDED = 5
    QUALITY = 6  # a ReadQuality


class ReadQuality(IntEnum):
    RIGHT = 0
    WRONG = 1
    RIGHT_FLAGGED = 2
    WRONG_FLAGGED = 3


FOR_EVER = 4


class World(Protocol):
    """The rules' only source of anything that the state does not hold."""

    def fact(self, fact: Fact) -> bool:
        """Whether a fact holds of the pending step."""

    def attempt(self, slot: Slot) -> Event:
        """Begin a new attempt on a healthy tool, and give the fault it meets, or OK."""

    def draw(self, slot: Slot, draw: Draw, among: tuple[int, ...] = ()) -> int:
        """A draw of the tool's latest attempt, which past events may confine to `among`."""


def chances(rates: Rates, draw: Draw) -> tuple[float, ...]:
    """The probability of each answer to a draw."""
    match draw:
        case Draw.FAULT:
            return (max(0.0, 1 - rates.fault_rate), *rates.visible)
        case Draw.OPAQUE:
            return (1 - rates.opaque, rates.opaque)
        case Draw.OUTAGE_WAITS:
            return rates.outage_waits
        case Draw.RETRY_AFTER:
            return rates.retry_after
        case Draw.REVOKED:
            return (1 - rates.revoked, rates.revoked)
        case Draw.LANDED:
            return (1 - rates.landed, rates.landed)
        case Draw.QUALITY:
            right, wrong = 1 - rates.stale, rates.stale
            false_alarm = rates.false_alarm if wrong else 0.0
            return (
                right * (1 - false_alarm),
                wrong * (1 - rates.flagged),
                right * false_alarm,
                wrong * rates.flagged,
            )


class Shape(NamedTuple):
    """Everything about a step that matters to the rules. Names do not."""

    effect: Effect
    has_check: bool
    primary: Rates
    fallback: Rates | None
    is_last: bool
    next_has_fallback: bool

    @property
    def facts(self) -> int:
        """A bit for each Fact that holds."""
        return (
            (self.effect == "read") << Fact.READS
            | (self.effect == "write") << Fact.WRITES_ONCE
            | (self.fallback is not None) << Fact.HAS_FALLBACK
            | self.has_check << Fact.HAS_CHECK
            | self.is_last << Fact.IS_LAST
            | self.next_has_fallback << Fact.NEXT_HAS_FALLBACK
        )


def shapes_of(task: Task, noise: Noise) -> tuple[Shape, ...]:
    known: dict[tuple[int, int], Rates] = {}

    def rates(tool: str, own: NoiseEntries | None) -> Rates:
        layers = id(noise.tools.get(tool)), id(own)  # which most steps of a task share
        if layers not in known:
            known[layers] = noise.rates(tool, own)
        return known[layers]

    shapes = []
    for index, (step, following) in enumerate(
        zip(task.steps, (*task.steps[1:], None), strict=True)
    ):
        try:
            primary = rates(step.tool, step.noise)
            fallback = rates(step.fallback, step.fallback_noise) if step.fallback else None
        except ValueError as error:
            raise ValueError(f"noise of task {task.id!r}, steps[{index}]: {error}") from None
        shapes.append(
            Shape(
                step.effect,
                has_check=step.check is not None,
                primary=primary,
                fallback=fallback,
                is_last=following is None,
                next_has_fallback=following is not None and following.fallback is not None,
            )
        )
    return tuple(shapes)
