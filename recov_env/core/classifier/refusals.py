"""Whether an error proves that a write was turned away. Unless it does, the write is in doubt.

The failed request is read from the client's frames in the traceback, since a connection error has
no redirect history, and may have no method. If a frame is not as expected, the request is unknown.
"""

import re
import traceback
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from recov_env import faults
from recov_env.core.classifier import cues, exceptions, statuses
from recov_env.core.classifier.classifier import Finding
from recov_env.core.classifier.exceptions import at, class_names
from recov_env.core.fault_kinds import Event

_READS = {"GET", "HEAD", "OPTIONS"}


class FailedRequest(NamedTuple):
    method: object
    is_first: bool | None  # no redirect or retry came before it. None if the client hides that.

    @property
    def is_the_write(self) -> bool:
        is_write = isinstance(self.method, str) and self.method.upper() not in _READS
        return is_write and self.is_first is True


def _requests_of(error: BaseException) -> Iterator[FailedRequest]:
    """Each account that an error gives of its request. Any one can tell of an earlier request."""
    response = at(error, "response")
    if at(error, "request_info") is not None:  # aiohttp's error stands in for its response
        response = error
    if response is not None:
        method = at(response, "request.method") or at(response, "request_info.method")
        yield FailedRequest(method, _is_first(at(response, "history")))
    # What urllib3, botocore, and the SDKs of OpenAI and Anthropic note of their own retries.
    retries = (
        at(response, "retries.history") or at(response, "raw.retries.history"),
        at(response, "ResponseMetadata.RetryAttempts"),
        at(error, "request.headers.x-stainless-retry-count") not in (None, "0"),
        at(response, "request.headers.x-stainless-retry-count") not in (None, "0"),
    )
    if any(retries):
        yield FailedRequest(None, False)
    for module, function, variables in frames(error):
        if request := _of_frame(module, function, variables):
            yield request


