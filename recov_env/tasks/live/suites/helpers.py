"""The two tools that every suite has, for faults of credentials and of a schema."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from recov_env._util.errors import unknown
from recov_env.core.tools.arguments import copied
from recov_env.core.tools.schemas import ToolSchema
from recov_env.tasks.live.task import API_VERSION, ApiVersions
from recov_env.tasks.operation import RejectedCallError

_ToolName = Annotated[str, Field(description="A tool's name. Leave it out for all.")]
_CURRENT = "The current version. Once older ones are retired, every call must give it."


class Helpers:
    def __init__(
        self, schemas: Mapping[str, ToolSchema], versions: ApiVersions | None = None
    ) -> None:
        self._schemas, self._versions = schemas, versions

    def refresh_credentials(self) -> str:
        """Get new credentials for all the tools."""
        return "The credentials are new."

    def describe_tools(self, tool: _ToolName = "") -> dict[str, Any]:
        """Read the current schema of one tool, or else of all."""
        if tool and tool not in self._schemas:
            raise RejectedCallError(unknown("tool", tool, self._schemas))
        found = {name: copied(self._schemas[name].schema) for name in self._listed(tool)}
        if self._versions:
            current = {"type": "string", "enum": [self._versions.read()], "description": _CURRENT}
            for schema in found.values():
                if API_VERSION in schema["properties"]:
                    schema["properties"][API_VERSION] = copied(current)
        return found

    def _listed(self, tool: str) -> list[str]:
        """The tools to describe. A helper with the very schema of its tool is not listed again."""
        firsts = {id(each.schema): name for name, each in reversed(list(self._schemas.items()))}
        return [tool] if tool else [name for name in self._schemas if name in firsts.values()]
