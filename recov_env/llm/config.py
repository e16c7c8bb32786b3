"""The .yaml file that describes a language model policy."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from recov_env.files import read_document
from recov_env.schema import Count, Name, Schema, without_version

VERSION = 1

_ONLY_FOR = {
    "openai": {"base_url", "api_key_env", "timeout", "retries", "request"},
    "transformers": {"device", "dtype"},
}
# These say how the model is reached, not what it answers, so a run may resume with others.
_LOGISTICS = {"base_url", "api_key_env", "timeout", "retries", "concurrency", "device"}


class LlmConfig(Schema):
    backend: Literal["openai", "transformers"]
    model: Name
    mode: Literal["native", "prompted", "decision"] = "native"
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0
    max_tokens: Count = 1024
    concurrency: Count = 8

    base_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    api_key_env: str = "OPENAI_API_KEY"
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 120.0
    retries: Annotated[int, Field(ge=0)] = 4
    request: Mapping[str, JsonValue] = {}  # more fields for the request's body; null removes one

    device: Name | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(without_version(read_document(path), VERSION, str(path)), str(path))

    @model_validator(mode="after")
    def _use_every_field(self) -> Self:
        for backend, fields in _ONLY_FOR.items():
            if backend != self.backend and (stray := sorted(fields & self.model_fields_set)):
                raise ValueError(f"{stray[0]} is for the {backend} back end only")
        if not (self.api_key_env.isidentifier() and self.api_key_env.isupper()):
            # Not shown, since it is likely to be the key itself.
            raise ValueError("api_key_env must be the name of a variable, such as OPENAI_API_KEY")
        return self

    def identity(self) -> str:
        digest = hashlib.sha256(self.model_dump_json(exclude=_LOGISTICS).encode()).hexdigest()
        return f"{self.model} {self.mode} {digest[:16]}"
