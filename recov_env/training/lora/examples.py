"""From a file of trajectories to token sequences, with each token marked for the loss."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from recov_env._util.files import read_records
from recov_env._util.hashing import fraction
from recov_env._util.schema import Lenient, without_version
from recov_env.core.actions import ACTIONS
from recov_env.policies.llm import decision, templates
from recov_env.policies.llm.backend import RECOVERY, Request
from recov_env.policies.llm.requests import Mode

VERSION = 1  # of a trajectory


class Mark(IntEnum):
    """A token's part in the loss."""

    CONTEXT = 0
    ASSISTANT = 1
    RECOVERY = 2  # an assistant token in a Recovery: turn


class Example(NamedTuple):
    """One sequence to train on, with a mark for each token."""

    tokens: tuple[int, ...]
    marks: tuple[Mark, ...]
    regrets: tuple[tuple[int, float], ...] = ()  # of each token that could begin its only reply


_Regret = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Message(Lenient):
    model_config = ConfigDict(extra="allow")

    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    weight: Literal[0, 1] = 1
    regrets: Annotated[list[_Regret], Field(min_length=ACTIONS, max_length=ACTIONS)] | None = None


class Trajectory(Lenient):
    mode: Mode = "prompted"
    wording: decision.Prompt = "full"
    diagnoses: bool = True
    messages: list[_Message] = Field(min_length=2)
    tools: list[dict[str, Any]] | None = None
    where: str = ""


def read_trajectories(path: Path, most: int, seed: int) -> list[Trajectory]:
    """A seeded sample, in random order. Only the sample is held in memory."""
    numbered = enumerate(read_records(path))
    sample = heapq.nsmallest(most, numbered, key=lambda pair: fraction("order", seed, pair[0]))
    trajectories = [
        Trajectory.parse(without_version(record, VERSION, where), where).model_copy(
            update={"where": where}
        )
        for _, (where, record) in sample
    ]
    if not trajectories:
        raise ValueError(f"{path} is empty: line 1 should hold a trajectory")
    if len(modes := sorted({each.mode for each in trajectories})) > 1:
        raise ValueError(f"{path} mixes the modes {' and '.join(modes)}; an adapter learns one")
    if len({(each.wording, each.diagnoses) for each in trajectories}) > 1:
        raise ValueError(
            f"{path} mixes prompts, or has diagnoses in part; an adapter learns one way"
        )
    return trajectories


def examples_of(trajectory: Trajectory, tokenizer: Any) -> Iterator[Example]:
    """A trajectory's turns, each as seen at run time. Those that extend others share a sequence."""
    text, example = "", Example((), ())
    for prompt, reply, mark, regrets in _turns(trajectory, tokenizer):
        if not prompt.startswith(text):
            yield example
            text, example = "", Example((), ())
        context, said = (templates.encode(tokenizer, part) for part in (prompt[len(text) :], reply))
        marks = (*[Mark.CONTEXT] * len(context), *[mark] * len(said))
        text = prompt + reply
        example = Example((*example.tokens, *context, *said), example.marks + marks)
        if regrets:
            example = example._replace(regrets=_by_first_token(regrets, tokenizer))
    if text:
        yield example


def balanced(examples: Sequence[Example]) -> list[Example]:
    """Repeats √n times each turn whose best action is n times rarer than the commonest.

    Turns that end a task are all alike, so once repeats are dropped too few are left to learn from.
    """
    if not all(each.regrets for each in examples):
        raise ValueError("balanced needs data that was made with --no-diagnoses, in decision mode")
    actions = [each.tokens[each.marks.index(Mark.ASSISTANT)] for each in examples]
    counts = Counter(actions)
    copies = {action: round((max(counts.values()) / n) ** 0.5) for action, n in counts.items()}
    return [each for each, a in zip(examples, actions, strict=True) for _ in range(copies[a])]


def _by_first_token(regrets: list[float], tokenizer: Any) -> tuple[tuple[int, float], ...]:
    if not (choices := templates.first_tokens(tokenizer, decision.CHOICES)):
        raise ValueError(
            f"{tokenizer.name_or_path!r} begins two actions with one token, so it cannot learn "
            "from their regrets; use data with diagnoses"
        )
    return tuple(zip(choices, regrets, strict=True))


def _turns(
    trajectory: Trajectory, tokenizer: Any
) -> Iterator[tuple[str, str, Mark, list[float] | None]]:
    messages = [
        each.model_dump(exclude={"weight", "regrets"}, exclude_none=True)
        | {"content": each.content or ""}
        for each in trajectory.messages
    ]
    for index, message in enumerate(messages):
        if not (index and message["role"] == "assistant" and trajectory.messages[index].weight):
            continue
        is_alone = trajectory.mode == "decision" and index > 2  # its account is all that it gets
        before = [messages[0], messages[index - 1]] if is_alone else messages[:index]
        try:
            prompt = templates.render(tokenizer, Request(before, trajectory.tools))
            whole = templates.render(
                tokenizer, Request([*before, message], trajectory.tools), False
            )
        except ValueError as error:
            raise ValueError(f"{trajectory.where}: {error}") from None
        except (LookupError, TypeError):
            raise ValueError(
                f"{trajectory.where}: a call needs a function's name and arguments"
            ) from None
        # A template may show a finished turn otherwise than it prompts for one.
        fits = whole.startswith(prompt)
        reply = whole[len(prompt) :].rstrip() if fits else _as_text(message) + tokenizer.eos_token
        yield (
            prompt,
            reply,
            Mark.RECOVERY if message["content"].startswith(RECOVERY) else Mark.ASSISTANT,
            trajectory.messages[index].regrets if trajectory.mode == "decision" else None,
        )


def _as_text(message: dict[str, Any]) -> str:
    return str(templates.with_calls_as_text(message)["content"])
