"""Scores a tenacity configuration: put yours in RETRYING and run this file with `recov eval`.

Its own `retry`, `stop` and `wait` make every decision. One WAIT stands for SECONDS_PER_WAIT, and
a `stop` on elapsed time sees those seconds pass.
"""

import math

import numpy as np
import tenacity
from numpy.typing import NDArray

from recov_env import Action, Situation, describe


class TransientError(Exception):
    """A reset connection, a timeout, a 5xx, a 429 or an error that says nothing."""


class PermanentError(Exception):
    """Any other 4xx."""


RETRYING = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(TransientError),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_exponential(multiplier=1, max=4),
)
SECONDS_PER_WAIT = 1.0


class TenacityPolicy:
    def reset(self) -> None:
        self.call: tenacity.RetryCallState | None = None
        self.queued: list[Action] = []

    def __call__(self, obs: NDArray[np.float32]) -> Action:
        now = describe(obs)
        if not now.faulted:
            self.reset()
            return Action.CALL if now.calls_left else Action.FINISH
        if not self.queued:
            self.queued = self.after_failure(now)
        return self.queued.pop(0)

    def after_failure(self, now: Situation) -> list[Action]:
        call = self.call = self.call or tenacity.RetryCallState(RETRYING, None, (), {})
        permanent = now.primary.error in ("auth", "schema_drift", "gone")
        error = PermanentError() if permanent else TransientError()
        call.set_exception((type(error), error, None))
        call.outcome_timestamp = call.start_time + call.idle_for
        if not RETRYING.retry(call):
            return [Action.GIVE_UP]
        call.upcoming_sleep = RETRYING.wait(call)
        if RETRYING.stop(call):
            return [Action.GIVE_UP]
        waits = math.ceil(call.upcoming_sleep / SECONDS_PER_WAIT)
        call.idle_for += call.upcoming_sleep
        call.prepare_for_next_attempt()
        return [*[Action.WAIT] * waits, Action.CALL]


policy = TenacityPolicy()
