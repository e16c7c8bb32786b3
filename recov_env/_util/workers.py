"""The one seam for parallel work: a job mapped over items, here, in local processes or on Ray.

A job carries all that it needs, and its results come back in order. Only the caller writes files,
so workers need no shared disk, and how the work is split never shows in a result.
"""

import functools
import logging
import os
import pickle
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from recov_env._util.errors import brief, require, whole_number

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_WORKERS = 1024
_AHEAD = 4  # items in flight for each worker, which bounds memory
_RETRIES = 3  # of an item whose Ray worker died
_DIED = "a worker died, perhaps for lack of memory"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Pool(NamedTuple):
    size: int
    submit: Callable[[Any], Any]
    collect: Callable[[Any], Any]


@dataclass(frozen=True)
class Workers:
    count: int = 1
    ray: str | None = None  # a cluster's address

    def __post_init__(self) -> None:
        whole_number("workers", self.count, 1, _MOST_WORKERS)
        if self.ray is None:
            return
        if not isinstance(self.ray, str) or not self.ray.strip():
            raise TypeError(f"ray must be an address such as 127.0.0.1:6379, not {brief(self.ray)}")
        if self.count > 1:
            raise ValueError("give workers or ray, not both: a cluster has its own workers")
        require("ray", "ray")

    @property
    def is_parallel(self) -> bool:
        return self.count > 1 or self.ray is not None

    def map(
        self, job: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Generator[_Result, None, None]:
        if not self.is_parallel:
            yield from map(job, items)
            return
        if not (items := list(items)):
            return
        packed = _packed(job)
        with _on_ray(packed, self.ray) if self.ray else _local(packed, self.count) as pool:
            pending: deque[Any] = deque()
            for item in items:
                pending.append(pool.submit(item))
                if len(pending) >= _AHEAD * pool.size:
                    yield pool.collect(pending.popleft())
            while pending:
                yield pool.collect(pending.popleft())


ALONE = Workers()


def _packed(job: Callable[..., Any]) -> bytes:
    import cloudpickle

    try:
        packed: bytes = cloudpickle.dumps(job)
    except (pickle.PicklingError, TypeError) as error:
        raise TypeError(f"this policy or task cannot be sent to workers: {error}") from error
    return packed


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Any:
    return pickle.loads(packed)


def _work(packed: bytes, item: Any) -> Any:
    return _unpacked(packed)(item)


_local_job = b""  # in a local worker, the job that it was started for


def _start_local(packed: bytes, parent: int) -> None:
    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    global _local_job
    _local_job = packed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and stops us
    os.dup2(2, 1)  # what a policy prints must stay out of a result on standard output
    threading.Thread(target=follow_parent, daemon=True).start()


def _work_locally(item: Any) -> Any:
    return _work(_local_job, item)


@contextmanager
def _local(packed: bytes, count: int) -> Iterator[_Pool]:
    """A pool of local processes. Loky, unlike multiprocessing, never reruns the caller's script."""
    import loky

    executor = loky.ProcessPoolExecutor(
        count, initializer=_start_local, initargs=(packed, os.getpid()), env=_ONE_THREAD
    )
    try:
        yield _Pool(count, functools.partial(executor.submit, _work_locally), lambda f: f.result())
    except loky.BrokenProcessPool:
        raise ChildProcessError(_DIED) from None
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _on_ray(packed: bytes, address: str) -> Iterator[_Pool]:
    if address.startswith(("127.", "localhost:")):
        # Otherwise Ray swaps loopback for the machine's own address.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    def collect(reference: Any) -> Any:
        try:
            return ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError:
            raise ChildProcessError(_DIED) from None

    with _connected(address):
        job, work = ray.put(packed), ray.remote(max_retries=_RETRIES)(_work)
        size = max(1, int(ray.cluster_resources().get("CPU", 1)))
        yield _Pool(size, lambda item: work.remote(job, item), collect)


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """Connects to Ray for the block. A connection of the caller's own is used and left open."""
    import ray

    if ray.is_initialized():
        yield
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            socket.create_connection((host, int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, OverflowError, ValueError) as error:
        raise OSError(f"no Ray cluster answers at {address!r}, as HOST:PORT: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()
