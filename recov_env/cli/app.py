"""The entry point: the list of commands, and errors as one line."""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from recov_env import __version__
from recov_env._util.errors import MissingExtraError
from recov_env.cli.advise import advise
from recov_env.cli.doubts import doubts
from recov_env.cli.evaluate import evaluate
from recov_env.cli.fit import fit
from recov_env.cli.grpo import grpo
from recov_env.cli.import_tasks import import_tasks
from recov_env.cli.law import law
from recov_env.cli.live import live
from recov_env.cli.mcp import mcp
from recov_env.cli.paladin import paladin
from recov_env.cli.pipeline import pipeline
from recov_env.cli.play import play
from recov_env.cli.proxy import proxy
from recov_env.cli.report import report
from recov_env.cli.streams import say, spell_out_unencodable
from recov_env.cli.train import train

_INTERRUPTED = 130


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            # Typer drops an interruption's notes, in which a stored run says that it resumes.
            say("interrupted", _with_note("stopped before the end", stop))
            raise typer.Exit(_INTERRUPTED) from None


app = typer.Typer(
    cls=_Commands, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command("eval")(evaluate)
app.command("live")(live)
app.command("train")(train)
app.command("grpo")(grpo)
app.command("law")(law)
app.command("report")(report)
app.command("play")(play)
app.command("import")(import_tasks)
app.command("fit")(fit)
app.command("advise")(advise)
app.command("mcp")(mcp)
app.command("proxy")(proxy)
app.command("doubts")(doubts)
app.command("pipeline")(pipeline)
app.add_typer(paladin, name="paladin")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Measure how far an agent's recovery from tool failures is from optimal."""
    if context.invoked_subcommand is None:
        print(f"recov-env {__version__}" if version else context.get_help())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    spell_out_unencodable()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            status = app(arguments, prog_name="recov", standalone_mode=False) or 0
    except typer.Abort:
        say("interrupted", "the input ended")
        status = _INTERRUPTED
    except typer.TyperException as error:
        status = _fail(error.format_message())
    except ChildProcessError as error:
        status = _fail(_with_note(str(error), error))
    except MemoryError as error:
        status = _fail(f"out of memory, so ask for less at once. {error}")
    except (ValueError, TypeError, OSError, MissingExtraError) as error:
        status = _fail(error)
    sys.exit(status)


def _with_note(message: str, stop: BaseException) -> str:
    """The message with a stop's last note, which is from the outermost run."""
    return "; ".join([message, *getattr(stop, "__notes__", [])[-1:]])


def _fail(message: object) -> int:
    say("error", message)
    return 2
