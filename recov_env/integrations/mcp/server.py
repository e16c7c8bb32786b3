"""A host on standard input and output, by the official SDK."""

from typing import Any

import anyio
import mcp_types as types
from mcp.server.lowlevel.server import Server
from mcp.server.stdio import stdio_server

from recov_env import __version__
from recov_env.integrations.mcp.host import INSTRUCTIONS, TOOLS, Host


def serve(host: Host) -> None:
    """Serves the host until the client hangs up."""

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema)
                for tool in TOOLS
            ]
        )

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        answer = host.call(params.name, params.arguments or {})  # no await, so calls never overlap
        content = types.TextContent(text=answer.text)
        return types.CallToolResult(content=[content], is_error=answer.is_error)

    server = Server(
        "recov-env",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)
