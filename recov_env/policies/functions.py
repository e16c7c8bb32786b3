"""A tool as a Python function, with the name, signature and docstring that frameworks read."""

import functools
import inspect
import keyword
import operator
import re
from collections.abc import Callable, Mapping
from types import GenericAlias
from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict  # pydantic refuses the one in Python 3.11

from recov_env._util.json_schema import Form, JsonSchema, choices_of
from recov_env.core.tools import ToolSchema
from recov_env.envs.live.interface import Function

_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": type(None),
}
_DEEPEST = 4  # levels that get a type, since a schema can hold itself


def as_function(
    tool: ToolSchema, call: Callable[[str, dict[str, Any]], Any], is_async: bool
) -> Function:
    """It takes any arguments, whatever its signature says: the episode is their judge."""
    schema, names = JsonSchema(tool.schema), _identifiers(tool)
    required = schema.required

    def function(*positional: Any, **named: Any) -> Any:
        places = [*names, *map(str, range(len(names), len(positional)))]
        given = dict(zip(places, positional, strict=False)) | named
        return call(tool.name, {names.get(name, name): value for name, value in given.items()})

    async def coroutine(*positional: Any, **named: Any) -> Any:
        return function(*positional, **named)

    children = {identifier: schema.child(name) for identifier, name in names.items()}
    parameters = [
        _parameter(identifier, children[identifier], name in required)
        for identifier, name in names.items()
    ]
    lines = [
        f"    {identifier}: {children[identifier].get('description', f'The {name}.')}"
        for identifier, name in names.items()
    ]
    made: Any = coroutine if is_async else function
    made.__name__ = made.__qualname__ = tool.name
    made.__doc__ = "\n".join(
        [tool.description or tool.name, *(["", "Args:", *lines] if lines else [])]
    )
    made.__signature__ = inspect.Signature(parameters, return_annotation=Any)
    made.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": Any}
    return made  # type: ignore[no-any-return]


def schema_as_bound(tool: ToolSchema) -> Mapping[str, Any]:
    """The tool's schema, with the names that its function has for the arguments."""
    names = _identifiers(tool)
    if all(identifier == name for identifier, name in names.items()):
        return tool.schema
    return tool.renamed({name: identifier for identifier, name in names.items()}).schema


def _identifiers(tool: ToolSchema) -> dict[str, str]:
    """Each argument's name after the one that Python can use for it, the required ones first."""
    parameters, required = tool.parameters, tool.required
    names: dict[str, str] = {}
    for name in sorted(parameters, key=lambda each: each not in required):
        plain = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
        identifier = name if name.isidentifier() else plain
        while keyword.iskeyword(identifier) or identifier in {*names, *parameters} - {name}:
            identifier += "_"
        names[identifier] = name
    return names


def _parameter(name: str, schema: JsonSchema, is_required: bool) -> inspect.Parameter:
    kind = _annotation(schema, _DEEPEST)
    place = inspect.Parameter.POSITIONAL_OR_KEYWORD
    if is_required:
        return inspect.Parameter(name, place, annotation=kind)
    return inspect.Parameter(name, place, default=schema.get("default"), annotation=kind | None)


def _annotation(schema: JsonSchema, depth: int) -> Any:
    kinds = [_type_of(form, schema.part(form), depth) for form in schema.forms]
    return Any if Any in kinds else functools.reduce(operator.or_, kinds)


def _type_of(form: Form, schema: JsonSchema, depth: int) -> Any:
    kind = _TYPES.get(form.get("type", "object" if "properties" in form else ""), Any)
    choices = () if form.get("type") == "null" else tuple(choices_of(form))
    if choices and all(isinstance(each, str | int | None) for each in choices):
        return Literal[choices]
    if kind is list and depth and isinstance(form.get("items"), dict):
        return GenericAlias(list, _annotation(schema.part(form["items"]), depth - 1))
    if kind is dict and depth and schema.properties:
        return _typed_dict(schema, depth - 1)
    return kind


def _typed_dict(schema: JsonSchema, depth: int) -> Any:
    fields, required = {}, schema.required
    for name in schema.properties:
        kind = _annotation(schema.child(name), depth)
        fields[name] = kind if name in required else NotRequired[kind | None]
    made = TypedDict("Fields", fields)  # type: ignore[misc]
    return with_config(ConfigDict(extra="allow"))(made)  # a framework must drop nothing
