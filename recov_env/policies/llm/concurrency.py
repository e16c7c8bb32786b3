"""The one loop that keeps several requests in flight, and how many of them a server may lose."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from typing import Any, TypeVar

from recov_env.policies.llm.backend import Backend, NoReplyError, Reply, Request

Key = TypeVar("Key")
_Result = TypeVar("_Result")
Asking = Generator[Future[Any], Any, _Result]  # yields each request's future, and is sent its reply
Endings = Generator[tuple[Key, _Result | NoReplyError], None, None]

_PATIENCE = 10  # jobs in a row lost to the server before the run stops

_MOST_LOST = 0.1  # of a run


def run_jobs(
    jobs: Iterable[tuple[Key, Asking[_Result]]], width: int, flush: Callable[[], None]
) -> Endings[Key, _Result]:
    """Each job's key as it ends, with its result or with why it got no reply."""
    unstarted = enumerate(jobs)
    pending: dict[Future[Any], tuple[int, Key, Asking[_Result]]] = {}
    while True:
        for place, (key, job) in itertools.islice(unstarted, width - len(pending)):
            pending[next(job)] = place, key, job
        if not pending:
            return
        flush()
        for future in sorted(wait(pending, None, FIRST_COMPLETED).done, key=pending.__getitem__):
            _, key, job = entry = pending.pop(future)
            try:
                pending[job.send(future.result())] = entry
            except StopIteration as end:
                yield key, end.value
            except NoReplyError as error:
                yield key, error


def ask_each(
    backend: Backend, prompts: Iterable[str], width: int, seed: int = 0
) -> Endings[str, Reply]:
    """One reply to each prompt."""

    def ask(prompt: str) -> Asking[Reply]:
        reply: Reply = yield backend.submit(
            Request([{"role": "user", "content": prompt}], seed=seed)
        )
        return reply

    return run_jobs(((prompt, ask(prompt)) for prompt in prompts), width, backend.flush)


def while_served(endings: Endings[Key, _Result], width: int, what: str) -> Endings[Key, _Result]:
    """Stops a run whose server has gone away."""
    lost = 0
    with closing(endings):
        for key, ending in endings:
            lost = lost + ending.passing if isinstance(ending, NoReplyError) else 0
            if lost >= max(_PATIENCE, width + 1):
                raise OSError(f"stopped, as {lost} {what} in a row got no reply: {ending}")
            yield key, ending


def are_too_many(lost: int, total: int) -> bool:
    """A short run may lose one, unless that is all it has."""
    return lost > max(1, _MOST_LOST * total) or lost == total > 0


def refuse_too_many(lost: int, total: int, what: str, errors: Collection[NoReplyError]) -> None:
    if not are_too_many(lost, total):
        return
    reasons = Counter(error.reason for error in errors).most_common()
    example = next(error for error in errors if error.reason == reasons[0][0])
    counts = ", ".join(f"{reason} {count}" for reason, count in reasons)
    raise OSError(
        f"stopped with no score: {lost} of {total} {what} got no usable reply ({counts}), and the "
        "rest are no fair sample. A stored run keeps them. Resuming it retries the lost ones, "
        f"except any that wrote to your own tools. {example}"
    )
