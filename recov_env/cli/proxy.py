"""`recov proxy`."""

import dataclasses
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from recov_env._util.errors import printable
from recov_env.cli import options

_GUARD_DEADLINE = 45  # seconds. Many clients stop waiting for a call after 60.
_ONLY_FOR_SCORING = (
    *("guarded", "inject", "seed", "clock", "turn_seconds", "name_remedies", "priors"),
    *("controls", "name", "out"),
)


@options.shared()
def proxy(
    context: Context,
    command: Annotated[
        list[str], Argument(metavar="COMMAND", help="After --, what starts the stdio server.")
    ],
    guard: Annotated[
        bool,
        Option(
            "--guard",
            help="For production: only recover from real faults, by default within "
            f"{_GUARD_DEADLINE} s. Nothing is injected or stored.",
        ),
    ] = False,
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="YAML that tells a guard what errors mean.")
    ] = None,
    tools: Annotated[
        Path | None,
        Option(metavar="FILE", help="YAML with the effects and helpers that annotations lack."),
    ] = None,
    controls: Annotated[
        bool, Option("--controls", help="Add wait, finish and give_up, and state the terms.")
    ] = False,
    name: Annotated[str, Option(help="The agent's name in reports.")] = "mcp client",
    out: Annotated[
        Path, Option(metavar="DIR", help="The run's folder. Each connection adds an episode.")
    ] = Path("runs", "proxy"),
    *,
    settings: options.Live,
) -> None:
    """Score an MCP client by injecting faults in front of its server, or --guard the server."""
    from recov_env.core.classifier import Classifier
    from recov_env.live.proxy.serving import GuardingProxy, Proxy
    from recov_env.live.proxy.tool_file import ToolFile

    given = [each for each in context.params if _was_given(context, each)]
    _refuse_a_mix_up(given)
    file, classifier = ToolFile.read(tools) if tools else ToolFile(), Classifier.of(rules)
    if guard:
        settings = settings if "deadline" in given else _with_shorter_deadline(settings)
        _say(f"guarding, for up to {settings.terms.deadline:g} s a call; no faults are injected")
        with _decisions_shown():
            raise Exit(GuardingProxy(settings, file, classifier).serve(command))
    served = Proxy(
        settings, file, controls, name, out, lambda text: _say(f"warning: {text}"), classifier
    )
    _say(f"faults are injected, and writes really happen; the run is in {out.resolve()}")
    with _decisions_shown():
        raise Exit(served.serve(command))


def _was_given(context: Context, option: str) -> bool:
    source = context.get_parameter_source(option)
    return source is not None and source.name != "DEFAULT"


def _refuse_a_mix_up(given: list[str]) -> None:
    """--guard and --guarded are two letters apart, and only one is fit for production."""
    if "guard" in given:
        for option in (each for each in _ONLY_FOR_SCORING if each in given):
            raise ValueError(
                f"--guard injects and stores nothing, so it takes no --{option.replace('_', '-')}"
            )
    elif "guarded" in given and "inject" not in given:
        raise ValueError(
            "--guarded injects faults, to score a client behind the guard, so give --inject too. "
            "To protect a real server, use --guard"
        )
    elif "rules" in given and "guarded" not in given:
        raise ValueError("--rules is for a guard, so give --guard too")


def _with_shorter_deadline(settings: options.Live) -> options.Live:
    tick = settings.terms.tick
    deadline = max(1, round(_GUARD_DEADLINE / tick)) * tick
    return dataclasses.replace(
        settings, terms=dataclasses.replace(settings.terms, deadline=deadline)
    )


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


def _say(text: str) -> None:
    print(f"recov: {printable(text)}", file=sys.stderr)
