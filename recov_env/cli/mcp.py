"""`recov mcp`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from recov_env._util.errors import printable, require
from recov_env.cli import options
from recov_env.core import defaults


@options.shared()
def mcp(
    tools: Annotated[str, Option(metavar="SUITE", help="A live suite.")] = defaults.LIVE_SUITE,
    split: options.SplitOption = "test",
    episodes: Annotated[int, Option(help="Episodes to serve.")] = 20,
    *,
    settings: options.Live,
    name: Annotated[str, Option(help="The agent's name in reports.")] = "mcp client",
    out: Annotated[
        Path, Option(metavar="DIR", help="Store the run here. The same command resumes it.")
    ] = Path("runs", "mcp"),
) -> None:
    """Serve a live suite to a Model Context Protocol client, on standard input and output."""
    require("mcp", "mcp")
    from recov_env.integrations.mcp.host import hosting
    from recov_env.integrations.mcp.server import serve
    from recov_env.tasks.live.loading import load_tools

    with hosting(load_tools(tools, split=split), settings, episodes, name, out) as host:
        print(printable(f"Serving on stdio; the run is in {out.resolve()}"), file=sys.stderr)
        serve(host)
