"""The back end for any OpenAI-compatible server."""

import json
import os
import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import openai

from recov_env.core.actions import Action
from recov_env.core.tools.schemas import CONTROLS
from recov_env.envs.chat.reader import read_reply, split_thinking
from recov_env.envs.chat.transcript import Message, fields_of
from recov_env.policies.llm.backend import NoReplyError, Reply, Request
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.strict import StrictRequest

_FAILED = 599  # stands for the status of a failure that gives none
_UNPARSED = 499  # stands for a failure to parse the model's call, which must not be retried

# The server has kept the call's text, so the model is told of a tool that does not exist.
_UNREADABLE_CALL = Reply(json.dumps({"name": "unreadable_call", "arguments": {}}))

# Finish reasons, in every provider's spelling. Any other is the provider's own failure.
_ENDED = re.compile(r"|stop.*|eos.*|end.*|completed?|finished|tool.?(calls?|use)|function_call")
_CUT = re.compile(r".*(length|max.*tokens|context_window).*")
_FILTERED = re.compile(
    r".*(content.?filter|safety|recitation|refusal|sensitive|prohibited|blocklist|guardrail).*"
)
_LOOPED = re.compile(r"repetition.*")
_KNOWN_REASONS = (_ENDED, _CUT, _FILTERED, _LOOPED)

# How Ollama's parsers, llama.cpp's and Gemini's blame the model.
_PARSER_ERROR = re.compile(
    r"error parsing tool call|XML syntax error on line|expected element type <function>"
    r"|Failed to parse input at pos|model produced output that does not match"
    r"|MALFORMED_FUNCTION_CALL"
)

_SMALLEST_CONTEXT = 512  # a lower count is a placeholder, or leaves out what was cached
_MOST_REMEMBERED = 100_000  # prompts

_HOPELESS = {
    401: "check the key in {key}",
    402: "check the account's credit",
    403: "check what the key in {key} may use",
    404: "check base_url and model",
}
_LIMITS = ("max_completion_tokens", "max_tokens")
_GREETING = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]


def _blames_the_model(answer: Any) -> bool:
    """Whether a failed answer says that the model's own call could not be parsed."""
    return bool(_PARSER_ERROR.search(str(_complaint_in(answer))))


def _true_status(answer: Any) -> int:
    try:
        error = answer.get("error") or answer["choices"][0].get("error")
        if not error:
            choice = answer["choices"][0]
            is_known = any(kind.fullmatch(_reason(choice)) for kind in _KNOWN_REASONS)
            has_message = isinstance(choice.get("message"), dict) or _is_filtered(choice)
            return 200 if is_known and has_message else _FAILED
        status = int(error.get("code") or error["status"])
    except (AttributeError, LookupError, TypeError, ValueError):
        return _FAILED
    return status if 400 <= status < 600 else _FAILED


def _complaint_in(answer: Any) -> object:
    """The part of a failed answer that says why."""
    match answer:
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"choices": [{"finish_reason": str(reason)}, *_]}:
            return f"the reply ended with {reason!r}"
    return answer


def _reply_in(answer: Any, true_names: Mapping[str, str], limit: object) -> Reply:
    """The reply in a server's answer. `true_names` undoes the aliases that tools were given."""
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    if _is_filtered(choice):
        raise NoReplyError("content_filter", str(_complaint_in(answer)), passing=False)
    message, reason = choice["message"], _reason(choice)
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    tokens = (prompt, completion) if type(prompt) is type(completion) is int else None
    text = _text(message, true_names)
    if _LOOPED.fullmatch(reason):  # more room would not help, and a thought's calls were never made
        said = text if message.get("tool_calls") else split_thinking(text)[0]
        return Reply(said, tokens, False, message)
    # Some servers say "tool_calls" for a call that they cut off.
    is_cut = bool(_CUT.fullmatch(reason) or (limit and completion == limit and reason != "stop"))
    return Reply(text, tokens, is_cut, message)


def _reason(choice: Mapping[str, Any]) -> str:
    return str(choice.get("finish_reason") or "").lower()


def _is_filtered(choice: Mapping[str, Any]) -> bool:
    return bool(_FILTERED.fullmatch(_reason(choice)))


def _text(message: Mapping[str, Any], true_names: Mapping[str, str]) -> str:
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part.get("text", "") for part in text)
    if calls := message.get("tool_calls") or message.get("function_call"):
        # llama.cpp leaves the line break before a call, and a template would add one each turn.
        text = json.dumps({"content": str(text).rstrip(), "tool_calls": calls})
    elif not text and (thought := message.get("reasoning_content") or message.get("reasoning")):
        text = f"<think>{thought}</think>"
    return _with_true_names(str(text), true_names) if true_names else str(text)


def _with_true_names(text: str, true_names: Mapping[str, str]) -> str:
    calls, content = read_reply(text, true_names)
    if not any(call.name in true_names for call in calls):
        return text
    # 0, as null would be read as no arguments, and these could not be read.
    renamed = [
        {"name": true_names.get(name, name), "arguments": 0 if arguments is None else arguments}
        for name, arguments in calls
    ]
    return json.dumps({"content": content, "tool_calls": renamed})


