"""The .yaml file that describes a language model policy."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from recov_env._util.files import file_digest
from recov_env._util.schema import Count, Name, NearbyPath, Schema
from recov_env.envs.chat.transcript import MAX_REPLIES

VERSION = 1

WEIGHTS = "adapter_model.safetensors"
_ONLY_FOR = {
    "openai": {"base_url", "api_key_env", "timeout", "retries", "request"},
    "transformers": {"device", "dtype", "adapter"},
}
# These say how the model is reached, not what it answers, so a run may resume with others.
_LOGISTICS = {"base_url", "api_key_env", "timeout", "retries", "concurrency", "device"}
_LOGISTICS |= {"retry_max_tokens"}  # it bears only on episodes that would be left out


class LlmConfig(Schema):
    backend: Literal["openai", "transformers"]
    model: Name
    mode: Literal["native", "prompted", "decision"] = "native"
    prompt: Literal["full", "brief"] = "full"
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0
    max_tokens: Count = 1024
    retry_max_tokens: Count | None = None  # for a reply that max_tokens has cut off
    score_cut_replies: bool = False
    max_replies: Count = MAX_REPLIES
    concurrency: Count = 8
    template: Mapping[str, JsonValue] = {}  # arguments of the chat template

    agent: Literal["plain", "critic", "reflect", "paladin"] = "plain"
    retrieval: Literal["embeddings", "lexical", "hybrid"] | None = None
    bank: NearbyPath | None = None  # more exemplars

    base_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    api_key_env: str = "OPENAI_API_KEY"
    timeout: Annotated[float, Field(gt=0, le=1e9, allow_inf_nan=False)] = 120.0
    retries: Annotated[int, Field(ge=0)] = 4
    request: Mapping[str, JsonValue] = {}  # more fields for the request's body; null removes one

    device: Name | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    adapter: NearbyPath | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.read_file(path, VERSION)

    @model_validator(mode="after")
    def _use_every_field(self) -> Self:
        for backend, fields in _ONLY_FOR.items():
            if backend != self.backend and (stray := sorted(fields & self.model_fields_set)):
                raise ValueError(f"{stray[0]} is for the {backend} back end only")
        if not (self.api_key_env.isidentifier() and self.api_key_env.isupper()):
            # Not shown, since it is likely to be the key itself.
            raise ValueError("api_key_env must be the name of a variable, such as OPENAI_API_KEY")
        if self.retry_max_tokens and self.retry_max_tokens <= self.max_tokens:
            raise ValueError(f"retry_max_tokens must be above max_tokens, {self.max_tokens}")
        if self.prompt == "brief" and self.mode != "decision":
            raise ValueError("prompt: brief is for decision mode only")
        if self.template and "chat_template_kwargs" in self.request:
            raise ValueError("request: chat_template_kwargs would replace template; give only one")
        if self.bank and not self.retrieval:
            raise ValueError("bank needs retrieval: embeddings, lexical or hybrid")
        if self.adapter and not (self.adapter / WEIGHTS).is_file():
            raise ValueError(f"adapter: there is no {self.adapter / WEIGHTS}")
        return self

    def for_plain_text(self) -> Self:
        """A copy for uses with no tools, where the mode means nothing."""
        return self.model_copy(update={"mode": "prompted"})

    def identity(self) -> str:
        """The model's name and mode, with a digest of the other fields and the files' content."""
        # Defaults are left out, so that fields can be added.
        fields = self.model_dump_json(
            exclude={*_LOGISTICS, "adapter", "bank"}, exclude_defaults=True
        )
        digest = hashlib.sha256(fields.encode())
        if self.agent in ("critic", "reflect") and self.mode != "decision":
            digest.update(b"prompts 2")  # so that a run with their first prompts is not resumed
        for path in filter(None, (self.adapter and self.adapter / WEIGHTS, self.bank)):
            digest.update(file_digest(path).encode())
        return f"{self.model} {self.mode} {digest.hexdigest()[:16]}"
