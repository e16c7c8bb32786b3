"""JSON values: places in them, as paths such as `items.0.id`, and what their schemas say."""

import copy
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import unquote

Form = dict[str, Any]

_MOST_FORMS = 64  # choices within choices multiply


def value_in(whole: Any, path: str) -> Any:
    try:
        for key in path.split(".") if path else ():
            whole = whole[int(key) if isinstance(whole, list) else key]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"there is nothing at {path!r}") from None
    return whole


def with_value(whole: Any, path: str, value: Any) -> Any:
    """A copy with one place changed. It shares all that is not on the path."""
    if not path:
        return value
    key, _, rest = path.partition(".")
    changed = copy.copy(whole)
    changed[int(key) if isinstance(whole, list) else key] = with_value(
        value_in(whole, key), rest, value
    )
    return changed


def leaves(whole: Any, path: str = "") -> Iterator[tuple[str, str | int | float]]:
    """Each string and number as (path, value), less those under a key that is empty or dotted."""
    if isinstance(whole, dict | list):
        for key, item in whole.items() if isinstance(whole, dict) else enumerate(whole):
            if key != "" and "." not in str(key):
                yield from leaves(item, f"{path}.{key}".removeprefix("."))
    elif isinstance(whole, str | int | float) and not isinstance(whole, bool):
        yield path, whole


class JsonSchema:
    """A part of a schema. It never raises: what it cannot read or follow says nothing."""

    def __init__(self, node: object = None, root: object = None) -> None:
        self._node, self._root = node, node if root is None else root

    @functools.cached_property
    def forms(self) -> list[Form]:
        """The schema's alternatives (`anyOf`, `oneOf`), with `$ref` and `allOf` merged in."""
        return list(itertools.islice(self._forms([self._node], {}, frozenset()), _MOST_FORMS))

    def get(self, keyword: str, otherwise: Any = None) -> Any:
        return next((form[keyword] for form in self.forms if keyword in form), otherwise)

    @property
    def properties(self) -> dict[str, Any]:
        return {name: node for form in self.forms for name, node in _properties(form).items()}

    @property
    def required(self) -> list[str]:
        """The properties that every form needs."""
        first, *others = map(_required, self.forms)
        return [name for name in first if all(name in other for other in others)]

    @property
    def choices(self) -> list[Any] | None:
        """The values that it allows apart from null, if it lists them all."""
        listed = [choices_of(form) for form in self.forms if form.get("type") != "null"]
        if not listed or not all(listed):
            return None
        return [choice for each in listed for choice in each if choice is not None]

    def part(self, node: object) -> Self:
        return type(self)(node, self._root)

    def child(self, key: str | int) -> Self:
        """The schema of an object's property, or of an array's item."""
        nodes = [node for form in self.forms if (node := _child(form, key)) is not None]
        return self.part(nodes[0] if len(nodes) == 1 else {"anyOf": nodes})

    def _forms(self, pending: list[Any], form: Form, followed: frozenset[str]) -> Iterator[Form]:
        while pending:
            node, *pending = pending
            if not isinstance(node, Mapping):
                continue
            form = _merged(form, node)
            if isinstance(ref := node.get("$ref"), str) and ref not in followed:
                pending, followed = [self._target(ref), *pending], followed | {ref}
            pending += _listed(node.get("allOf"))
            types = [{"type": name} for name in _listed(node.get("type"))]
            if branches := _listed(node.get("anyOf")) or _listed(node.get("oneOf")) or types:
                for branch in branches:
                    yield from self._forms([branch, *pending], form, followed)
                return
        yield form

    def _target(self, ref: str) -> object:
        document, *keys = unquote(ref).split("/")
        node: Any = self._root if document == "#" else None  # other documents are never fetched
        try:
            for key in keys:
                name = key.replace("~1", "/").replace("~0", "~")
                node = node[int(name) if isinstance(node, list) else name]
        except (LookupError, TypeError, ValueError):
            return None
        return node


def choices_of(form: Form) -> list[Any]:
    return [form["const"]] if "const" in form else _listed(form.get("enum"))


def _merged(outer: Form, inner: Mapping[str, Any]) -> Form:
    form = {**inner, **outer}
    for keyword in ("$ref", "allOf", "anyOf", "oneOf"):
        form.pop(keyword, None)
    if not isinstance(form.get("type"), str):
        form.pop("type", None)
    if "properties" in outer and "properties" in inner:
        form["properties"] = _properties(inner) | _properties(outer)
    if "required" in outer and "required" in inner:
        form["required"] = list(dict.fromkeys(_required(outer) + _required(inner)))
    return form


def _child(form: Form, key: str | int) -> object:
    if isinstance(key, str):
        others = form.get("additionalProperties")
        return _properties(form).get(key, others if isinstance(others, Mapping) else None)
    first = _listed(form.get("prefixItems")) or _listed(form.get("items"))
    return first[key] if key < len(first) else form.get("items")


def _properties(form: Mapping[str, Any]) -> dict[str, Any]:
    properties = form.get("properties")
    return properties if isinstance(properties, dict) else {}


def _required(form: Mapping[str, Any]) -> list[str]:
    return [name for name in _listed(form.get("required")) if isinstance(name, str)]


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []
