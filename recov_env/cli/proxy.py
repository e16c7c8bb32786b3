"""`recov proxy`."""

import dataclasses
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Context, Exit, Option

from recov_env._util.errors import printable, require
from recov_env.cli import options
from recov_env.core.incidents.costs import CostArguments, Costs

if TYPE_CHECKING:
    from recov_env.integrations.mcp.proxy.serving import ServerAddress

_GUARD_DEADLINE = 45  # seconds. Many clients stop waiting for a call after 60.
_TIMEOUT = 300  # seconds, as in the MCP SDK's own client
_ONLY_FOR_SCORING = (
    *("guarded", "inject", "seed", "clock", "turn_seconds", "name_remedies", "priors"),
    *("controls", "name", "out"),
)
_NEEDS = {"journal": "guard", "scope": "guard", "header_env": "url", "timeout": "url"}


@options.shared()
def proxy(
    context: Context,
    command: Annotated[
        list[str] | None,
        Argument(metavar="COMMAND", help="After --, what starts the stdio server."),
    ] = None,
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="A Streamable HTTP server, in place of a command."),
    ] = None,
    header_env: Annotated[
        list[str] | None,
        Option(
            metavar="HEADER=VARIABLE",
            help="Send this header to --url, with the value of this environment variable.",
        ),
    ] = None,
    timeout: Annotated[
        float, Option(help="Seconds of silence from --url, after which a request has failed.")
    ] = _TIMEOUT,
    guard: Annotated[
        bool,
        Option("--guard", help="For production: only recover from real faults, and inject none."),
    ] = False,
    journal: Annotated[
        str | None,
        Option(
            metavar="FILE_OR_URL",
            help="Where --guard keeps its writes in doubt: an SQLite file or a PostgreSQL URL.",
            show_default="RECOV_JOURNAL, or a file in your state folder",
        ),
    ] = None,
    scope: Annotated[
        str | None,
        Option(metavar="NAME", help="Keeps doubts apart from others' on the same server."),
    ] = None,
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="YAML that tells a guard what errors mean.")
    ] = None,
    tools: Annotated[
        Path | None,
        Option(metavar="FILE", help="YAML with the effects and helpers that annotations lack."),
    ] = None,
    controls: Annotated[
        bool, Option("--controls", help="Add wait, finish and give_up, and state the costs.")
    ] = False,
    name: Annotated[str, Option(help="The agent's name in reports.")] = "mcp client",
    out: Annotated[
        Path, Option(metavar="DIR", help="The run's folder. Each connection adds an episode.")
    ] = Path("runs", "proxy"),
    deadline: Annotated[
        float | None,
        Option(
            help="Seconds from a first error.",
            show_default=f"{Costs.deadline:g}, or {_GUARD_DEADLINE} with --guard",
        ),
    ] = None,
    tick: Annotated[
        float | None,
        Option(help="Time is counted in this many seconds.", show_default=f"{Costs.tick:g}"),
    ] = None,
    *,
    settings: options.Live,
) -> None:
    """Score an MCP client by injecting faults in front of its server, or --guard the server."""
    from recov_env.core.classifier import Classifier
    from recov_env.guard.journal.locating import journal_at, location_of
    from recov_env.integrations.mcp.proxy.declarations import ToolFile
    from recov_env.integrations.mcp.proxy.guards import GuardSettings
    from recov_env.integrations.mcp.proxy.serving import GuardingProxy, Proxy, scope_of

    _refuse_a_mix_up([each for each in context.params if _was_given(context, each)])
    server = _server(command, url, header_env or [], timeout)
    file, classifier = ToolFile.read(tools) if tools else ToolFile(), Classifier.of(rules)
    settings = dataclasses.replace(settings, costs=_timed(settings.costs, deadline, tick, guard))
    if guard:
        guarding = GuardSettings(
            settings, classifier, location_of(journal), scope_of(server, scope)
        )
        journal_at(guarding.journal)  # a missing driver is reported now, and not at a first write
        _say(f"guarding, for up to {settings.costs.deadline:g} s a call; no faults are injected")
        with _decisions_shown():
            raise Exit(GuardingProxy(guarding, file).serve(server))
    served = Proxy(settings, file, controls, name, out, _warn, classifier)
    _say(f"faults are injected, and writes really happen; the run is in {out.resolve()}")
    with _decisions_shown():
        raise Exit(served.serve(server))


def _server(
    command: list[str] | None, url: str | None, headers: list[str], timeout: float
) -> "ServerAddress":
    if command and url is None:
        from recov_env.integrations.mcp.proxy.process import StdioServer

        return StdioServer(command)
    if url is None:
        raise ValueError("Missing argument: give the server's COMMAND after --, or its --url")
    if command:
        raise ValueError("give a COMMAND or --url, and not both")
    require("mcp", "mcp", "httpx2")
    from recov_env.integrations.mcp.proxy.http.server import HttpServer, headers_from

    return HttpServer(url, headers_from(headers), timeout, _warn)


def _was_given(context: Context, option: str) -> bool:
    source = context.get_parameter_source(option)
    return source is not None and source.name != "DEFAULT"


def _refuse_a_mix_up(given: list[str]) -> None:
    """Refuses options that clash. --guard is for production, and --guarded injects faults."""
    for option, needed in _NEEDS.items():
        if option in given and needed not in given:
            raise ValueError(f"--{option.replace('_', '-')} is only for --{needed}")
    if "guard" in given:
        for option in (each for each in _ONLY_FOR_SCORING if each in given):
            raise ValueError(
                f"--guard injects and scores nothing, so it takes no --{option.replace('_', '-')}"
            )
    elif "guarded" in given and "inject" not in given:
        raise ValueError(
            "--guarded injects faults, to score a client behind the guard, so give --inject too. "
            "To protect a real server, use --guard"
        )
    elif "rules" in given and "guarded" not in given:
        raise ValueError("--rules is for a guard, so give --guard too")


def _timed(costs: Costs, deadline: float | None, tick: float | None, is_guard: bool) -> Costs:
    """The costs with this deadline and tick. A score needs whole ticks, and a guard takes any."""
    arguments = dataclasses.asdict(costs)
    del arguments["tick"]
    arguments |= {"deadline": _GUARD_DEADLINE} if is_guard else {}
    given = {"deadline": deadline, "tick": tick}
    arguments |= {name: value for name, value in given.items() if value is not None}
    return (Costs.fitted if is_guard else Costs.of)(cast(CostArguments, arguments))


class _Said(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


@contextmanager
def _decisions_shown() -> Iterator[None]:
    log, handler = logging.getLogger("recov_env.guard"), _Said()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _warn(text: str) -> None:
    _say(f"warning: {text}")


def _say(text: str) -> None:
    print(f"recov: {printable(text)}", file=sys.stderr)
