"""The rules of a pipeline: its stages, who sees what, its faults, and one item's way through."""

import functools
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from recov_env._util.errors import (
    brief,
    encodable,
    flag,
    one_of,
    real_number,
    unknown,
    whole_number,
)
from recov_env._util.files import StrPath
from recov_env._util.hashing import fraction
from recov_env._util.schema import Name, Schema
from recov_env.envs.chat.reader import split_thinking
from recov_env.studies.pipeline.items import Item
from recov_env.studies.pipeline.numbers import Number, is_right, numbers_in

Corruption = Callable[[str, str], str | None]  # of the first stage's message, and the question

_LIST_MARKER = re.compile(r"(?im)^\W*(?:step\s*)?\d{1,2}[.):](?=\s|\*)")

VERSION = 1

StagesArgument = int | StrPath | Sequence[Mapping[str, Any]]

BLANK = "___"


def quantity(message: str, question: str) -> str | None:
    """Raise one quantity by half, and by 3 at least, wherever the message has it."""

    def raised(number: Number) -> str:
        size = abs(number.value)
        return f"{size + max(3, size // 2):.{number.decimals}f}"

    return _replace_quantity(message, question, raised)


def omission(message: str, question: str) -> str | None:
    """Put "some" in the place of one quantity."""
    return _replace_quantity(message, question, lambda _: "some")


CORRUPTIONS: dict[str, Corruption] = {"quantity": quantity, "omission": omission}


def _replace_quantity(message: str, question: str, new: Callable[[Number], str]) -> str | None:
    """Replaces the first number that the question has too, or else the first of all."""
    markers = [range(*match.span()) for match in _LIST_MARKER.finditer(message)]
    numbers = [n for n in numbers_in(message) if not any(n.start in span for span in markers)]
    if not numbers:
        return None
    given = {abs(number.value) for number in numbers_in(question)}
    chosen = next((number for number in numbers if abs(number.value) in given), numbers[0])
    for number in reversed(numbers):
        if abs(number.value) == abs(chosen.value):
            message = f"{message[: number.start]}{new(chosen)}{message[number.end :]}"
    return message


class Stage(Schema):
    """One stage: its name, and its instructions."""

    name: Name
    prompt: Name


class _Stages(Schema):
    stages: Annotated[tuple[Stage, ...], Field(min_length=1, max_length=12)]

    @model_validator(mode="after")
    def _have_own_names(self) -> Self:
        names = [stage.name for stage in self.stages]
        if len(set(names)) < len(names):
            raise ValueError(f"two stages are named {max(names, key=names.count)!r}")
        return self


PLANNER, SOLVER, INSPECTOR, REPORTER, DIRECT = (
    Stage(name=name, prompt=prompt)
    for name, prompt in {
        "planner": "Restate the problem, with every number and the question. Do not solve it.",
        "solver": "Solve it. Show the calculation in one line, and then give the answer.",
        "inspector": "Check this work. Give the correct calculation in one line, and the answer.",
        "reporter": 'State the final answer, in the form "The answer is" and a number.',
        "direct": "Solve it. Show the calculation in one line, and then give the answer.",
    }.items()
)
_BUILT_IN = {
    1: (DIRECT,),
    3: (PLANNER, SOLVER, REPORTER),
    4: (PLANNER, SOLVER, INSPECTOR, REPORTER),
}


def load_stages(stages: StagesArgument) -> tuple[Stage, ...]:
    if isinstance(stages, numbers.Number):
        if isinstance(stages, bool) or not isinstance(stages, int) or stages not in _BUILT_IN:
            raise ValueError(f"stages must be 4, 3, 1, a list or a file's path, not {stages!r}")
        return _BUILT_IN[stages]
    if isinstance(stages, str | Path):
        return _Stages.read_file(Path(stages), VERSION).stages
    return _Stages.parse({"stages": stages}, "pipeline").stages


@dataclass(frozen=True)
class Arm:
    """One setting of a pipeline. The first stage always sees the whole problem."""

    stages: tuple[Stage, ...]
    grounded: frozenset[str] = frozenset()  # the downstream stages that see it again
    visible: float = 1.0  # the share of its words that they see
    history: bool = False  # whether a stage reads all earlier messages, or just the last
    fault: Corruption | None = None

    @classmethod
    def of(
        cls,
        stages: StagesArgument,
        grounded: int | Sequence[str],
        visible: float,
        history: bool,
        fault: str | Corruption | None,
    ) -> Self:
        loaded = load_stages(stages)
        return cls(
            loaded,
            _grounded(grounded, [stage.name for stage in loaded[1:]]),
            real_number("visible", visible, 0, 1),
            flag("history", history),
            fault
            if fault is None or callable(fault)
            else CORRUPTIONS[one_of("fault", fault, CORRUPTIONS)],
        )


def _grounded(grounded: object, downstream: list[str]) -> frozenset[str]:
    if isinstance(grounded, numbers.Number):
        return frozenset(downstream[: whole_number("grounded", grounded, 0, len(downstream))])
    if not isinstance(grounded, list | tuple | set | frozenset):
        raise TypeError(f"grounded must be a count or a list of stages, not {brief(grounded)}")
    for name in grounded:
        if name not in downstream:
            raise ValueError(f"grounded: {unknown('downstream stage', name, downstream)}")
    return frozenset(grounded)


class StageInput(NamedTuple):
    """All that a stage is given."""

    stage: Stage
    problem: str | None
    upstream: tuple[tuple[str, str], ...]  # messages, each after its stage's name

    def text(self) -> str:
        parts = [f"From the {name}:\n{message}" for name, message in self.upstream]
        problem = [] if self.problem is None else [f"Problem:\n{self.problem}"]
        return "\n\n".join([*problem, *parts, self.stage.prompt])


class Passage:
    """One item's way through an arm's stages: their messages so far."""

    def __init__(self, arm: Arm, item: Item, seed: int) -> None:
        self.arm, self.item, self._seed = arm, item, seed
        self.messages: list[str] = []
        self.corrupted = False

    @property
    def done(self) -> bool:
        return len(self.messages) == len(self.arm.stages)

    @property
    def right(self) -> bool:
        return self.done and is_right(self.messages[-1], self.item.answer)

    def view(self) -> StageInput:
        """The input of the stage whose turn it is."""
        arm, question = self.arm, self.item.question
        stage = arm.stages[len(self.messages)]
        if not self.messages:
            return StageInput(stage, question, ())
        problem = blanked(question, arm.visible, self._seed) if stage.name in arm.grounded else None
        upstream = tuple(zip((each.name for each in arm.stages), self.messages, strict=False))
        return StageInput(stage, problem, upstream if arm.history else upstream[-1:])

    def say(self, reply: str) -> None:
        message = encodable(split_thinking(reply)[0].strip())
        if self.arm.fault and not self.messages and len(self.arm.stages) > 1:
            changed = self.arm.fault(message, self.item.question)
            if not isinstance(changed, str | None):
                raise TypeError(f"a fault must return text or None, not {brief(changed)}")
            self.corrupted = changed not in (None, message)
            message = message if changed is None else changed
        self.messages.append(message)


@functools.lru_cache(maxsize=4096)
def blanked(text: str, visible: float, seed: int) -> str:
    """The text with words blanked in place. One that shows at a share shows at all larger ones."""
    pieces = re.split(r"(\S+)", text)
    key = fraction(seed, text)
    words = sorted(range(1, len(pieces), 2), key=lambda place: fraction("blank", key, place))
    for place in words[round(visible * len(words)) :]:
        pieces[place] = BLANK
    return "".join(pieces)
