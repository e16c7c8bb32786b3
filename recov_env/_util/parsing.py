"""JSON and YAML, without repeated keys or runaway nesting, and with errors that name the line."""

import itertools
import json
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import jiter
import yaml

_MAX_DEPTH = 100  # of lists and mappings within each other
MAX_YAML = 2**20  # characters, since PyYAML is slow
_MAX_YAML_NODES = 200_000  # with aliases expanded
_TOO_DEEP = f"nested too deeply: the limit is {_MAX_DEPTH} levels"
_NOT_BLANK = re.compile(r"\S")


def _shallow(value: Any) -> Any:
    level = [value]
    for _ in range(_MAX_DEPTH + 1):
        if not (nests := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [v for each in nests for v in (each.values() if isinstance(each, dict) else each)]
    raise RecursionError


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(mapping, key=keys.count)!r} is given twice")
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def value_of_line(line: str) -> Any:
    """Reads a usual JSON line quickly. None leaves it to `json_values`, which names the error."""
    try:
        value = jiter.from_json(line.encode(), catch_duplicate_keys=True, cache_mode="keys")
        return _shallow(value) if line.count("{") + line.count("[") > _MAX_DEPTH else value
    except (ValueError, RecursionError):
        return None


def json_values(text: str, path: Path, line: int) -> Iterator[tuple[str, Any]]:
    """Each JSON value in `text`, as (where it stands, value). The text begins on that `line`."""
    first, start, end = line, 0, 0
    may_be_deep = text.count("{") + text.count("[") > _MAX_DEPTH
    while found := _NOT_BLANK.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        where = f"{path}, line {line}"
        try:
            value, end = _DECODER.raw_decode(text, start)
            yield where, _shallow(value) if may_be_deep else value
        except json.JSONDecodeError as error:
            broken = first + error.lineno - 1
            place = f"line {broken}, column" if broken != line else "column"
            problem = f"not valid JSON: {error.msg} ({place} {error.colno})"
            raise ValueError(f"{where}: {problem}") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{where}: {_plainly(error)}") from None


class _Loader(yaml.SafeLoader):
    """Safe YAML that refuses a repeated key and reads 1e-3 as a number, as YAML 1.2 does."""

    def construct_document(self, node: yaml.Node) -> Any:
        # A few aliases can stand for billions of values, so they are counted first.
        waiting, count = [node], 0
        while waiting:
            if isinstance(each := waiting.pop(), yaml.CollectionNode):
                is_mapping = isinstance(each, yaml.MappingNode)
                waiting += itertools.chain(*each.value) if is_mapping else each.value
                if (count := count + len(each.value)) > _MAX_YAML_NODES:
                    raise ValueError(f"too large: the limit is {_MAX_YAML_NODES:,} values")
        return super().construct_document(node)

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        # Stop early, since PyYAML takes seconds to reach Python's own limit.
        if self.flow_level > _MAX_DEPTH or len(self.indents) > _MAX_DEPTH:
            raise RecursionError
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        _unique_keys([(key.value, None) for key, _ in node.value if isinstance(key.value, str)])
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def document(text: str, path: Path) -> Any:
    """The one value in `text`, which must be JSON if that is the file's suffix."""
    try:
        return _shallow(_DECODER.decode(text) if path.suffix.lower() == ".json" else _yaml(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        unseen = "; the file has no-break spaces, so retype them" if "\xa0" in text else ""
        raise ValueError(f"{path}{line}: not valid YAML: {error.problem}{unseen}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {_plainly(error)}") from None


def _yaml(text: str) -> Any:
    with suppress(json.JSONDecodeError):  # JSON is YAML, but PyYAML misreads its tabs and emoji
        return _DECODER.decode(text)
    if len(text) > MAX_YAML:
        raise ValueError(f"too large for YAML: the limit is {MAX_YAML:,} characters; use JSON")
    return yaml.load(text, _Loader)


def _plainly(error: Exception) -> str:
    return _TOO_DEEP if isinstance(error, RecursionError) else str(error).partition("\n")[0]