class TruncationWatch:
    def __init__(self) -> None:
        self._counts: dict[int, int] = {}  # by a prompt's hash

    def check(self, messages: Sequence[Message], setting: object, tokens: int) -> None:
        """Raises NoReplyError if the count of tokens shows that the server cut the prompt.

        `setting` is all else that the count depends on, such as the tools and the provider.
        """
        if tokens < _SMALLEST_CONTEXT:
            return
        start = json.dumps(setting)
        if len(self._counts) > _MOST_REMEMBERED:
            self._counts.clear()
        self._counts[hash((start, json.dumps(messages)))] = tokens
        earlier = self._counts.get(hash((start, json.dumps(_turn_before(messages)))), 0)
        words = sum(len(split_thinking(each["content"])[0].split()) for each in messages)
        if tokens < words:
            evidence = f"{tokens:,} tokens in a prompt of {words:,} words"
        elif tokens <= earlier:
            evidence = f"{earlier:,} tokens in a prompt, and {tokens:,} after it grew"
        else:
            return
        advice = "Raise its context length (in Ollama, OLLAMA_CONTEXT_LENGTH)"
        detail = f"the server counted {evidence}, so it dropped a part. {advice}"
        raise NoReplyError("prompt_truncated", detail, passing=False)


def _turn_before(messages: Sequence[Message]) -> Sequence[Message]:
    """The prompt that this one extends. Empty if this one might rightly count as shorter."""
    replies = [place for place, each in enumerate(messages) if each["role"] == "assistant"]
    has_thoughts = any(
        fields_of(messages[place]) or split_thinking(messages[place]["content"])[1]
        for place in replies
    )
    if not replies or (has_thoughts and messages[-1]["role"] == "user"):
        return []  # templates drop the thoughts that came before a user's message
    return messages[: replies[-1]]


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
        """Does nothing, since each request is sent at once."""

    def close(self) -> None:
        self._count_users(-1)

    def _count_users(self, change: int) -> None:
        with self._lock:
            self._users += change
            # The last to leave closes the client, as a request in flight would leak its socket.
            if not self._users:
                self._client.close()

    def _complete(self, request: Request) -> Reply:
        strict = StrictRequest(request.messages, request.tools)
        body = self._body(request, strict)
        try:
            answer = self._answer(body)
        except openai.APIStatusError as error:
            # Offered no tools, the model wrote what it was asked to, and the parser is at fault.
            if error.status_code == _UNPARSED and request.tools:
                return _UNREADABLE_CALL
            raise self._refusal(error, request) from None
        except openai.APITimeoutError:
            detail = f"no reply in {self._config.timeout:g} s; raise timeout"
            raise NoReplyError("timeout", detail, True) from None
        except openai.APIConnectionError:
            raise NoReplyError("connection", "the server cannot be reached", True) from None
        self._can_answer = True
        limit = next((body[name] for name in _LIMITS if name in body), None)
        try:
            reply = _reply_in(answer, strict.true_names, limit)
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
        """Posts the body, and again without any reasoning fields that the server refuses."""
        left_out = self._refused_fields.copy()
        try:
            return _post(self._client, _without(body, left_out))
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            sent = {name for each in body["messages"] for name in fields_of(each)}
            named = {name for name in sent - left_out if name in str(error.body)}
            if not named:
                raise
        answer = _post(self._client, _without(body, left_out | named))
        self._refused_fields |= named
        return answer

    def _refusal(self, error: openai.APIStatusError, request: Request) -> Exception:
        status, detail = error.status_code, self._quoted(_complaint_in(error.body))
        if error.code == "insufficient_quota":  # comes as a 429, and does not pass
            return OSError(f"the model's server answered {status}; {_HOPELESS[402]}: {detail}")
        if status in _HOPELESS:
            advice = _HOPELESS[status].format(key=self._config.api_key_env)
            return OSError(f"the model's server answered {status}; {advice}: {detail}")
        if status == _UNPARSED:
            return NoReplyError("unparsed_reply", f"{detail}; try mode native", False)
        if _is_passing(status):
            reason = "bad_reply" if status == _FAILED else f"http_{status}"
            return NoReplyError(reason, f"{detail}; raise retries, or lower concurrency", True)
        if self._refuses_everything(request):
            return OSError(f"the model's server answers {status} even to a greeting: {detail}")
        overflow = status == 413 or "context" in detail.lower()
        return NoReplyError("context_overflow" if overflow else f"http_{status}", detail, False)

    def _refuses_everything(self, request: Request) -> bool:
        """Whether even a greeting is refused, which shows that the settings are at fault."""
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
                        self._can_answer = error.status_code == _UNPARSED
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
        response.status_code = _true_status(answer)
    if response.is_server_error and _blames_the_model(answer):
        response.status_code = _UNPARSED
