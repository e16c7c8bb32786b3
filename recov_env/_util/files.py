"""Reading files as people save them, and writing files whole or not at all.

A writer holds a lock beside its scratch file, which the system frees when the writer dies. A
process id alone would say nothing of a writer in another container, or on another machine.
"""

import errno
import hashlib
import io
import itertools
import json
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock

from recov_env._util import parsing

_SCRATCH = re.compile(r"\.partial-\d{1,9}-[0-9a-f]{6}-.+")
_LOCK = ".lock"

StrPath = str | os.PathLike[str]
Complaint = Callable[[str], object]

MAX_RECORD = 512 * 2**20  # characters in a line, or in JSON that spans lines

_BLOCK = 2**16  # bytes that are decoded at a time
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_TOO_LARGE = "{} is too large: the limit is {:,} characters for one record"
_ENCODINGS = ("utf-8", "windows-1252", "utf-16le", "utf-16be")  # the last two only with a mark


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """A path of the same suffix in the same folder, which is gone after the block."""
    _sweep(path.parent)
    scratch = path.with_name(f".partial-{os.getpid()}-{secrets.token_hex(3)}-{path.name}")
    lock = FileLock(_lock_of(scratch))
    try:
        with suppress(NotImplementedError):  # a file system with no locks
            lock.acquire()
        yield scratch
    finally:
        lock.release()
        _remove(scratch)


def _sweep(folder: Path) -> None:
    """Removes the scratch files of killed processes, which are those whose lock is free."""
    names = {path.name.removesuffix(_LOCK) for path in folder.glob(".partial-*")}
    for name in filter(_SCRATCH.fullmatch, names):
        with suppress(OSError, NotImplementedError):  # in use, or not ours to remove
            FileLock(_lock_of(folder / name)).acquire(blocking=False).lock.release()
            _remove(folder / name)


def _lock_of(scratch: Path) -> Path:
    return scratch.with_name(scratch.name + _LOCK)


def _remove(scratch: Path) -> None:
    scratch.unlink(missing_ok=True)
    _lock_of(scratch).unlink(missing_ok=True)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Opens a file as bytes, and decompresses it if need be."""
    from xopen import xopen  # most commands read no file

    try:
        with path.open("rb") as file:
            # A reader that looks ahead opens the file twice, and must not get half of a pipe.
            whole = file if file.seekable() else io.BytesIO(file.read())
            with xopen(whole, "rb", threads=0) as plain:
                yield plain
    except Exception as error:  # each decompressor has an error of its own
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def plain_name(path: Path) -> str:
    """A file's name in lower case, without a suffix of compression."""
    return (path.stem if path.suffix.lower() in _COMPRESSED else path.name).lower()


def _blocks(path: Path) -> Iterator[bytes]:
    """A file in pieces that end between two letters."""
    with _opened(path) as file:
        while block := bytearray(file.read(_BLOCK)):
            while not block[-2:].isascii() and (more := file.read(256)):
                block += more
            yield bytes(block)


def _decoded(path: Path) -> Iterator[str]:
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of what is refused here
    known: list[str] = []
    for block in _blocks(path):
        read = UnicodeDammit(block, known, user_encodings=_ENCODINGS[:2])
        known, text = [str(read.original_encoding)], str(read.unicode_markup)
        if known[0] not in _ENCODINGS or read.contains_replacement_characters or "\0" in text:
            raise ValueError(f"{path} is not UTF-8 text; save the file as UTF-8, if it is text")
        yield text


def read_lines(path: Path) -> Iterator[str]:
    """Stream UTF-8, Windows-1252, or UTF-16 with a byte order mark, with any line ending."""
    return itertools.chain.from_iterable(_lines_by_block(path))


def _lines_by_block(path: Path) -> Iterator[list[str]]:
    endings, unended = io.IncrementalNewlineDecoder(None, translate=True), io.StringIO()
    for text in map(endings.decode, _decoded(path)):
        first, *lines = io.StringIO(text).readlines() or [""]
        if unended.tell() + unended.write(first) > MAX_RECORD:
            raise ValueError(_TOO_LARGE.format(path, MAX_RECORD))
        if first.endswith("\n"):
            lines, unended = [unended.getvalue(), *lines], io.StringIO()
            unended.write("" if lines[-1].endswith("\n") else lines.pop())
            yield lines
    if last := unended.getvalue() + endings.decode("", final=True):
        yield [last]


def read_text(path: Path) -> str:
    return _joined(path, read_lines(path))


def _joined(path: Path, lines: Iterable[str]) -> str:
    text = io.StringIO()
    for line in lines:
        if text.tell() + text.write(line) > MAX_RECORD:
            raise ValueError(_TOO_LARGE.format(path, MAX_RECORD))
    return text.getvalue()


def file_digest(path: Path) -> str:
    with _opened(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def matching(folder: Path, *patterns: str, anywhere: bool = False) -> list[Path]:
    """A folder's files whose names match in any case, less the hidden ones that programs left."""
    return sorted(
        file
        for file in folder.glob("**/*" if anywhere else "*")
        if any(fnmatch(plain_name(file), pattern) for pattern in patterns)
        and not any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)
        and file.is_file()
    )


def files_in(path: Path, *patterns: str) -> list[Path]:
    """The file at `path`, or the matching files anywhere in the folder there."""
    if path.is_file():
        return [path]
    files = matching(path, *patterns, anywhere=True)
    if not files:
        raise ValueError(f"{path} must be a file, or a folder with {' or '.join(patterns)} files")
    return files


def read_records(path: Path, on_broken_line: Complaint | None = None) -> Iterator[tuple[str, Any]]:
    """Each record of a JSON Lines file or a JSON array, as (where it stands, record)."""
    for where, value in read_values(path, on_broken_line):
        if isinstance(value, list):
            yield from ((f"{where}, item {n}", item) for n, item in enumerate(value, 1))
        else:
            yield where, value


def read_values(path: Path, on_broken_line: Complaint | None = None) -> Iterator[tuple[str, Any]]:
    """Each JSON value in a file. JSON Lines are streamed, and can be read on past a bad line."""
    lines, is_first, name = read_lines(path), True, str(path)
    for number, line in enumerate(lines, 1):
        if (value := parsing.value_of_line(line)) is not None:
            yield f"{name}, line {number}", value
        elif line.isspace():
            continue
        else:
            try:
                values = list(parsing.json_values(line.rstrip(), path, number))
            except ValueError as error:
                goes_on = line.rstrip().endswith(("{", "[")) or line.lstrip().startswith("[")
                if on_broken_line and not (is_first and goes_on) and line.strip() not in "{[":
                    on_broken_line(str(error))
                    continue
                if not (is_first or goes_on):
                    raise
                whole = _joined(path, itertools.chain([line], lines))
                yield from parsing.json_values(whole, path, number)
            else:
                yield from values
        is_first = False


def read_document(path: Path) -> Any:
    """The one value in a JSON file, or in a JSON or YAML file under any other suffix."""
    if not (text := read_text(path)).strip():
        raise ValueError(f"{path} is empty")
    return parsing.document(text, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` only if the block succeeds."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _scratch_beside(path) as scratch:
            yield scratch
            scratch.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(f"cannot write {path}: {error.strerror}; free some space and rerun") from None


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json_bytes(value))
