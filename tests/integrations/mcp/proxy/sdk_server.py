"""A small server on the official SDK, to be run behind the proxy."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

LEDGER = Path(sys.argv[1])
READ = ToolAnnotations(read_only_hint=True)

server = MCPServer("shop", instructions="Be kind.")


@server.tool(annotations=ToolAnnotations(read_only_hint=False, idempotent_hint=False))
def refund(order: int, ref: str = "", once: bool = False) -> dict[str, int]:
    if once and find_refund(order):
        raise ToolError("it has been refunded already")
    with LEDGER.open("a") as ledger:
        print(order, file=ledger)
    return {"refunded": order}


@server.tool(annotations=READ)
def find_refund(order: int) -> int | None:
    return order if str(order) in LEDGER.read_text().split() else None


@server.tool()
async def count(context: Context) -> dict[str, int]:
    await context.report_progress(1, 2)
    return {"refunds": len(LEDGER.read_text().split())}


@server.tool()
def crash() -> None:
    os._exit(3)


LEDGER.touch()
print("the shop is open", file=sys.stderr)
server.run()
