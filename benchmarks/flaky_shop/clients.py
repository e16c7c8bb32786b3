"""The clients, but for tenacity's. Each wraps one tool for the life of one process."""

import dataclasses
import time
from collections.abc import Callable

import httpx
import pybreaker
import stamina
from exactly_once import (
    ProbeResult,
    Store,
    Verdict,
    auto_retry,
    check_then_decide,
    once,
    quarantine,
)

from flaky_shop.api import SHARED_CHECKS, retry_after_of, status_of
from flaky_shop.careful import CarefulCall, Memory, Settings, careful
from flaky_shop.server import SETTLES_WITHIN
from flaky_shop.traffic import Client, Function, InDoubtError, Process
from recov_env import live

stamina.instrumentation.set_on_retry_hooks([])  # it would log every retry

StoreOf = Callable[[Process], Store]


def guard(tool: live.Tool, process: Process, precheck: bool = True) -> Function:
    return live.guard(tool, journal=process.disk / "journal.sqlite", precheck=precheck)


def declared_guard(tool: live.Tool, process: Process) -> Function:
    if tool.effect != "read":
        tool = dataclasses.replace(tool, atomic=True, settles_within=SETTLES_WITHIN)
    return guard(tool, process, precheck=tool.name in SHARED_CHECKS)


def with_stamina(tool: live.Tool, process: Process) -> Function:
    """Its default waits, with a hook that leaves out a 404 and obeys Retry-After."""

    def backoff(error: BaseException) -> bool | float:
        is_passing = isinstance(error, httpx.HTTPError) and status_of(error) != 404
        return float(retry_after_of(error) or 0) or is_passing

    return stamina.retry(on=backoff)(_refreshing(tool, tool.function))


def breaker_around_tenacity(settings: Settings) -> Client:
    """A breaker for each tool, with the default limits, which counts only the server's failures."""

    def is_no_sign_of_outage(error: BaseException) -> bool:
        return not isinstance(error, httpx.HTTPError) or status_of(error) == 404

    def client(tool: live.Tool, process: Process) -> Function:
        breaker = pybreaker.CircuitBreaker(exclude=[is_no_sign_of_outage])
        function = careful(settings)(tool, process)

        def call(order: str) -> object:
            with breaker.calling():  # its decorator would let only one call run at a time
                return function(order)

        return call

    return client


def on_disk(process: Process) -> Store:
    store = Store.sqlite(str(process.disk / "effects.sqlite"))
    process.cleanup.callback(store.close)
    return store


def exactly_once_alone(tool: live.Tool, process: Process) -> Function:
    """As its README has it, with a prober where a check can find no other write."""
    function = _refreshing(tool, tool.function)
    if tool.effect == "read":
        return function

    def probe(key: str) -> ProbeResult:
        assert tool.check
        return _verdict(_refreshing(tool, tool.check)(key.removeprefix(f"{tool.name}:")))

    can_probe = tool.check and tool.name not in SHARED_CHECKS
    policy = check_then_decide(probe) if can_probe else quarantine
    return once(
        on_disk(process),
        key=lambda order: f"{tool.name}:{order}",
        policy=auto_retry if tool.effect == "keyed" else policy,
    )(function)


def exactly_once_around_tenacity(settings: Settings, store_of: StoreOf = on_disk) -> Client:
    """The careful client, whose doubts now survive a restart. A key needs no such help."""

    def client(tool: live.Tool, process: Process) -> Function:
        if tool.effect != "write":
            return careful(settings)(tool, process)
        store, memory = store_of(process), Memory()
        return lambda order: _write_once(tool, settings, memory, order, store)

    return client


def _write_once(
    tool: live.Tool, settings: Settings, memory: Memory, order: str, store: Store
) -> object:
    call, key = CarefulCall(tool, settings, memory, order), f"{tool.name}:{order}"
    if tool.name in SHARED_CHECKS and settings.asks_shared_first:  # its answer must survive too
        with once(store, key=f"before {key}", policy=auto_retry) as asked:
            if asked.fresh:
                call.retried(call.ask_first)
                asked.result = memory.found_before[order]
        memory.found_before[order] = asked.result

    def probe(key: str) -> ProbeResult:
        # After a restart, the last send may have been just now.
        memory.settles_at.setdefault(order, time.monotonic() + SETTLES_WITHIN)
        return _verdict(call.retried(call.look))

    try:
        return once(store, key=key, policy=check_then_decide(probe))(call.run)()
    except (httpx.HTTPError, InDoubtError):
        if not call.is_in_doubt:
            store.release(key)  # its makers allow that before the effect, as this is known to be
        raise


def _verdict(found: object) -> ProbeResult:
    return ProbeResult(Verdict.COMMITTED if found else Verdict.NOT_COMMITTED, found)


def _refreshing(tool: live.Tool, function: Function) -> Function:
    """As an HTTP client's own authentication does, after a 401."""

    def call(order: str) -> object:
        try:
            return function(order)
        except httpx.HTTPError as error:
            if status_of(error) != 401 or not tool.reauth:
                raise
        tool.reauth(order)
        return function(order)

    return call
