"""BFCL's own back-end classes, as the state of a live episode."""

import json
import pickle
from collections.abc import Mapping
from typing import Any

from recov_env.core.calls.arguments import Arguments
from recov_env.tasks.importers.bfcl_backend import service_of
from recov_env.tasks.suites.live.declaration import RejectedCallError
from recov_env.tasks.suites.live.operation import Operation

# These calls are part of the state: the services keep no trace of them, or a later call wipes it.
_LOGGED = ("book_flight", "contact_customer_support", "purchase_insurance")
# It is safe to repeat, but a second token would shift every id that is drawn after it.
_SIGN_IN = "authenticate_travel"
# A folder's way back up; and who is signed in, where many prompts leave a sign-in to the agent.
_UNJUDGED = ("parent", "current_user")


class Services:
    """A state is a pickle, made and read only here. It holds their seeded generators too."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        services = [service_of(record, name) for name in record["involved_classes"]]
        self.classes = [type(service) for service in services]
        self.start = pickle.dumps((services, [], {}))

    def run(self, state: bytes, operation: Operation, arguments: Arguments) -> tuple[bytes, Any]:
        services, log, sessions = pickle.loads(state)
        if operation.name == _SIGN_IN and (session := sessions.get(ascii(arguments))):
            return state, session
        service = next(each for each in services if hasattr(type(each), operation.name))
        try:
            result = json.loads(json.dumps(operation.code(service, **arguments), default=str))
        except Exception as error:
            raise RejectedCallError(f"{type(error).__name__}: {error}") from None
        if problem := _problem_in(result):
            raise RejectedCallError(problem)
        if operation.name == _SIGN_IN:
            sessions = {ascii(arguments): result}
        if operation.name in _LOGGED:
            log.append({operation.name: arguments})
        return pickle.dumps((services, log, sessions)), result

    def view(self, state: bytes) -> Any:
        """The public attributes, as in BFCL. Clocks and generators are private ones."""
        services, log, _ = pickle.loads(state)
        log.sort(key=list)  # by tool
        try:
            return json.loads(json.dumps([services, log], default=_public))
        except ValueError:  # a folder was copied into itself
            return None


def _public(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value)
    attributes = vars(value).items()
    return {name: each for name, each in attributes if name[0] != "_" and name not in _UNJUDGED}


def _problem_in(result: Any) -> str:
    """The services return most errors: as {"error": ...}, or as the one item of a list."""
    first = result[0] if isinstance(result, list) and result else result
    if isinstance(first, dict):
        return str(first.get("error") or "")
    return first if isinstance(first, str) and first.startswith("Error: ") else ""
