"""One tool of a suite, apart from the state that it works on."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from recov_env.core.calls.arguments import Arguments
from recov_env.core.calls.signatures import Signature, problems_in
from recov_env.core.calls.tool import Function
from recov_env.core.task import Effect
from recov_env.core.tools import ToolSchema


class RequestError(Exception):
    """A real error: a suite's tool has refused a call, and changed nothing."""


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
    def signature(self) -> inspect.Signature:
        _, *parameters = inspect.signature(self.code, eval_str=True).parameters.values()
        return inspect.Signature(parameters)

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

    def function(self, name: str, body: Callable[[Arguments], Any]) -> Function:
        """A typed function with one of the names in `schemas`. `body` gets parsed arguments."""

        def function(*args: Any, **kwargs: Any) -> Any:
            return body(self.parse(args, kwargs))

        function.__name__ = function.__qualname__ = name
        is_own = name == self.name
        function.__doc__ = inspect.getdoc(self.code) if is_own else self.schemas[name].description
        function.__annotations__ = {n: p.annotation for n, p in self.signature.parameters.items()}
        vars(function)["__signature__"] = self.signature
        return function

    @functools.cached_property
    def _parser(self) -> Signature:
        return Signature(self.function(self.name, dict))

    def parse(self, args: Sequence[Any], kwargs: Arguments) -> Arguments:
        """Copies of the arguments, as their annotated types, by name and with defaults."""
        try:
            args, kwargs = self._parser.parse(args, kwargs)
        except ValidationError as error:
            raise RequestError(problems_in(error)) from None
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return copy.deepcopy(bound.arguments)
