"""The back end for any OpenAI-compatible server."""

import json
import os
import threading
from concurrent.futures import Future
from typing import Any

import openai

from recov_env.core.actions import Action
from recov_env.core.tools import CONTROLS
from recov_env.envs.chat import echo
from recov_env.policies.llm import completions
from recov_env.policies.llm.backend import NoReplyError, Reply, Request
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.strict import StrictRequest
from recov_env.policies.llm.truncation import TruncationWatch

_HOPELESS = {
    401: "check the key in {key}",
    402: "check the account's credit",
    403: "check what the key in {key} may use",
    404: "check base_url and model",
}
_LIMITS = ("max_completion_tokens", "max_tokens")
_GREETING = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]


class ServerBackend:
    def __init__(self, config: LlmConfig) -> None:
        self._config = config
        self._key = os.environ.get(config.api_key_env, "").strip()
        if not self._key and not (config.base_url or os.environ.get("OPENAI_BASE_URL")):
            raise ValueError(f"set {config.api_key_env}, or give a base_url that needs no key")
        if not (self._key.isascii() and self._key.isprintable()):
            raise ValueError(f"{config.api_key_env} holds characters that no key has")
        self._lock, self._users = threading.Lock(), 1
        self._truncation = TruncationWatch()
        self._refused_fields: set[str] = set()  # that it sends, and will not take back
        self._can_answer: bool | None = None  # None until it is known
        self._greeting = threading.Lock()
        # The SDK retries 408, 409, 429, 5xx and lost connections, and obeys Retry-After.
        self._client = openai.OpenAI(
            base_url=config.base_url,
            api_key=self._key or "none",
            timeout=config.timeout,
            max_retries=config.retries,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_correct_status]}),
        )

    def submit(self, request: Request) -> Future[Reply]:
        future: Future[Reply] = Future()

        def work() -> None:
            try:
                future.set_result(self._complete(request))
            except Exception as error:
                future.set_exception(error)
            finally:
                self._count_users(-1)

        self._count_users(1)
        # A daemon, so that Ctrl-C does not wait for replies and retries.
        threading.Thread(target=work, daemon=True).start()
        return future

    def flush(self) -> None:
        """Nothing waits."""

    def close(self) -> None:
        self._count_users(-1)

    def _count_users(self, change: int) -> None:
        """The last to leave closes the client, since a request in flight would leak its socket."""
        with self._lock:
            self._users += change
            if not self._users:
                self._client.close()

    def _complete(self, request: Request) -> Reply:
        strict = StrictRequest(request.messages, request.tools)
        body = self._body(request, strict)
        try:
            answer = self._answer(body)
        except openai.APIStatusError as error:
            # Offered no tools, the model wrote what it was asked to, and the parser is at fault.
            if error.status_code == completions.UNPARSED and request.tools:
                return completions.UNREADABLE_CALL
            raise self._refusal(error, request) from None
        except openai.APITimeoutError:
            detail = f"no reply in {self._config.timeout:g} s; raise timeout"
            raise NoReplyError("timeout", detail, True) from None
        except openai.APIConnectionError:
            raise NoReplyError("connection", "the server cannot be reached", True) from None
        self._can_answer = True
        limit = next((body[name] for name in _LIMITS if name in body), None)
        try:
            reply = completions.reply_in(answer, strict.true_names, limit)
        except (AttributeError, LookupError, TypeError):
            raise NoReplyError("bad_reply", self._quoted(answer), True) from None
        if reply.tokens:
            setting = strict.tools, answer.get("provider"), answer.get("model")
            self._truncation.check(strict.messages, setting, reply.tokens[0])
        return reply

    def _body(self, request: Request, strict: StrictRequest) -> dict[str, Any]:
        config = self._config
        fields = {
            "model": config.model,
            "messages": strict.messages,
            "tools": strict.tools,
            "temperature": config.temperature,
            "max_tokens": config.max_tokens,
            "seed": request.seed if config.temperature else None,
            "chat_template_kwargs": dict(config.template) or None,
            **config.request,
        }
        body = {name: value for name, value in fields.items() if value is not None}
        if request.max_tokens:
            limits = [name for name in _LIMITS if name in body] or ["max_tokens"]
            body |= dict.fromkeys(limits, request.max_tokens)
        return body

    def _answer(self, body: dict[str, Any]) -> Any:
        """Some servers need their reasoning back, and others refuse it."""
        left_out = self._refused_fields.copy()
        try:
            return _post(self._client, _without(body, left_out))
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            sent = {name for each in body["messages"] for name in echo.fields_of(each)}
            named = {name for name in sent - left_out if name in str(error.body)}
            if not named:
                raise
        answer = _post(self._client, _without(body, left_out | named))
        self._refused_fields |= named
        return answer

    def _refusal(self, error: openai.APIStatusError, request: Request) -> Exception:
        status, detail = error.status_code, self._quoted(completions.complaint_in(error.body))
        if error.code == "insufficient_quota":  # comes as a 429, and does not pass
            return OSError(f"the model's server answered {status}; {_HOPELESS[402]}: {detail}")
        if status in _HOPELESS:
            advice = _HOPELESS[status].format(key=self._config.api_key_env)
            return OSError(f"the model's server answered {status}; {advice}: {detail}")
        if status == completions.UNPARSED:
            return NoReplyError("unparsed_reply", f"{detail}; try mode native", False)
        if _is_passing(status):
            reason = "bad_reply" if status == completions.FAILED else f"http_{status}"
            return NoReplyError(reason, f"{detail}; raise retries, or lower concurrency", True)
        if self._refuses_everything(request):
            return OSError(f"the model's server answers {status} even to a greeting: {detail}")
        overflow = status == 413 or "context" in detail.lower()
        return NoReplyError("context_overflow" if overflow else f"http_{status}", detail, False)

    def _refuses_everything(self, request: Request) -> bool:
        """A greeting tells a fault in the settings from one in a single episode."""
        with self._greeting:
            if self._can_answer is None:
                tools = request.tools and [CONTROLS[Action.GIVE_UP].to_openai()]
                body = self._body(Request(_GREETING), StrictRequest(_GREETING, tools))
                try:
                    _post(self._client.with_options(max_retries=0), body)
                    self._can_answer = True
                except openai.APIError as error:
                    if isinstance(error, openai.APIStatusError) and not _is_passing(
                        error.status_code
                    ):
                        self._can_answer = error.status_code == completions.UNPARSED
            return self._can_answer is False

    def _quoted(self, body: object) -> str:
        text = " ".join(str(body).split())
        return (text.replace(self._key, "[key]") if self._key else text)[:300]


def _post(client: openai.OpenAI, body: dict[str, Any]) -> Any:
    # As bytes, since the SDK would spend longer walking the transcript than sending it.
    return client.post("/chat/completions", content=json.dumps(body).encode(), cast_to=object)


def _without(body: dict[str, Any], fields: set[str]) -> dict[str, Any]:
    messages = [{k: v for k, v in each.items() if k not in fields} for each in body["messages"]]
    return body | {"messages": messages}


def _is_passing(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _correct_status(response: Any) -> None:
    """Sets the status that the answer deserves, since the SDK retries by status alone."""
    if not (response.is_success or response.status_code == 500):
        return
    try:
        answer = json.loads(response.read())
    except (ValueError, RecursionError):
        answer = None
    if response.is_success:
        response.status_code = completions.true_status(answer)
    if response.is_server_error and completions.blames_the_model(answer):
        response.status_code = completions.UNPARSED
