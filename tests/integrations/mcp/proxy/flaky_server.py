"""A server on the official SDK whose tools fail by script, and which keeps a ledger."""

import json
import sys
from pathlib import Path

import anyio
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

LEDGER, SCRIPTS = Path(sys.argv[1]), json.loads(sys.argv[2])
READ = ToolAnnotations(read_only_hint=True)
WRITE = ToolAnnotations(read_only_hint=False, idempotent_hint=False)

server = MCPServer("shop")


def note(line):
    with LEDGER.open("a") as ledger:
        print(line, file=ledger)


async def follow_script(tool, item, writes):
    """A step that begins with "landed " writes, and then fails."""
    note(f"{tool} {item}")
    step = (SCRIPTS.get(item) or [""]).pop(0)
    if writes and (not step or step.startswith("landed ")):
        note(f"landed {item}")
    match step.removeprefix("landed ").split(" ", 1):
        case ["crash"]:
            raise RuntimeError("the SDK hides this")
        case ["hang"]:
            try:
                await anyio.sleep_forever()
            finally:
                note(f"cancelled {item}")
        case ["rpc", words]:
            raise MCPError(-32603, words)
        case ["error", words]:
            raise ToolError(words)


@server.tool(annotations=READ)
async def get(item: str, context: Context) -> dict[str, str]:
    for done in range(1, 3 if SCRIPTS.get(item) else 4):
        await context.report_progress(done, 3)
    await follow_script("get", item, writes=False)
    return {"item": item}


@server.tool(annotations=WRITE)
async def refund(item: str, reason: str = "") -> dict[str, str]:
    await follow_script("refund", item, writes=True)
    return {"refunded": item}


@server.tool(annotations=WRITE)
async def ship(item: str) -> str:
    await follow_script("ship", item, writes=True)
    return "shipped"


@server.tool(annotations=READ)
def history(query: str, most: int) -> list[str]:
    return [line for line in LEDGER.read_text().splitlines() if line == query][:most]


@server.tool()
async def mystery(item: str) -> str:
    await follow_script("mystery", item, writes=True)
    return "done"


LEDGER.touch()
server.run()
