"""Opens a configuration's back end, imported only then, and asks again for cut-off replies."""

from concurrent.futures import Future

from recov_env._util.errors import require
from recov_env.envs.chat.reader import split_thinking
from recov_env.policies.llm.backend import CUT, Backend, NoReplyError, Reply, Request
from recov_env.policies.llm.config import LlmConfig

_PACKAGES = {"openai": ("openai",), "transformers": ("transformers", "torch")}


class WholeReplies:
    """A back end whose cut replies are asked for again with more room, or else are no replies."""

    def __init__(self, backend: Backend, config: LlmConfig) -> None:
        self._backend, self._config = backend, config

    def submit(self, request: Request) -> Future[Reply]:
        future: Future[Reply] = Future()
        self._ask(request, future)
        return future

    def flush(self) -> None:
        self._backend.flush()

    def close(self) -> None:
        self._backend.close()

    def _ask(self, request: Request, future: Future[Reply]) -> None:
        def settle(answered: Future[Reply]) -> None:
            try:
                if reply := self._usable(request, answered.result()):
                    future.set_result(reply)
                elif self._config.retry_max_tokens and not request.max_tokens:
                    self._ask(request._replace(max_tokens=self._config.retry_max_tokens), future)
                else:
                    future.set_exception(self._error())
            except Exception as error:
                future.set_exception(error)

        self._backend.submit(request).add_done_callback(settle)

    def _usable(self, request: Request, reply: Reply) -> Reply | None:
        if not reply.is_cut:
            return reply
        said = split_thinking(reply.text)[0]  # a call in an unfinished thought was never made
        if not said.strip():
            return None
        if self._config.score_cut_replies:
            return reply._replace(text=said, is_cut=False)
        return reply._replace(text=said) if request.is_aside else None

    def _error(self) -> NoReplyError:
        advice = (
            "a reply was cut off, and reasoning counts towards the limit. Raise max_tokens, or "
            "retry_max_tokens to resume a stored run"
        )
        if not self._config.score_cut_replies:
            advice += "; for a model that never stops, set score_cut_replies"
        return NoReplyError(CUT, advice, passing=False)


def check_installed(config: LlmConfig) -> None:
    require("llm", *_PACKAGES[config.backend], *(["peft"] if config.adapter else []))


def open_backend(config: LlmConfig) -> Backend:
    return WholeReplies(_opened(config), config)


def _opened(config: LlmConfig) -> Backend:
    if config.backend == "openai":
        from recov_env.policies.llm.server import ServerBackend

        return ServerBackend(config)
    from recov_env.policies.llm.local import LocalBackend

    return LocalBackend(config)