def frames(error: BaseException) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """The package, function and variables of each frame that an error has passed through."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _CLIENTS:
            yield package, frame.f_code.co_name, frame.f_locals


_CLIENTS = {"httpx", "httpx2", "aiohttp", "requests", "urllib", "urllib3", "smtplib", "psycopg"}


def _of_frame(package: str, function: str, variables: Mapping[str, Any]) -> FailedRequest | None:
    match package, function:
        case "httpx" | "httpx2", "_send_handling_redirects":
            return FailedRequest(
                at(variables, "request.method"), _is_first(variables.get("history"))
            )
        case "aiohttp", "_request":
            return FailedRequest(variables.get("method"), _is_first(variables.get("history")))
        case "urllib3", "urlopen" if "conn" in variables:  # requests sends through it too
            return FailedRequest(
                variables.get("method"), _is_first(at(variables, "retries.history"))
            )
        case "urllib", "open" if at(variables, "req.get_method"):
            return FailedRequest(variables["req"].get_method(), True)
        case ("requests", "resolve_redirects") | ("urllib", "http_error_302"):
            return FailedRequest(None, False)
    return None


def _is_first(history: object) -> bool | None:
    """Whether no request came before, other than those that met a challenge for credentials."""
    if not isinstance(history, list | tuple):
        return None
    return all(at(earlier, "status_code") == 401 for earlier in history)


class Refusal(IntEnum):
    """How sure it is that a write was turned away."""

    NONE = 0  # it may have landed
    SHOWN = 1  # the error shows that the write's own request was refused
    DECLARED = 2  # and the user vouches that the tool had sent nothing before it


_OUR_REFUSALS = (
    *(faults.RateLimitError, faults.AuthError, faults.SchemaDriftError),
    *(faults.GoneError, faults.InvalidCallError),
)
_REFUSING = (Event.RATE_LIMIT, Event.AUTH, Event.GONE)
_NOT_CONNECTED = {
    *("ConnectionRefusedError", "gaierror", "SSLCertVerificationError"),
    *("ConnectError", "NewConnectionError", "ClientConnectorError"),
}
# A reply to QUIT has none of these classes.
_SMTP_REJECTIONS = {
    *("SMTPConnectError", "SMTPHeloError", "SMTPAuthenticationError"),
    *("SMTPSenderRefused", "SMTPRecipientsRefused", "SMTPDataError"),
}
_ROLLED_BACK = (
    "SQLSTATE 40",
    "SQLSTATE 23",
)  # a transaction's end, and what only a write can violate
_WRITING_SQL = re.compile(r"\s*(insert|update|delete|merge|replace)\b[^;]*+;?\s*", re.IGNORECASE)
# A GraphQL reply, as JSON or as a dict's repr. An error has a path once a resolver has run.
_DATA = re.compile(r"""["']data\\?["']: ?(\{\s*[^\s}]|\[\s*[^\s\]])""")
_ERRORS = re.compile(r"""["']errors\\?["']: ?\[""")
_PATH = re.compile(r"""["']path\\?["']: ?\[""")


def refusal_of(error: BaseException, finding: Finding, atomic: bool) -> Refusal:
    chain, related = exceptions.causes(error), exceptions.related(error)
    ruled = finding.rule.may_have_landed if finding.rule else None
    if ruled or _may_follow_a_write(related):
        return Refusal.NONE
    if (
        ruled is False
    ):  # a rule may be about a timeout, but it cannot see one that is only a context
        is_hidden = any(map(leaves_doubt, related)) and not any(map(leaves_doubt, chain))
        return Refusal.NONE if is_hidden else Refusal.DECLARED
    if any(map(leaves_doubt, related)):
        return Refusal.NONE
    if any(isinstance(each, _OUR_REFUSALS) for each in chain):
        return Refusal.DECLARED
    if not _is_refusal(chain, finding):
        return Refusal.NONE
    if atomic:
        return Refusal.DECLARED
    return Refusal.SHOWN if _shows_the_write(chain, finding.code) else Refusal.NONE


def leaves_doubt(error: BaseException) -> bool:
    """Whether this one error, its causes aside, tells of a request whose fate is unknown.

    Echoes are read too, since an argument must not be able to hide a timeout.
    """
    if isinstance(error, faults.ToolError):
        return not isinstance(error, _OUR_REFUSALS)
    names = set(class_names(error))
    if exceptions.event_of_class(error) is Event.TIMEOUT or not isinstance(error, Exception):
        return True
    if isinstance(exit_status := at(error, "returncode"), int) and not 0 <= exit_status < 124:
        return True  # killed, or stopped by timeout(1)
    code = exceptions.status_of(error) or ""
    if "SMTPException" in names:
        return not (code and names & _SMTP_REJECTIONS)
    if code.isdigit() and 200 < int(code) < 400:
        return True  # it was accepted, whatever the words say. Some services fail under a 200.
    status = statuses.read_status(code)
    words = cues.plain_words(f"{exceptions.text_of(error)} ({type(error).__name__})")
    if status is None or status is statuses.SUCCESS:
        return not exceptions.is_mistake(error) and _words_leave_doubt(words, names)
    if code.isalpha() or "_" in code:  # a gRPC client has failures of its own under these codes
        if cues.INTERRUPTED.search(words):
            return True
        if status.may_have_landed is None:
            return not cues.NEVER_SENT.search(words)
    return not status.is_refusal


def _words_leave_doubt(words: str, names: set[str]) -> bool:
    if "JSONDecodeError" in names:  # as when a 429's body is HTML
        return False
    if "HttpProcessingError" in names or cues.DOUBTFUL.search(words):
        return True
    named = (*statuses.quoted_statuses(words), *statuses.guessed_statuses(words))
    is_unsure = any(not status.is_refusal for status in named)
    return is_unsure or cues.INTERRUPTED.search(words) is not None


def _may_follow_a_write(related: list[BaseException]) -> bool:
    """Whether there is a group, a redirect, a client's own retry, or partial data."""
    return any(
        (isinstance(each, BaseExceptionGroup) and not _is_one_connection(each, related))
        or any(request.is_first is False for request in _requests_of(each))
        or _has_partial_data(each)
        for each in related
    )


def _is_one_connection(group: BaseException, related: list[BaseException]) -> bool:
    """Whether a group is only AnyIO's, of the errors from one host's several addresses."""
    return any(
        each.__cause__ is group and each.args == ("All connection attempts failed",)
        for each in related
    )


def _has_partial_data(error: BaseException) -> bool:
    if at(error, "errors") is not None and isinstance(at(error, "data"), dict):
        return True
    if re.search("Bulk|Partial", type(error).__name__):
        return True
    text = exceptions.text_of(error)
    if _DATA.search(text) and _ERRORS.search(text):
        return True
    status = statuses.read_status(exceptions.status_of(error) or "")
    return status in (None, statuses.SUCCESS) and _PATH.search(text) is not None


def _is_refusal(chain: list[BaseException], finding: Finding) -> bool:
    """Whether some request was turned away, by the error's structure or by its words."""
    names = {name for each in chain for name in class_names(each)}
    status = statuses.read_status(finding.code)
    if status is not None and status.is_refusal:
        # Some gateways send a 400 for a timeout behind them.
        is_broken = cues.first_match(cues.EXACT, finding.words) is Event.TIMEOUT
        return status.is_exact or not is_broken
    if names & (_SMTP_REJECTIONS | _NOT_CONNECTED) or "IntegrityError" in names:
        return True
    words = finding.words
    return (
        statuses.quoted_status(words) is not None
        or all(cues.first_match(cues.EXACT, each) in _REFUSING for each in (words, finding.telling))
        or any(cue.search(words) for cue in (cues.NEVER_SENT, cues.ROLLED_BACK, cues.REFUSED))
    )


def _shows_the_write(chain: list[BaseException], code: str) -> bool:
    """Whether structure shows both the refusal, and that it was the write that met it."""
    names = {name for each in chain for name in class_names(each)}
    if names & _SMTP_REJECTIONS or "IntegrityError" in names or code.startswith(_ROLLED_BACK):
        return True
    status = statuses.read_status(code)
    is_refused = status is not None and status.is_refusal
    if code.startswith("SQLSTATE"):
        return is_refused and any(map(_ran_a_write, chain))
    if not is_refused and not names & _NOT_CONNECTED:
        return False
    if any(frame[:2] == ("smtplib", "connect") for each in chain for frame in frames(each)):
        return True
    # The error that carries the status has to be the one that shows the request.
    carriers = [each for each in chain if not is_refused or exceptions.status_of(each) == code]
    return any(request.is_the_write for each in carriers for request in _requests_of(each))


def _ran_a_write(error: BaseException) -> bool:
    """Whether the failed SQL was a write. A read may fail after the write was committed."""
    statements = [at(error, "statement")]  # SQLAlchemy's
    statements += [
        at(variables, "query") for _, name, variables in frames(error) if name == "execute"
    ]
    return any(isinstance(each, str) and _WRITING_SQL.fullmatch(each) for each in statements)
