"""One tool of a suite, apart from the state that it works on."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recov_env.core.calls.arguments import Arguments
from recov_env.core.calls.tool import Function
from recov_env.core.task import Effect
from recov_env.core.tools import ToolSchema
from recov_env.tasks.suites.live.declaration import Declaration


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
    def declarations(self) -> dict[str, Declaration]:
        """For each of `schemas`."""
        _, *parameters = inspect.signature(self.code, eval_str=True).parameters.values()
        docs = {name: each.description for name, each in self.schemas.items()}
        docs[self.name] = inspect.getdoc(self.code) or ""
        return {name: Declaration(name, doc, parameters) for name, doc in docs.items()}

    def parse(self, args: Sequence[Any], kwargs: Arguments) -> Arguments:
        return self.declarations[self.name].parse(args, kwargs)
