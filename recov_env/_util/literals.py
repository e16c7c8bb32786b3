"""JSON and Python literals in a model's text, read in bounded time and never run."""

import ast
import json
import re
import warnings
from typing import Any

MAX_DEPTH = 110  # room for a call around the deepest arguments that a task can have
MAX_REPAIRED = 8000  # characters; only valid JSON may be longer

as_json = json.JSONEncoder(ensure_ascii=False).encode
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings
_PIECES = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[\[\]{}()]""", re.DOTALL)
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_WORDS = {"true": True, "false": False, "null": None}


def value_at(text: str, start: int) -> tuple[Any, int] | None:
    """The object or array that opens at `start`, and where it ends.

    Single quotes, bare keys, trailing commas and missing final brackets are forgiven.
    """
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return expression_at(text, start, start)
    return (value, end) if is_shallow(value, MAX_DEPTH) else None


def expression_at(text: str, start: int, bracket: int) -> tuple[Any, int] | None:
    """A Python literal or call from `start`, whose outer bracket opens at `bracket`.

    A call comes back as {"name": ..., "arguments": ...}, its positional arguments under "0", "1"...
    """
    source, end = _bracketed(text, bracket)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text[start:bracket] + source, mode="eval").body
        return (_call(tree) if isinstance(tree, ast.Call) else _literal(tree)), end
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _bracketed(text: str, start: int) -> tuple[str, int]:
    """The text up to the matching bracket, or else the last one, with any left open closed."""
    closers: list[str] = []
    end = start
    for piece in _PIECES.finditer(text, start, start + MAX_REPAIRED):
        if piece[0] in _CLOSERS:
            closers.append(_CLOSERS[piece[0]])
            if len(closers) > MAX_DEPTH:
                return "", start
        elif closers and piece[0] == closers[-1]:
            closers.pop()
            end = piece.end()
            if not closers:
                break
    return text[start:end] + "".join(reversed(closers)), end


def _call(node: ast.Call) -> dict[str, Any]:
    arguments = {str(index): _literal(value) for index, value in enumerate(node.args)}
    arguments |= {str(keyword.arg): _literal(keyword.value) for keyword in node.keywords}
    if list(arguments) == ["0"] and isinstance(arguments["0"], dict):
        arguments = arguments["0"]
    return {"name": ast.unparse(node.func), "arguments": arguments}


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Dict(keys, values):
            return {str(_literal(key)): _literal(v) for key, v in zip(keys, values, strict=True)}
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Name(word):
            return _WORDS.get(word, word)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -_small(number)
        case ast.Constant(int() | float() as number):
            return _small(number)
        case ast.Constant(str() | None as value):
            return value
    raise ValueError("not a literal")


def _small(number: float) -> float:
    if abs(number) > 1e300:  # Python refuses to print a huge integer
        raise ValueError("too large")
    return number


def is_shallow(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(is_shallow(item, depth - 1) for item in items)
