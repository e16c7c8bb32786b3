"""Tools as the agent is told of them: the five controls, the helpers of a step, and drift."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from recov_env._util.json_values import JsonSchema
from recov_env.core.actions import ACTION_TABLE, Action, price_of

_HOLD_OLD_NAMES = ("$ref", "allOf", "anyOf", "oneOf")


class ToolSchema(NamedTuple):
    name: str
    description: str
    schema: Mapping[str, Any]  # the JSON Schema of its arguments

    @classmethod
    def taking(cls, name: str, description: str, *required: str, **parameters: str) -> Self:
        """A tool whose arguments are strings, given with their descriptions."""
        properties = {
            key: {"type": "string", "description": text} for key, text in parameters.items()
        }
        schema = {"type": "object", "properties": properties, "required": list(required)}
        return cls(name, description, schema)

    @classmethod
    def from_openai(cls, entry: Mapping[str, Any]) -> Self:
        function = entry.get("function", entry)
        schema = function.get("parameters") or {"type": "object"}
        tool = cls(function["name"], function.get("description", ""), schema)
        if not all(isinstance(each, dict | bool) for each in schema.get("properties", {}).values()):
            raise TypeError("a parameter's schema is not an object")
        return tool

    def to_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}

    @property
    def parameters(self) -> Mapping[str, Any]:
        return JsonSchema(self.schema).properties

    @property
    def required(self) -> list[str]:
        return JsonSchema(self.schema).required

    def fallback(self, name: str) -> "ToolSchema":
        return ToolSchema(
            name,
            f"Fallback for {self.name}: does the same, for {price_of(Action.FALLBACK)}.",
            self.schema,
        )

    def check(self, name: str) -> "ToolSchema":
        text = f"Check for {self.name}: tells whether a call with these arguments landed."
        return ToolSchema(name, text, self.schema)

    def at_version(self, version: int) -> "ToolSchema":
        """The tool after its schema has drifted: every argument is renamed."""
        if version == 1:
            return self
        tool = self.renamed(
            {name: _renamed(name, version) for name in [*self.parameters, *self.required]}
        )
        if tool.required:
            return tool
        properties = {**tool.parameters, "api_version": {"type": "integer", "enum": [version]}}
        changes = {"properties": properties, "required": ["api_version"]}
        return self._replace(schema={**tool.schema, **changes})

    def renamed(self, names: Mapping[str, str]) -> "ToolSchema":
        rest = {key: each for key, each in self.schema.items() if key not in _HOLD_OLD_NAMES}
        properties = {names[name]: each for name, each in self.parameters.items()}
        required = [names.get(name, name) for name in self.required]
        return self._replace(schema=rest | {"properties": properties, "required": required})

    def arguments_at(self, version: int, arguments: Mapping[str, Any]) -> dict[str, Any]:
        renamed = {_renamed(name, version): value for name, value in arguments.items()}
        if version > 1 and not self.required:
            renamed["api_version"] = version
        return renamed


def _renamed(name: str, version: int) -> str:
    return name if version == 1 else f"{name}_v{version}"


_ARGUMENTS = {
    Action.FINISH: {"answer": "The values asked for, if any."},
    Action.GIVE_UP: {"reason": "Why."},
}
CONTROLS = {
    action: ToolSchema.taking(*row.control, **_ARGUMENTS.get(action, {}))
    for action, row in ACTION_TABLE.items()
    if row.control
}
CONTROL_ACTIONS = {tool.name: action for action, tool in CONTROLS.items()}

# Stands for a numeric action that has nothing to act on. It is never listed to an agent.
IDLE = "idle"
