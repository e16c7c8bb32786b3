"""A suite's typed function, read once, from which each episode makes a function of its own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from recov_env.core.calls.arguments import PROTOTYPE, Arguments, Parameters, copied
from recov_env.core.calls.signatures import Signature, problems_in
from recov_env.core.calls.tool import Function


class RejectedCallError(ValueError):
    """A real error: a suite's tool has refused a call, and changed nothing.

    The classifier takes a ValueError for the caller's mistake, whatever words it quotes.
    """


class Declaration:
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
