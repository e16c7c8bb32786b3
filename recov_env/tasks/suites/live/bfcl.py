"""The suite `bfcl`: BFCL's multi-turn base tasks, from its own package."""

import importlib.resources
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from recov_env._util.errors import MissingExtraError
from recov_env._util.files import read_records
from recov_env._util.hashing import split_of
from recov_env._util.json_paths import leaves
from recov_env.core.task import Effect
from recov_env.core.tools import ToolSchema
from recov_env.tasks.importers import bfcl_backend
from recov_env.tasks.importers.bfcl import import_bfcl
from recov_env.tasks.importers.bfcl_effects import EFFECTS
from recov_env.tasks.importers.plans import Import, Recording
from recov_env.tasks.matching import reports
from recov_env.tasks.suites.live.bfcl_services import Services
from recov_env.tasks.suites.live.bfcl_unfair import UNFAIR
from recov_env.tasks.suites.live.declaration import RejectedCallError
from recov_env.tasks.suites.live.operation import Operation
from recov_env.tasks.suites.live.scenario import Scenario, bare
from recov_env.tasks.suites.live.selection import Call, Selection

# The writes that can be duplicated, and that their service's own reads would show.
_CHECKED = (
    *("book_flight", "comment", "create_ticket", "delete_message", "fillFuelTank", "fund_account"),
    *("mention", "place_order", "post_tweet", "register_credit_card", "send_message"),
    "withdraw_funds",
)
# The arguments that an agent words for itself, unless the prompt or a result has the words.
_PROSE = (
    *("comment_content", "content", "description", "insurance_type", "message", "resolution"),
    "title",
)
_ALWAYS_FREE = "contact_customer_support"  # its reference messages echo the prompt by chance


class _Recordings(Import):
    """Keeps what the importer reads, before it makes plans of it."""

    def __init__(self, path: Path) -> None:
        super().__init__(fallbacks=0, checks=0, seed=0, effects={})
        self.runs: list[Recording] = []
        import_bfcl(path, self)

    def add(self, run: Recording, table: Mapping[str, Effect], unknown: Effect = "write") -> None:
        self.runs.append(run)


def select(split: str) -> Selection:
    path = _questions()
    records: dict[str, Any] = {record["id"]: record for _, record in read_records(path)}
    recordings = _Recordings(path)
    if recordings.skipped:
        raise ValueError(f"this version of bfcl-eval cannot be played: {recordings.skipped[0]}")
    scenarios, left_out = [], {}
    operations: dict[str, Operation] = {}
    for run in recordings.runs:
        if split in (split_of(run.family or run.id), "all"):
            try:
                scenarios.append(_scenario(run, Services(records[run.id]), operations))
            except _UnfairError as reason:
                left_out[run.id] = str(reason)
    return Selection(scenarios, left_out)


class _UnfairError(Exception):
    """Why a task cannot be judged by its final state."""


def _questions() -> Path:
    if not bfcl_backend.is_installed():
        raise MissingExtraError(f"the suite 'bfcl' needs its package; run: {bfcl_backend.INSTALL}")
    data = Path(str(importlib.resources.files("bfcl_eval")), "data")
    if not (files := sorted(data.glob("*multi_turn_base.json"))):
        raise ValueError(f"this version of bfcl-eval has no *multi_turn_base.json in {data}")
    return files[-1]


def _scenario(run: Recording, services: Services, known: dict[str, Operation]) -> Scenario:
    """It shows all of its services' tools, as BFCL does, since an agent must look around."""
    if run.id in UNFAIR:
        raise _UnfairError(UNFAIR[run.id])
    shown = {
        tool.name: known.setdefault(tool.name, _operation(tool, services))
        for tool in run.tools or ()
    }
    prompt = "\n\n".join(run.user_turns)
    try:
        calls = [Call(each.tool, shown[each.tool].parse((), each.arguments)) for each in run.calls]
        free = set(_free_prose(run, prompt))
        scenario = Scenario(
            run.id,
            prompt,
            services,
            services.start,
            shown,
            calls,
            free=free,
            allows_other_settings=True,
        )
        if scenario.is_done(services.start, ""):
            raise _UnfairError("its reference calls change nothing")
    except RejectedCallError:
        raise _UnfairError("one of its reference calls is refused") from None
    return scenario


def _operation(tool: ToolSchema, services: Services) -> Operation:
    code = next(getattr(each, tool.name) for each in services.classes if hasattr(each, tool.name))
    check = f"check_{tool.name}" if tool.name in _CHECKED else None
    return Operation(tool, code, EFFECTS.get(tool.name, "write"), check=check)


def _free_prose(run: Recording, prompt: str) -> Iterator[str]:
    seen = prompt
    for call in run.calls:
        for text in filter(None, map(call.arguments.get, _PROSE)):
            if call.tool == _ALWAYS_FREE or not reports(seen, bare(text)):
                yield text
        seen += "".join(f"\n{value}" for _, value in leaves(call.result))
