"""The suite `bfcl`: BFCL's multi-turn base tasks, from its own package.

Tasks that a sound agent may end in another state than the reference calls do are left out. That
list is model-labelled, from each task's prompt and reference calls.
"""

import importlib.resources
import json
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from recov_env._util.errors import MissingExtraError
from recov_env._util.files import read_records
from recov_env._util.hashing import split_of
from recov_env._util.json_values import leaves
from recov_env.core.plans.task import Effect
from recov_env.core.tools.arguments import Arguments
from recov_env.core.tools.schemas import ToolSchema
from recov_env.tasks.live.suites.scenario import Scenario, bare
from recov_env.tasks.live.suites.selection import Selection, StatedCall
from recov_env.tasks.matching import reports
from recov_env.tasks.operation import Operation, RejectedCallError
from recov_env.tasks.plans.importers import bfcl
from recov_env.tasks.plans.importers.bfcl import EFFECTS, import_bfcl, service_of
from recov_env.tasks.plans.importers.plans import Import, Recording

_UNFAIR_BY_REASON = {
    "its prompt leaves open a name, a place or a value": (
        10,
        28,
        32,
        35,
        110,
        152,
        154,
        178,
        183,
        187,
    ),
    "its prompt leaves open whether to make a write": (
        51,
        52,
        64,
        66,
        78,
        87,
        92,
        93,
        99,
        170,
        185,
    ),
    "its reference calls are at odds with its prompt": (171, 180, 188, 196),
}

_UNFAIR = {
    f"multi_turn_base_{n}": reason for reason, numbers in _UNFAIR_BY_REASON.items() for n in numbers
}

# These calls are part of the state: the services keep no trace of them, or a later call wipes it.
_LOGGED = ("book_flight", "contact_customer_support", "purchase_insurance")
# It is safe to repeat, but a second token would shift every id that is drawn after it.
_SIGN_IN = "authenticate_travel"
# A folder's way back up; and who is signed in, where many prompts leave a sign-in to the agent.
_UNJUDGED = ("parent", "current_user")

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


class Services:
    """One task's BFCL services. A state is a pickle of them, made and read only here."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        services = [service_of(record, name) for name in record["involved_classes"]]
        self.classes = [type(service) for service in services]
        self.start = pickle.dumps((services, [], {}))

    def run(self, state: bytes, operation: Operation, arguments: Arguments) -> tuple[bytes, Any]:
        services, log, sessions = pickle.loads(state)
        if operation.name == _SIGN_IN and (session := sessions.get(ascii(arguments))):
            return state, session
        service = next(each for each in services if hasattr(type(each), operation.name))
        try:
            result = json.loads(json.dumps(operation.code(service, **arguments), default=str))
        except Exception as error:
            raise RejectedCallError(f"{type(error).__name__}: {error}") from None
        if problem := _problem_in(result):
            raise RejectedCallError(problem)
        if operation.name == _SIGN_IN:
            sessions = {ascii(arguments): result}
        if operation.name in _LOGGED:
            log.append({operation.name: arguments})
        return pickle.dumps((services, log, sessions)), result

    def view(self, state: bytes) -> Any:
        """The public attributes, as in BFCL. Clocks and generators are private ones."""
        services, log, _ = pickle.loads(state)
        log.sort(key=list)  # by tool
        try:
            return json.loads(json.dumps([services, log], default=_public))
        except ValueError:  # a folder was copied into itself
            return None


def _public(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value)
    attributes = vars(value).items()
    return {name: each for name, each in attributes if name[0] != "_" and name not in _UNJUDGED}


def _problem_in(result: Any) -> str:
    """The error that a service returned, as {"error": ...} or as a list's item. Blank if none."""
    first = result[0] if isinstance(result, list) and result else result
    if isinstance(first, dict):
        return str(first.get("error") or "")
    return first if isinstance(first, str) and first.startswith("Error: ") else ""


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
    if not bfcl.is_installed():
        raise MissingExtraError(f"the suite 'bfcl' needs its package; run: {bfcl.INSTALL}")
    data = Path(str(importlib.resources.files("bfcl_eval")), "data")
    if not (files := sorted(data.glob("*multi_turn_base.json"))):
        raise ValueError(f"this version of bfcl-eval has no *multi_turn_base.json in {data}")
    return files[-1]


def _scenario(run: Recording, services: Services, known: dict[str, Operation]) -> Scenario:
    """One task as a scenario. It shows all its services' tools, since an agent must look around."""
    if run.id in _UNFAIR:
        raise _UnfairError(_UNFAIR[run.id])
    shown = {
        tool.name: known.setdefault(tool.name, _operation(tool, services))
        for tool in run.tools or ()
    }
    prompt = "\n\n".join(run.user_turns)
    try:
        calls = [
            StatedCall(each.tool, shown[each.tool].parse((), each.arguments)) for each in run.calls
        ]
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
