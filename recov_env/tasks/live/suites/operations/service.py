"""A service of the suite `operations`: the fields of its records, and its endpoints."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from random import Random
from typing import Annotated, Any, Literal

import pydantic

from recov_env.core.incidents.costs import ToolEffect
from recov_env.core.tools.schemas import ToolSchema
from recov_env.tasks.live.task import API_VERSION
from recov_env.tasks.operation import FunctionTemplate
from recov_env.tasks.plans.suites.workflows import rows

KEY = "idempotency_key"

_PROMISES = {
    "read": "",
    "write": " Each call takes effect again.",
    "idempotent": " Safe to repeat.",
    "keyed": " A repeat with the same key takes effect only once.",
}


@dataclass(frozen=True, eq=False)
class Field:
    """A parameter or a result. Each record has a value for it, and two may share a name."""

    name: str
    description: str
    draw: Callable[[Random], Any]
    kind: Any = str
    is_prose: bool = False  # then the agent words it, and any wording is the same call

    def parameter(self) -> inspect.Parameter:
        return _parameter(self.name, self.description, self.kind)


def identifier(name: str, description: str, prefix: str) -> Field:
    return Field(name, description, lambda rng: f"{prefix}_{rng.randrange(10**5, 10**6)}")


def code(name: str) -> Field:
    """A field for a question to ask for, which cannot be guessed or taken for any other value."""
    return Field(name, "", lambda rng: f"QX{rows.code(rng, 5)}{rng.randrange(10)}")


def dollars(name: str, description: str, most: int) -> Field:
    return Field(name, description, lambda rng: rows.price(rng, 5, most), float)


def count(name: str, description: str, most: int) -> Field:
    return Field(name, description, lambda rng: rng.randint(2, most), int)


def choice(name: str, description: str, *options: str) -> Field:
    return Field(name, description, lambda rng: rng.choice(options), Literal[options])


def prose(name: str, description: str, *examples: str) -> Field:
    return Field(name, description, lambda rng: rng.choice(examples), is_prose=True)


@dataclass(frozen=True, eq=False)
class Endpoint:
    """One tool. Its first parameter names the record that it is about."""

    name: str
    effect: ToolEffect
    description: str
    takes: Sequence[Field]
    _: KW_ONLY
    gives: Sequence[Field] = ()  # of a read. No write changes them.
    request: str = ""  # how a prompt asks for it, with the values that it tells in braces
    has_backup: bool = False
    listed_by: str | None = None  # the read that shows what it has written

    @functools.cached_property
    def same(self) -> list[str]:
        """The parameters that tell one call from another."""
        return [each.name for each in self.takes if not each.is_prose]

    @functools.cached_property
    def declaration(self) -> FunctionTemplate:
        return self._declared(self.name, self.description + _PROMISES[self.effect])

    @functools.cached_property
    def backup(self) -> FunctionTemplate | None:
        doc = f"Does the same as {self.name}, on a backup server."
        return self._declared(f"{self.name}_backup", doc) if self.has_backup else None

    @functools.cached_property
    def listing(self) -> FunctionTemplate | None:
        if self.listed_by is None:
            return None
        name, things = self.takes[0].name, self.listed_by.removeprefix("list_").replace("_", " ")
        only = _parameter(name, f"Only those with this {name}. Leave it out for all.", default="")
        return FunctionTemplate(self.listed_by, f"List {things}, the oldest first.", [only])

    @functools.cached_property
    def schemas(self) -> dict[str, ToolSchema]:
        declared = filter(None, (self.declaration, self.backup, self.listing))
        return {each.name: each.signature.schema() for each in declared}

    def _declared(self, name: str, doc: str) -> FunctionTemplate:
        key = [_parameter(KEY, "Any text of your own, unique to this request.")]
        version = _parameter(API_VERSION, "Leave it out until the schema changes.", default="")
        own = [each.parameter() for each in self.takes]
        return FunctionTemplate(name, doc, [*own, *key * (self.effect == "keyed"), version])


@dataclass(frozen=True, eq=False)
class Service:
    name: str
    subject: str  # what a record is about, such as "customer"
    endpoints: Sequence[Endpoint]  # the first finds a record's id
    easy: Sequence[str]  # the endpoints of `operations-easy`, which need only that id

    @property
    def handle(self) -> Field:
        """What people know a record by, such as an email address."""
        return self.endpoints[0].takes[0]

    @property
    def id(self) -> Field:
        return self.endpoints[0].gives[0]

    @functools.cached_property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys(f for each in self.endpoints for f in (*each.takes, *each.gives)))

    def source_of(self, field: Field) -> Endpoint | None:
        """The read that gives a field. If there is none, it is the prompt's to tell."""
        return next((each for each in self.endpoints if field in each.gives), None)


def _parameter(
    name: str, description: str, kind: Any = str, default: Any = inspect.Parameter.empty
) -> inspect.Parameter:
    described = Annotated[kind, pydantic.Field(description=description)]
    return inspect.Parameter(
        name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=described
    )
