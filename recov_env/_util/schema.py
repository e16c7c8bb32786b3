"""The base of every record that users write by hand: tasks, noise and recipes."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from recov_env._util.errors import brief, unknown
from recov_env._util.files import read_document


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {value}")
    return value


def _refuse_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("must not be blank")
    return value


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context or Path()
    return folder / path.expanduser()


NearbyPath = Annotated[Path, AfterValidator(_beside_the_file)]  # from the file that names it
Probability = Annotated[
    float, Field(ge=0, le=1, allow_inf_nan=False), BeforeValidator(_refuse_bool)
]
Count = Annotated[int, Field(ge=1, le=10**18), BeforeValidator(_refuse_bool)]
Name = Annotated[str, Field(min_length=1), AfterValidator(_refuse_blank)]

_VERSION = TypeAdapter(Count)


class Lenient(BaseModel):
    """A frozen record that passes over unknown fields."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def parse(cls, data: object, where: str, folder: Path | None = None) -> Self:
        """Validate `data`, or raise a one-line ValueError that begins with `where`."""
        try:
            return cls.model_validate(data, context=folder)
        except ValidationError as error:
            raise ValueError(f"{where}: {_first_problem(error)}") from None


class Schema(Lenient):
    """A record that refuses unknown fields, and suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for name in data:
                if name not in _field_names(cls):
                    raise ValueError(unknown("field", name, _field_names(cls)))
        return data

    def changed(self, **options: Any) -> Self:
        """A validated copy, with each option that is not None in the place of its field."""
        given = {name: value for name, value in options.items() if value is not None}
        return self.parse(self.model_dump(exclude_unset=True) | given, "options")

    @classmethod
    def read_file(cls, path: Path, newest: int) -> Self:
        """Reads a YAML or JSON file, in a format version up to `newest`."""
        data = without_version(read_document(path), newest, str(path))
        return cls.parse(data, str(path), path.parent)


@functools.cache
def _field_names(schema: type[BaseModel]) -> dict[str, None]:
    return {field.alias or name: None for name, field in schema.__pydantic_fields__.items()}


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
    given = data.get("version", 1)
    try:
        version = _VERSION.validate_python(given)  # as any other count, so 1.0 and "1" will do
    except ValidationError:
        problem = f"version must be a whole number from 1, not {brief(given)}"
        raise ValueError(f"{where}: {problem}") from None
    if version > newest:
        raise ValueError(
            f"{where}: format version {version} is newer than this recov-env reads "
            f"(up to {newest}); upgrade recov-env"
        )
    return {name: value for name, value in data.items() if name != "version"}
