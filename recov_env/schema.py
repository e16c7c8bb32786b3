"""The base of every record that users write by hand: tasks, noise and recipes."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from recov_env.errors import brief, unknown


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {value}")
    return value


def _refuse_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("must not be blank")
    return value


Probability = Annotated[
    float, Field(ge=0, le=1, allow_inf_nan=False), BeforeValidator(_refuse_bool)
]
Count = Annotated[int, Field(ge=1), BeforeValidator(_refuse_bool)]
Name = Annotated[str, Field(min_length=1), AfterValidator(_refuse_blank)]


class Schema(BaseModel):
    """A frozen record that refuses unknown fields, and suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for name in data:
                if name not in cls.__pydantic_fields__:
                    raise ValueError(unknown("field", name, cls.__pydantic_fields__))
        return data

    @classmethod
    def parse(cls, data: object, where: str) -> Self:
        """Validate `data`, or raise a one-line ValueError that begins with `where`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise ValueError(f"{where}: {_first_problem(error)}") from None


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        cause = "is required"
    elif problem["type"] == "model_type":
        cause = f"must be a mapping, not {brief(problem['input'])}"
    elif problem["type"] == "tuple_type":
        cause = f"must be a list, not {brief(problem['input'])}"
    else:
        cause = f"{problem['msg'].replace('Input should', 'must')}, not {brief(problem['input'])}"
    return f"{path.removeprefix('.')}: {cause}" if path else cause


def without_version(data: object, newest: int, where: str) -> object:
    """Check and remove a stored record's optional `version` field."""
    if not isinstance(data, Mapping):
        return data
    version = data.get("version", 1)
    if isinstance(version, bool) or not isinstance(version, int) or version < 1:
        raise ValueError(f"{where}: version must be a whole number from 1, not {brief(version)}")
    if version > newest:
        raise ValueError(
            f"{where}: format version {version} is newer than this recov-env reads "
            f"(up to {newest}); upgrade recov-env"
        )
    return {name: value for name, value in data.items() if name != "version"}
