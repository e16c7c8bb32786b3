"""How a service's schemas change, while the tool list that an agent was given stays the same."""

from recov_env._util.hashing import fraction
from recov_env.core.calls.arguments import Arguments

API_VERSION = "api_version"  # an optional parameter of each tool


class ApiVersions:
    """The versions that have come out in one episode. Only reading the schema tells the latest.

    One comes out with each error that may be a change of schema, so that reading it does not give
    away the cause of an unexplained error. A real change also retires its tool's older versions.
    """

    def __init__(self, *key: object) -> None:
        self._key, self._names = key, list[str]()
        self.last_read: str | None = None
        self.release()

    def release(self) -> int:
        """Gives the new version's number."""
        number = len(self._names)
        self._names.append(f"v{number + 1}-{int(fraction('api', number, *self._key) * 16**4):04x}")
        return number

    def read(self) -> str:
        self.last_read = self._names[-1]
        return self.last_read

    def is_older(self, arguments: Arguments, number: int) -> bool:
        """Whether a call is for a version before that one. One that names none is."""
        return str(arguments.get(API_VERSION)).strip().lower() not in self._names[number:]
