"""Reading files as people save them, and writing files whole or not at all."""

import codecs
import json
import os
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

StrPath = str | os.PathLike[str]
Complaint = Callable[[str], object]

_BLANK = re.compile(r"\s*")


def read_text(path: Path) -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark, with any style of line ending."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path}: not UTF-8 text; save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(mapping, key=keys.count)!r} is given twice")
    return mapping


def files_in(path: Path, *patterns: str) -> list[Path]:
    """The file at `path`, or the matching files anywhere in the folder there."""
    if path.is_file():
        return [path]
    files = sorted(file for pattern in patterns for file in path.rglob(pattern) if file.is_file())
    if not files:
        raise ValueError(f"{path} must be a file, or a folder with {' or '.join(patterns)} files")
    return files


def read_records(path: Path, on_broken_line: Complaint | None = None) -> Iterator[tuple[str, Any]]:
    """Each record of a JSON Lines file or a JSON array, after where in the file it stands."""
    for where, value in read_values(path, on_broken_line):
        if isinstance(value, list):
            yield from ((f"{where}, item {n}", item) for n, item in enumerate(value, 1))
        else:
            yield where, value


def read_values(path: Path, on_broken_line: Complaint | None = None) -> Iterator[tuple[str, Any]]:
    """Each JSON value in a file. With `on_broken_line`, JSON Lines are read on past a bad one."""
    text = read_text(path)
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)
    line, counted, end = 1, 0, 0
    while (start := _skip_blank(text, end)) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        where = f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            problem = f"{where}: {_json_problem(error, line)}"
            end = text.find("\n", start) % (len(text) + 1)
            spans_lines = text[start:end].strip() in ("{", "[")
            if on_broken_line is None or spans_lines:
                raise ValueError(problem) from None
            on_broken_line(problem)
        else:
            yield where, value


def _json_problem(error: Exception, line: int) -> str:
    if isinstance(error, json.JSONDecodeError):
        place = f"line {error.lineno}, " if error.lineno != line else ""
        return f"not valid JSON: {error.msg} ({place}column {error.colno})"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)


def _skip_blank(text: str, start: int) -> int:
    blank = _BLANK.match(text, start)
    assert blank is not None
    return blank.end()


class _Loader(yaml.SafeLoader):
    """Safe YAML that refuses a repeated key and reads 1e-3 as a number, as YAML 1.2 does."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        _unique_keys([(key.value, None) for key, _ in node.value if isinstance(key.value, str)])
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def read_document(path: Path) -> Any:
    """The one value in a JSON file, or in a YAML file under any other suffix."""
    text = read_text(path)
    if not text.strip():
        raise ValueError(f"{path} is empty")
    try:
        if path.suffix.lower() == ".json":
            return json.loads(text, object_pairs_hook=_unique_keys)
        return yaml.load(text, _Loader)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except RecursionError:
        raise ValueError(f"{path}: nested too deeply") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` only if the block succeeds."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")
