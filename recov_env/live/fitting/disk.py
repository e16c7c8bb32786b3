"""A table of numbers that DuckDB sorts in bounded memory, spilling to a temporary folder."""

import itertools
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import duckdb
import numpy as np

_SETTINGS: dict[str, Any] = {"memory_limit": "64MB", "threads": 1}
_WRITTEN, _FETCHED = 32_768, 1024  # rows at a time


class Numbering(dict[Hashable, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))


class Table:
    """The table `calls`. A missing float is None on its way in, and on its way out."""

    def __init__(self, database: duckdb.DuckDBPyConnection, types: Mapping[str, type]) -> None:
        self._database, self._types = database, types
        self._waiting: dict[str, list[Any]] = {name: [] for name in types}
        self._write("CREATE TABLE calls AS")

    def fill(self, batches: Iterable[Iterable[Iterable[Any]]]) -> None:
        """Each batch has the values of each column."""
        for batch in batches:
            for waiting, values in zip(self._waiting.values(), batch, strict=True):
                waiting += values
            if len(waiting) >= _WRITTEN:
                self._write("INSERT INTO calls")
        self._write("INSERT INTO calls")

    def _write(self, statement: str) -> None:
        arrays: dict[str, Any] = {
            name: np.array(self._waiting[name], kind) for name, kind in self._types.items()
        }
        self._database.register("batch", arrays).execute(f"{statement} FROM batch")
        self._waiting = {name: [] for name in self._types}

    def run(self, statement: str) -> Any:
        """Its first row, or None."""
        return self._database.execute(statement).fetchone()

    def rows(self, query: str) -> Iterator[Any]:
        """Streams them, until the next statement."""
        found = self._database.execute(query)
        return itertools.chain.from_iterable(iter(lambda: found.fetchmany(_FETCHED), []))


@contextmanager
def table_of(**types: type) -> Iterator[Table]:
    with tempfile.TemporaryDirectory(prefix="recov-fit-") as folder:
        try:
            with closing(duckdb.connect(config=_SETTINGS | {"temp_directory": folder})) as database:
                database.execute("SET enable_progress_bar = false")
                yield Table(database, types)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).partition("\n")[0]
            raise OSError(f"cannot sort the log in the temporary folder: {cause}") from None
