"""The headers that MCP adds to a message over HTTP, in each era of the protocol."""

from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY

from recov_env.live.proxy.messages import Message, as_list, as_object

SESSION = "mcp-session-id"

_ALWAYS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}


def own_version(message: Message) -> str | None:
    """Since 2026-07-28 each request states its version, and there is no handshake or session."""
    version = message.meta.get(PROTOCOL_VERSION_META_KEY)
    return version if isinstance(version, str) and message.method != "initialize" else None


class ProtocolHeaders:
    """It learns what they need from the messages that pass."""

    def __init__(self) -> None:
        self.session: str | None = None
        self.is_stateless = False  # whether the latest request stated its own version
        self._version: str | None = None
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}  # arguments, by tool

    def of_session(self) -> dict[str, str]:
        named = {SESSION: self.session, inbound.MCP_PROTOCOL_VERSION_HEADER: self._version}
        return _ALWAYS | {name: value for name, value in named.items() if value}

    def of(self, message: Message) -> dict[str, str]:
        if message.method == "initialize":
            self.is_stateless = False
            return dict(_ALWAYS)
        if (version := own_version(message)) is None:
            return self.of_session()
        if self.session is None:
            self.is_stateless, self._version = True, version
        method = message.method or ""
        headers = _ALWAYS | {inbound.MCP_PROTOCOL_VERSION_HEADER: version}
        headers[inbound.MCP_METHOD_HEADER] = method
        named_by = (
            "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method)
        )
        if named_by and isinstance(name := message.params.get(named_by), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
        if method == "tools/call" and (call := message.tool_call):
            headers |= inbound.mcp_param_headers(self._mirrored.get(call.name, {}), call.arguments)
        return headers

    def learn(self, request: Message, reply: Message) -> None:
        if request.method == "initialize" and not reply.is_error:
            version = reply.result.get("protocolVersion")
            self._version = version if isinstance(version, str) else None
        elif request.method == "tools/list":
            for tool in map(as_object, as_list(reply.result.get("tools"))):
                schema = tool.get("inputSchema")
                is_sound = inbound.find_invalid_x_mcp_header(schema) is None
                mirrored = inbound.x_mcp_header_map(schema) if is_sound else {}
                self._mirrored[str(tool.get("name"))] = mirrored
