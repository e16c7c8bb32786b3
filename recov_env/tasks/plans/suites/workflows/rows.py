"""Seeded rows for the domains' databases."""

from random import Random
from sqlite3 import Connection

ROWS = 5  # a task's own records stand among those of four others


def ids(rng: Random, count: int) -> list[list[int]]:
    """For each of ROWS records, `count` ids that tell nothing of each other."""
    drawn = rng.sample(range(10_000, 100_000), ROWS * count)
    return [drawn[row::ROWS] for row in range(ROWS)]


def price(rng: Random, least: int, most: int) -> float:
    return rng.randrange(100 * least, 100 * most) / 100


def code(rng: Random, length: int) -> str:
    return "".join(rng.choices("ABCDEFGHJKLMNPQRSTUVWXYZ23456789", k=length))


def email(rng: Random) -> str:
    return f"user.{code(rng, 5).lower()}@example.com"


def insert(db: Connection, **rows: tuple[object, ...]) -> None:
    """One row into each of the named tables."""
    for table, row in rows.items():
        db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
