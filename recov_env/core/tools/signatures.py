"""A function's signature as a tool's schema, and a model's JSON as its arguments."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ArgsKwargs

from recov_env.core.tools.arguments import Arguments, copied, prototype_of
from recov_env.core.tools.functions import disguised
from recov_env.core.tools.schemas import ToolSchema
from recov_env.core.tools.tool import Function, name_of

_DEEPEST = 100  # levels in a schema


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, function: Function) -> None:
        prototype = prototype_of(function)
        self._reader = _Reader(function) if prototype is None else _shared_reader(prototype)

    def schema(self) -> ToolSchema:
        shared = self._reader.schema
        return shared._replace(schema=copied(shared.schema, _DEEPEST))

    def parse(self, args: Sequence[Any], kwargs: Arguments) -> tuple[Sequence[Any], Arguments]:
        """The same arguments, as the annotated types. Raises ValidationError."""
        args, kwargs = self._reader.adapter.validate_python(ArgsKwargs(tuple(args), dict(kwargs)))
        return args, kwargs


class _Reader:
    """A function's adapter and schema, which take longer to build than an episode to play."""

    def __init__(self, function: Function) -> None:
        self._function = disguised(lambda *args, **kwargs: (args, kwargs), function)

    @functools.cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(cast(Any, self._function))

    @functools.cached_property
    def schema(self) -> ToolSchema:
        name = name_of(self._function)
        try:
            schema = self.adapter.json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise ValueError(f"the arguments of {name} cannot be given as JSON: {cause}") from None
        if schema.get("type") != "object":
            raise ValueError(f"{name} must take all its arguments by name, for a model to call it")
        return ToolSchema(name, inspect.cleandoc(self._function.__doc__ or ""), schema)


_shared_reader = functools.lru_cache(maxsize=1024)(_Reader)


def problems_in(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
