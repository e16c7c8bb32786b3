"""Replies to stages' prompts. Each distinct prompt is asked once, and stored as it is answered.

The symbolic agent checks the machinery, and is no evidence about language models. Blind to faults
and arms, it reads the plan that it is sent, corrects it by what the problem shows, and computes.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing

from recov_env.evaluation.run_store import Run
from recov_env.policies.llm.backend import Backend, NoReplyError, Reply
from recov_env.policies.llm.backends import open_backend
from recov_env.policies.llm.concurrency import ask_each, while_served
from recov_env.policies.llm.config import LlmConfig
from recov_env.studies.pipeline.items import VERBS, Arithmetic, compute
from recov_env.studies.pipeline.stages import StageInput

_STEP = re.compile(rf"\b({'|'.join(VERBS.values())}) (\w+)")
_COUNT = re.compile(r"\b\d{1,18}\b")

CALLS = "calls"


def _symbolic_reply(view: StageInput) -> str:
    sent = _STEP.findall(view.upstream[-1][1]) if view.upstream else []
    lines = view.problem.splitlines()[:-1] if view.problem else []
    steps = []
    for index in range(max(len(sent), len(lines))):
        name, number = sent[index] if index < len(sent) else ("", "")
        line = lines[index] if index < len(lines) else ""
        name = next((VERBS[word] for word in line.split() if word in VERBS), name)
        steps.append((name, next(iter(_COUNT.findall(line)), number)))
    plan = f"Plan: {'; '.join(f'{name} {number}' for name, number in steps)}."
    if not view.upstream and view.stage.name != "direct":
        return plan
    if not (steps and all(name and _COUNT.fullmatch(number) for name, number in steps)):
        return f"{plan} That cannot be computed."
    return f"{plan} The answer is {compute([Arithmetic(name, int(n)) for name, n in steps])}."


class Replies(ExitStack):
    """The stored replies of a model, or with no config, of the symbolic agent."""

    def __init__(
        self, config: LlmConfig | None, run: Run, progress: Callable[[int, int], object]
    ) -> None:
        super().__init__()
        self._config, self._run, self._progress = config, run, progress
        self._backend: Backend | None = None
        self._replies = {each["prompt"]: each for _, each in run.each(CALLS)}
        self.lost: dict[str, NoReplyError] = {}  # by prompt; a later run asks again

    def reply(self, view: StageInput) -> tuple[str, int] | None:
        """The text and its tokens, or else its words, for a view that has been asked."""
        prompt = view.text()
        if (stored := self._replies.get(prompt)) is None:
            return None
        return stored["reply"], sum(
            stored["tokens"] or [len(f"{prompt} {stored['reply']}".split())]
        )

    def ask(self, views: Iterable[StageInput]) -> None:
        by_prompt = {view.text(): view for view in views}
        new = [each for each in by_prompt if each not in self._replies and each not in self.lost]
        if self._config is None:
            self._store({prompt: Reply(_symbolic_reply(by_prompt[prompt])) for prompt in new})
            return
        for done, (prompt, reply) in enumerate(self._from_the_model(self._config, new), 1):
            self._store({prompt: reply})
            self._progress(done, len(new))

    def totals(self) -> dict[str, int]:
        replies = self._replies.values()
        return {
            "calls": len(replies),
            "empty_replies": sum(not each["reply"].strip() for each in replies),
            "counted_in_words": sum(each["tokens"] is None for each in replies),
        }

    def _store(self, replies: dict[str, Reply]) -> None:
        records = {
            prompt: {"prompt": prompt, "reply": reply.text, "tokens": reply.tokens}
            for prompt, reply in replies.items()
        }
        self._run.add(CALLS, [(_number(prompt), record) for prompt, record in records.items()])
        self._replies |= records

    def _from_the_model(self, config: LlmConfig, prompts: list[str]) -> Iterator[tuple[str, Reply]]:
        if not prompts:
            return
        self._backend = self._backend or self.enter_context(closing(open_backend(config)))
        by_length = sorted(prompts, key=len)[::-1]  # alike lengths pad less in a batch
        replies = ask_each(self._backend, by_length, config.concurrency)
        for prompt, reply in while_served(replies, config.concurrency, "calls"):
            if isinstance(reply, NoReplyError):
                self.lost[prompt] = reply
            else:
                yield prompt, reply


def _number(prompt: str) -> int:
    return int.from_bytes(hashlib.sha256(prompt.encode(errors="replace")).digest()[:8]) >> 2
