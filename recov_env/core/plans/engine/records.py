"""The data that the compiled code works on."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recov_env.core.plans import tails

Records: TypeAlias = NDArray[np.void]
Record: TypeAlias = Any  # one element of a structured array, with its fields as attributes
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

NONE = tails.NONE

# See core.plans.tails.
TAIL = np.dtype(
    [
        ("shape_row", "u4"),  # into `odds`
        ("profile_rows", "u4", 2),  # of each tool, into `thresholds`
        ("following", "i4"),  # the next step's tail, or NONE
        ("steps_left", "i4"),
        ("budget", "i4"),
        ("most_units", "i4"),
        ("facts", "u1"),  # a bit for each Fact
        ("has_fallback", "u1"),
        ("solved", "?"),  # whether its rows of `entry_values` are filled in
        ("unit_price", "f8"),
        ("entry_row", "i8"),  # into `entry_values`, at 0 units
        ("values_at", "i8"),  # into `values`, or NONE while not in the cache
        ("values_size", "i8"),
    ],
    align=True,
)

# One episode in progress. When a lane's episode ends, it goes on to the next of its seed.
LANE = np.dtype(
    [
        ("seed", "u8"),
        ("episode", "i8"),
        ("key", "u8"),  # the episode's own seed
        ("task", "i4"),
        ("tail", "u4"),
        ("step", "i4"),
        ("units", "i4"),
        ("turn", "i4"),
        ("attempts", "i4", 2),  # on each tool of the pending step
        ("state", "u2"),
        ("fault", "u1"),  # the latest that the pending step met, or Event.OK
        ("action", "u1"),  # this and the next five tell of the latest turn
        ("shown", "u1"),
        ("event", "u1"),
        ("outcome", "u1"),
        ("reward", "f8"),
        ("regret", "f8"),
        ("discount", "f8"),
        ("episode_regret", "f8"),
    ],
    align=True,
)

HEADER = np.dtype(
    [("harm", "f8"), ("gamma", "f8"), ("values_used", "i8"), ("has_oracle", "?")], align=True
)


class Tables(NamedTuple):
    header: Records  # one HEADER
    # The rules; see core.plans.tables.
    roots: NDArray[np.int32]
    nodes: Records
    first_branch: NDArray[np.int32]
    branches: Records
    states: Records
    # The tasks under their noise.
    thresholds: Floats  # (profile, draw, answer) -> cumulative chance
    tails: Records
    first_tail: NDArray[np.int32]  # task -> tail
    # The oracle. Without one, these are empty.
    odds: Floats  # (shape, a branch's `odds`) -> probability
    entry_values: Floats  # (entry_row + units) -> the eight Q and then V, of the fresh step
    values: Floats  # the cache: from a tail's `values_at`, (units short of the most, state) -> V
    row_starts: Ints  # (has_fallback, units short of the most) -> offset from `values_at`
    # The observation's blocks; see core.plans.views.
    is_raw: bool
    first_blocks: NDArray[np.float32]  # by state or, if raw, by what was shown
    tail_blocks: NDArray[np.float32]  # by tail; what "full" adds comes after the summary's
