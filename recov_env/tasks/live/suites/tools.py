"""A suite's tools, each read once from a typed function, and the helpers of every suite."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, ValidationError

from recov_env._util.errors import unknown
from recov_env.core.plans.task import Effect
from recov_env.core.tools.arguments import PROTOTYPE, Arguments, Parameters, copied
from recov_env.core.tools.schemas import ToolSchema
from recov_env.core.tools.signatures import Signature, problems_in
from recov_env.core.tools.tool import Function
from recov_env.tasks.live.task import API_VERSION, ApiVersions

_ToolName = Annotated[str, Field(description="A tool's name. Leave it out for all.")]
_CURRENT = "The current version. Once older ones are retired, every call must give it."


class RejectedCallError(ValueError):
    """A real error: a suite's tool has refused a call, and changed nothing.

    The classifier takes a ValueError for the caller's mistake, whatever words it quotes.
    """


class FunctionTemplate:
    def __init__(self, name: str, doc: str | None, parameters: Sequence[inspect.Parameter]) -> None:
        self.name, self._doc, self._signature = name, doc, inspect.Signature(parameters)
        self._annotations = {each.name: each.annotation for each in parameters}
        self._prototype = self._named(lambda *args, **kwargs: None)
        self._parameters = Parameters(self._prototype)

    def function(self, body: Callable[[Arguments], Any]) -> Function:
        """`body` gets the parsed arguments."""

        def function(*args: Any, **kwargs: Any) -> Any:
            return body(self.parse(args, kwargs))

        vars(function)[PROTOTYPE] = self._prototype
        return self._named(function)

    def _named(self, function: Function) -> Function:
        function.__name__ = function.__qualname__ = self.name
        function.__doc__, function.__annotations__ = self._doc, self._annotations.copy()
        vars(function)["__signature__"] = self._signature
        return function

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(self._prototype)

    def parse(self, args: Sequence[Any], kwargs: Arguments) -> dict[str, Any]:
        """Copies of the arguments, as their annotated types, by name and with defaults."""
        try:
            args, kwargs = self.signature.parse(args, kwargs)
        except ValidationError as error:
            raise RejectedCallError(problems_in(error)) from None
        parameters = self._parameters
        given = {**parameters.defaults, **(parameters.given(args, kwargs) or {})}
        return {name: copied(given[name]) for name in (*parameters.names, *given)}


class Helpers:
    def __init__(
        self, schemas: Mapping[str, ToolSchema], versions: ApiVersions | None = None
    ) -> None:
        self._schemas, self._versions = schemas, versions

    def refresh_credentials(self) -> str:
        """Get new credentials for all the tools."""
        return "The credentials are new."

    def describe_tools(self, tool: _ToolName = "") -> dict[str, Any]:
        """Read the current schema of one tool, or else of all."""
        if tool and tool not in self._schemas:
            raise RejectedCallError(unknown("tool", tool, self._schemas))
        found = {name: copied(self._schemas[name].schema) for name in self._listed(tool)}
        if self._versions:
            current = {"type": "string", "enum": [self._versions.read()], "description": _CURRENT}
            for schema in found.values():
                if API_VERSION in schema["properties"]:
                    schema["properties"][API_VERSION] = copied(current)
        return found

    def _listed(self, tool: str) -> list[str]:
        """A helper with the very schema of its tool is not listed again."""
        firsts = {id(each.schema): name for name, each in reversed(list(self._schemas.items()))}
        return [tool] if tool else [name for name in self._schemas if name in firsts.values()]


@dataclass(frozen=True)
class Operation:
    schema: ToolSchema
    code: Function  # its first parameter is the database or the service
    effect: Effect
    fallback: str | None = None
    check: str | None = None

    @property
    def name(self) -> str:
        return self.schema.name

    @functools.cached_property
    def schemas(self) -> dict[str, ToolSchema]:
        """Its own, and those of its fallback and its check."""
        descriptions = {
            self.name: self.schema.description,
            self.fallback: f"Does the same as {self.name}, on a backup server.",
            self.check: f"Gives the result of {self.name} with these arguments if that has taken "
            "effect, and otherwise false.",
        }
        return {n: ToolSchema(n, text, self.schema.schema) for n, text in descriptions.items() if n}

    @functools.cached_property
    def declarations(self) -> dict[str, FunctionTemplate]:
        """For each of `schemas`."""
        _, *parameters = inspect.signature(self.code, eval_str=True).parameters.values()
        docs = {name: each.description for name, each in self.schemas.items()}
        docs[self.name] = inspect.getdoc(self.code) or ""
        return {name: FunctionTemplate(name, doc, parameters) for name, doc in docs.items()}

    def parse(self, args: Sequence[Any], kwargs: Arguments) -> Arguments:
        return self.declarations[self.name].parse(args, kwargs)
