"""The declaration of a built-in tool or a Domain's: a typed function, read once."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from recov_env.core.plans.task import Effect
from recov_env.core.tools.arguments import PROTOTYPE, Arguments, Parameters, copied
from recov_env.core.tools.schemas import ToolSchema
from recov_env.core.tools.signatures import Signature, problems_in
from recov_env.core.tools.tool import Function


class RejectedCallError(ValueError):
    """A real error: a suite's tool has refused a call, and changed nothing.

    The classifier takes a ValueError for the caller's mistake, whatever words it quotes.
    """


class FunctionTemplate:
    """A name, a docstring and parameters, from which each episode makes a function of its own."""

    def __init__(self, name: str, doc: str | None, parameters: Sequence[inspect.Parameter]) -> None:
        self.name, self._doc, self._signature = name, doc, inspect.Signature(parameters)
        self._annotations = {each.name: each.annotation for each in parameters}
        self._prototype = self._named(lambda *args, **kwargs: None)
        self._parameters = Parameters(self._prototype)

    def function(self, body: Callable[[Arguments], Any]) -> Function:
        """A new function with this name and signature, which gives `body` its parsed arguments."""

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


@dataclass(frozen=True)
class Operation:
    """One tool, apart from the state that it works on."""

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
        """The schemas of the tool, its fallback and its check, by name."""
        descriptions = {
            self.name: self.schema.description,
            self.fallback: f"Does the same as {self.name}, on a backup server.",
            self.check: f"Gives the result of {self.name} with these arguments if that has taken "
            "effect, and otherwise false.",
        }
        return {n: ToolSchema(n, text, self.schema.schema) for n, text in descriptions.items() if n}

    @functools.cached_property
    def declarations(self) -> dict[str, FunctionTemplate]:
        """A function template for each of `schemas`."""
        parameters = _after_the_state(self.code)
        docs = {name: each.description for name, each in self.schemas.items()}
        docs[self.name] = inspect.getdoc(self.code) or ""
        return {name: FunctionTemplate(name, doc, parameters) for name, doc in docs.items()}

    def parse(self, args: Sequence[Any], kwargs: Arguments) -> Arguments:
        return self.declarations[self.name].parse(args, kwargs)


def schema_of(code: Function) -> dict[str, Any]:
    """The JSON Schema of the arguments that follow a tool's state."""
    parameters = _after_the_state(code)
    for each in (each for each in parameters if each.annotation is each.empty):
        raise TypeError(f"tool {code.__name__}: {each.name} needs a type annotation")
    schema = FunctionTemplate(code.__name__, None, parameters).signature.schema().schema
    for argument in schema["properties"].values():
        argument.pop("title", None)  # which early releases of pydantic always add
    return {key: value for key, value in schema.items() if key != "additionalProperties"}


def _after_the_state(code: Function) -> list[inspect.Parameter]:
    return list(inspect.signature(code, eval_str=True).parameters.values())[1:]
