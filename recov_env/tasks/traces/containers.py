"""Logs that are neither JSON nor CSV, each read as the JSON values that it stands for."""

import datetime
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from recov_env._util import parsing
from recov_env._util.errors import require
from recov_env._util.files import MAX_RECORD, Complaint, read_lines

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Inspect compresses with Zstandard

Values = Iterator[tuple[str, Any]]  # each after where it stands

_SNIFFED = 20  # lines
# The common and combined formats of Apache and nginx, perhaps after a virtual host.
_ACCESS = re.compile(
    r'(?:\S+ )??(?P<client>\S+) \S+ \S+ \[(?P<timestamp>\d[^]]+)\] "(?P<method>[A-Z]+) '
    r'(?P<path>\S+)[^"]*" (?P<status>\d{3})\b'
)


def values_in(path: Path, broken: Complaint) -> Values | None:
    """None for a file of another kind."""
    if (suffix := path.suffix.lower()) == ".parquet":
        return _parquet_rows(path)
    if suffix == ".eval":
        return _inspect_samples(path)
    is_access_log = any(map(_ACCESS.match, itertools.islice(read_lines(path), _SNIFFED)))
    return _requests(path, broken) if is_access_log else None


def _requests(path: Path, broken: Complaint) -> Values:
    for number, line in enumerate(read_lines(path), 1):
        if found := _ACCESS.match(line):
            yield f"{path}, line {number}", found.groupdict()
        elif line.strip():
            broken(f"{path}, line {number}: not a request in an access log's format")


def _parquet_rows(path: Path) -> Values:
    require("parquet", "pyarrow")
    import pyarrow.parquet

    # A partitioned table keeps some columns in its folders' names, as in tool=refund/.
    folders = (unquote(name).partition("=") for name in path.parent.parts)
    shared = {column: value for column, is_one, value in folders if is_one}
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(4096) for row in batch.to_pylist())
            yield from ((f"{path}, row {n}", shared | _plain(row)) for n, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"cannot read {path} as Parquet: {error}") from None


def _plain(value: Any) -> Any:
    """As JSON would hold it. Parquet gives a map as pairs, and every row has every field."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        value = dict(value)
    if isinstance(value, dict):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return None if value != value else value  # pandas writes NaN for a missing number


def _inspect_samples(path: Path) -> Values:
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is in the archive twice, and the later one counts.
            for name, member in {each.filename: each for each in archive.infolist()}.items():
                if member.file_size > MAX_RECORD:
                    raise ValueError(f"{name} is over the limit of {MAX_RECORD:,} bytes")
                if name.startswith("samples/") and name.endswith(".json"):
                    yield from parsing.json_values(archive.read(member).decode(), path / name, 1)
    except Exception as error:  # each decompressor has an error of its own
        raise ValueError(f"cannot read {path} as a log of Inspect's: {error}") from None
