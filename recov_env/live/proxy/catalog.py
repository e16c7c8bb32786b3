"""The server's tools as they are now, each with its effect and its means of recovery."""

import asyncio
from collections.abc import Callable

from recov_env._util.errors import brief, unknown
from recov_env.core.calls.tool import Tool
from recov_env.core.incidents.terms import ToolEffect
from recov_env.live.proxy.messages import Json, Message, as_list, as_object
from recov_env.live.proxy.relay import Relay
from recov_env.live.proxy.tool_file import Declaration, ToolFile

_MOST_PAGES = 1000
_DEFAULT_HINTS = {
    "readOnlyHint": False,
    "idempotentHint": False,
    "destructiveHint": True,
    "openWorldHint": True,
}


def hinted_effect(hints: Json) -> ToolEffect | None:
    """The protocol's defaults tell a client to assume the worst, and nothing of the tool.

    So an absent hint is no evidence. Nor are all four defaults, which some SDKs send unasked.
    """
    if hints.get("readOnlyHint") is True:
        return "read"
    if hints.get("idempotentHint") is True:
        return "idempotent"
    if all(hints.get(name) is default for name, default in _DEFAULT_HINTS.items()):
        return None
    is_write = hints.get("readOnlyHint") is False and hints.get("idempotentHint") is False
    return "write" if is_write else None


def next_cursor(page: Message) -> str | None:
    return _as_cursor(page.result.get("nextCursor"))


def _as_cursor(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


class Catalog:
    """It reads the pages that the client lists, and asks the server for any that it still lacks."""

    def __init__(
        self, relay: Relay, file: ToolFile, warn: Callable[[str], object], purpose: str
    ) -> None:
        """`purpose` is what a tool gets if enough is known of it: "faults", say."""
        self._purpose = purpose
        self.listed: dict[str, Json] = {}  # all of them, as the server describes them
        self.tools: dict[str, Tool] = {}  # those of which enough is known
        self._relay, self._file, self._warn = relay, file, warn
        self._pages: dict[str | None, Message] = {}  # by cursor
        self._asking = asyncio.Lock()
        relay.listeners["notifications/tools/list_changed"] = self._pages.clear

    async def list_page(self, request: Message) -> Message:
        """Passes on the client's tools/list."""
        page = await self._relay.forward(request)
        if not page.is_error:
            if (cursor := _as_cursor(request.params.get("cursor"))) is None:
                self._pages.clear()
            self._pages[cursor] = page
            if next_cursor(page) is None:
                await self.update(request)
        return page

    async def update(self, like: Message, wanted: str | None = None) -> None:
        """A `wanted` tool that is not listed may be new, since not every change is announced."""
        async with self._asking:
            if wanted is not None and wanted not in self.listed:
                self._pages.clear()
            listed = await self._whole_list(like)
        if listed is not None and (listed != self.listed or not listed):
            self.listed = listed
            self._describe()

    def declaration(self, name: str) -> Declaration:
        return self._file.tools.get(name) or Declaration()

    def with_defaults(self, name: str, arguments: Json) -> Json | None:
        """None if one that is required is missing, which is for the server to say."""
        schema = self._schema(name)
        if any(str(each) not in arguments for each in as_list(schema.get("required"))):
            return None
        return {**self.defaults(name), **arguments}

    def without_defaults(self, name: str, arguments: Json) -> Json:
        """Less the nulls that `with_defaults` made up, which a server may refuse."""
        required = as_list(self._schema(name).get("required"))
        unset = {each for each, value in self.defaults(name).items() if value is None}
        return {
            each: value
            for each, value in arguments.items()
            if value is not None or each in required or each not in unset
        }

    def for_helper(self, name: str, role: str, arguments: Json) -> Json:
        """Those of a tool's arguments that its helper names, and any that the tool file adds."""
        declared = self.declaration(name)
        taken = self.defaults(declared.helpers[role])
        given = self.without_defaults(name, arguments).items()
        takes_all = role == "fallback" and not taken
        shared = {each: value for each, value in given if takes_all or each in taken}
        return {**shared, **declared.for_check(arguments)} if role == "check" else shared

    def defaults(self, name: str) -> Json:
        """Of every argument in the tool's schema. None for one that has no default."""
        properties = as_object(self._schema(name).get("properties")).items()
        return {each: as_object(about).get("default") for each, about in properties}

    async def _whole_list(self, like: Message) -> dict[str, Json] | None:
        pages: dict[str | None, Message] = {}
        cursor: str | None = None
        while cursor not in pages and len(pages) < _MOST_PAGES:  # None leads back to the first
            params = {"cursor": cursor} if cursor else {}
            page = self._pages.get(cursor) or await self._relay.ask("tools/list", like, **params)
            if page.is_error:
                self._warn(
                    f"the server refused to list its tools, so some may get no {self._purpose}"
                )
                return None
            pages[cursor] = self._pages[cursor] = page
            cursor = next_cursor(page)
        tools = (as_object(t) for page in pages.values() for t in as_list(page.result.get("tools")))
        return {tool["name"]: tool for tool in tools if isinstance(tool.get("name"), str)}

    def _describe(self) -> None:
        self.tools, unknown_effects = {}, []
        for name in self._file.tools:
            if name not in self.listed:
                self._warn(f"the tool file has an {unknown('tool', name, self.listed)}")
        for name, entry in self.listed.items():
            declared = self.declaration(name)
            effect = declared.stated_effect or hinted_effect(as_object(entry.get("annotations")))
            if effect is None:
                unknown_effects += [name] if declared.required else []
                continue
            try:
                self.tools[name] = self._checked(declared.tool(name, effect), declared)
            except ValueError as error:
                lack = f"{brief(name)} gets no {self._purpose}"
                self._warn(f"{lack} until the tool file is mended: {error}")
        if unknown_effects:
            self._warn(
                f"these tools get no {self._purpose}, as their annotations do not tell their "
                f"effect: {', '.join(unknown_effects)}. Give it in a file for --tools"
            )

    def _checked(self, tool: Tool, declared: Declaration) -> Tool:
        """The oracle must have no means that the agent lacks."""
        for role, helper in declared.helpers.items():
            if helper not in self.listed:
                raise ValueError(unknown(role, helper, self.listed))
        taken = as_object(self._schema(tool.name).get("properties"))
        for argument in filter(None, (tool.key, *(tool.same or ()), *declared.placeholders)):
            if taken and argument not in taken:
                raise ValueError(unknown("argument", argument, taken))
        checked_by = self.defaults(declared.check or "")
        for argument in declared.check_arguments:
            if checked_by and argument not in checked_by:
                raise ValueError(f"check_arguments: {unknown('argument', argument, checked_by)}")
        return tool

    def _schema(self, name: str) -> Json:
        return as_object(self.listed.get(name, {}).get("inputSchema"))
