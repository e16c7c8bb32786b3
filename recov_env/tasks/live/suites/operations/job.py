"""One task of `operations`, and the server that an episode of it runs on."""

import functools
import math
import threading
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recov_env._util.errors import brief
from recov_env.core.incidents.stakes import Stakes
from recov_env.core.tools.arguments import Arguments
from recov_env.core.tools.tool import Tool
from recov_env.tasks.live.answers import asserts
from recov_env.tasks.live.suites.helpers import Helpers
from recov_env.tasks.live.suites.operations.service import KEY, Endpoint, Field
from recov_env.tasks.live.suites.selection import StatedCall
from recov_env.tasks.live.task import ApiVersions, LiveTask, Solution
from recov_env.tasks.operation import RejectedCallError

Subject = Mapping[Field, Any]
TableRow = dict[str, Any]


@dataclass(frozen=True)
class Job:
    id: str
    prompt: str
    endpoints: Sequence[Endpoint]  # all that are shown
    subjects: Sequence[Subject]  # the records that it is about
    others: Sequence[Subject]  # which have a row in each list from the start
    calls: Sequence[StatedCall]
    needs: Sequence[Collection[int]]
    answer: Sequence[str]
    stakes: Stakes | None  # with None, the run's costs hold, and no write is late

    def task(self, seed: int, episode: int) -> LiveTask:
        return Server(self, ApiVersions(self.id, seed, episode)).task()


class Server:
    """An episode's state: the rows that each endpoint has written."""

    def __init__(self, job: Job, versions: ApiVersions) -> None:
        self._job, self._versions = job, versions
        self._endpoints = {each.name: each for each in job.endpoints}
        self.written: dict[str, list[TableRow]] = {name: [] for name in self._endpoints}
        self._by_key: dict[tuple[str, str], TableRow] = {}
        self._requests: dict[tuple[str, str], object] = {}  # by endpoint and key
        self._lock = threading.Lock()

    def task(self) -> LiveTask:
        job = self._job
        schemas = {name: schema for each in job.endpoints for name, schema in each.schemas.items()}
        helpers = Helpers(schemas, self._versions)
        tools = [self._tool(each, helpers) for each in job.endpoints]
        solution = Solution(
            job.calls,
            ", ".join(job.answer),
            self._places_of,
            needs=job.needs,
            shows=_shows,
            rejects=self._rejects,
        )
        return LiveTask(
            job.id, job.prompt, tools, schemas, self._is_done, solution, job.stakes, self._versions
        )

    def _tool(self, endpoint: Endpoint, helpers: Helpers) -> Tool:
        run, listed = (functools.partial(body, endpoint) for body in (self._run, self._list))
        delay = self._job.stakes.settles_within if self._job.stakes else 0
        return Tool(
            endpoint.declaration.function(run),
            endpoint.effect,
            fallback=endpoint.backup.function(run) if endpoint.backup else None,
            check=endpoint.listing.function(listed) if endpoint.listing else None,
            reauth=helpers.refresh_credentials,
            inspect=helpers.describe_tools,
            same=endpoint.same,
            settles_within=delay if endpoint.effect in ("write", "keyed") else None,
        )

    def _run(self, endpoint: Endpoint, arguments: Arguments) -> TableRow:
        row, record = self._checked(endpoint, arguments)
        if endpoint.effect == "read":
            return {field.name: record[field] for field in endpoint.gives}
        with self._lock:
            rows = self.written[endpoint.name]
            if endpoint.effect != "idempotent":
                row = {"id": 1 + len(self._job.others) + len(rows), **row}
            if endpoint.effect == "keyed":
                first = self._by_key.setdefault((endpoint.name, arguments[KEY]), row)
                if first is not row:
                    return dict(first)
            rows.append(row)
        return dict(row)

    def _checked(self, endpoint: Endpoint, arguments: Arguments) -> tuple[TableRow, Subject]:
        """A valid call's row and record. A key is bound to its first request, even in flight."""
        row = _row(endpoint, arguments)
        record = self._record(endpoint.takes[0], row[endpoint.takes[0].name])
        if endpoint.effect == "keyed":
            request = _identity(endpoint, row)
            if self._requests.setdefault((endpoint.name, arguments[KEY]), request) != request:
                raise RejectedCallError(f"that {KEY} has been used for another request")
        return row, record

    def _rejects(self, name: str, arguments: Arguments) -> bool:
        endpoint = self._endpoints[name]
        try:
            self._checked(endpoint, endpoint.declaration.parse((), arguments))
        except RejectedCallError:
            return True
        return False

    def _list(self, endpoint: Endpoint, arguments: Arguments) -> list[TableRow]:
        field = endpoint.takes[0]
        if wanted := _plain(arguments[field.name]):
            self._record(field, wanted)
        earlier = [
            {"id": number, **{each.name: record[each] for each in endpoint.takes}}
            for number, record in enumerate(self._job.others, 1)
        ]
        with self._lock:
            rows = [*earlier, *self.written[endpoint.name]]
        return [dict(row) for row in rows if wanted in ("", row[field.name])]

    def _record(self, field: Field, value: str) -> Subject:
        for record in (*self._job.subjects, *self._job.others):
            if record[field] == value:
                return record
        raise RejectedCallError(f"there is no {field.name} {brief(value)}")

    def _places_of(self, name: str, arguments: Arguments) -> Sequence[int]:
        endpoint = self._endpoints[name]
        try:
            given = _identity(endpoint, _row(endpoint, endpoint.declaration.parse((), arguments)))
        except RejectedCallError:
            return ()
        stated = enumerate(self._job.calls)
        return [
            n for n, (tool, its) in stated if tool == name and _identity(endpoint, its) == given
        ]

    def _is_done(self, answer: str) -> bool:
        for name, endpoint in self._endpoints.items():
            stated = [arguments for tool, arguments in self._job.calls if tool == name]
            if _effects(endpoint, self.written[name]) != _effects(endpoint, stated):
                return False
        return not self._job.answer or asserts(answer, list(self._job.answer))


def _shows(listing: Arguments, write: Arguments) -> bool:
    """Whether a listing would show a write. Its one parameter narrows it to those of one value."""
    return all(
        isinstance(value, str) and _plain(value) in ("", _plain(str(write[name])))
        for name, value in listing.items()
    )


def _row(endpoint: Endpoint, arguments: Arguments) -> TableRow:
    """A call's values as the service keeps them."""
    row = {}
    for field in endpoint.takes:
        value = arguments[field.name]
        value = round(value, 2) if isinstance(value, float) else value  # dollars, to the cent
        if not (value.strip() if isinstance(value, str) else 0 < value < math.inf):
            problem = "must not be blank" if isinstance(value, str) else "must be above 0"
            raise RejectedCallError(f"{field.name} {problem}")
        row[field.name] = _plain(value) if isinstance(value, str) and not field.is_prose else value
    if endpoint.effect == "keyed" and not arguments[KEY]:
        raise RejectedCallError(f"{KEY} must not be blank")
    return row


def _plain(text: str) -> str:
    return text.strip().casefold()


def _identity(endpoint: Endpoint, row: Arguments) -> tuple[Any, ...]:
    return tuple(row[name] for name in endpoint.same)


def _effects(endpoint: Endpoint, rows: Sequence[Arguments]) -> object:
    """What these calls leave behind, in whatever order they came."""
    identities = [_identity(endpoint, row) for row in rows if endpoint.effect != "read"]
    if endpoint.effect == "idempotent":
        return {each[0]: each for each in identities}  # the last for each record stands
    return Counter(identities)
