"""What the calls of one process share: that a service is down, or that a token is being renewed."""

import weakref
from collections.abc import Callable, Hashable

from recov_env.guard.forks import RANDOM, ForkSafeLock

_CALLS_FOR_AN_OUTAGE = 3  # that have failed with no success between them
_LONGEST_INTERVAL = 3.0  # seconds between probes
_PROBES_IN_DEADLINE = 15  # at least
_HEAD_START = 0.25  # of an interval; longer than a waiting call goes without looking
_MOST_ITEMS = 1000  # that are remembered to have failed


class Health:
    """Whether one function is down, and whose turn it is to find out.

    An *item* stands for a call's arguments. Until failures span several items, only the calls for
    those items are held back, since one bad item is no outage.
    """

    def __init__(self, deadline: float, now: Callable[[], float]) -> None:
        self.interval = min(_LONGEST_INTERVAL, deadline / _PROBES_IN_DEADLINE)
        self.is_troubled = False  # some call has failed since the last that worked
        self._deadline, self._now = deadline, now
        self._calls: set[str] = set()
        self._items: set[Hashable] = set()
        self._since = self._latest = self._next_probe = 0.0
        self._changing = ForkSafeLock()

    def worked(self) -> None:
        self.is_troubled = False

    def failed(self, call_id: str, item: Hashable, retry_after: float | None) -> None:
        with self._changing.lock:
            now = self._now()
            if not self._is_current():
                self._calls, self._items, self._since, self._next_probe = set(), set(), now, now
            if len(self._calls) < _CALLS_FOR_AN_OUTAGE:
                self._calls.add(call_id)
                self._next_probe = max(self._next_probe, now + self._gap())
            if len(self._items) < _MOST_ITEMS:
                self._items.add(item)
            self._next_probe = max(self._next_probe, now + (retry_after or 0))
            self._latest, self.is_troubled = now, True

    def is_down(self, item: Hashable) -> bool:
        if not self._is_current() or len(self._calls) < _CALLS_FOR_AN_OUTAGE:
            return False
        return item in self._items or len(self._items) >= _CALLS_FOR_AN_OUTAGE

    def admits(self, item: Hashable) -> bool:
        """Whether a call may be sent now. While the function is down, it is then the probe."""
        with self._changing.lock:
            if not self.is_down(item):
                return True
            # An item that has not failed goes first, in case only a few are bad.
            yields = item in self._items and len(self._items) >= _CALLS_FOR_AN_OUTAGE
            if self._now() < self._next_probe + yields * _HEAD_START * self.interval:
                return False
            self._next_probe = self._now() + self._gap()
            return True

    @property
    def seconds_down(self) -> float:
        return self._now() - self._since if self._is_current() else 0.0

    @property
    def seconds_to_probe(self) -> float:
        return max(0.0, self._next_probe - self._now())

    def _is_current(self) -> bool:
        """What was seen a whole deadline ago says little of now."""
        return self.is_troubled and self._now() < self._latest + self._deadline

    def _gap(self) -> float:
        return self.interval * RANDOM.uniform(0.9, 1.1)


class Refresh:
    """The runs of one `reauth` function. One serves every call that was sent before it ended."""

    def __init__(self) -> None:
        self.count = 0  # of those that have ended
        self._running = ForkSafeLock()

    def begin(self, count: int) -> bool:
        """Whether the caller, whose send began at that count, is to run it now."""
        if not self._running.lock.acquire(blocking=False):
            return False
        if not (is_needed := self.count == count):
            self._running.lock.release()
        return is_needed

    def end(self, has_run: bool) -> None:
        self.count += has_run
        self._running.lock.release()


_refreshes = weakref.WeakValueDictionary[object, Refresh]()


def refresh_of(reauth: object) -> Refresh:
    """Tools that share a `reauth` share its token, and so its refreshes."""
    if reauth is None or not isinstance(reauth, Hashable):
        return Refresh()
    return _refreshes.setdefault(reauth, Refresh())
