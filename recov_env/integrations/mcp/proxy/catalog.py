"""The server's tools as they are now, each with its effect and its helpers."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from recov_env._util.errors import brief, unknown
from recov_env.core.incidents.costs import ToolEffect
from recov_env.core.tools.tool import Tool
from recov_env.integrations.mcp.proxy.declarations import Declaration, ToolFile
from recov_env.integrations.mcp.proxy.messages import Json, RpcMessage, as_list, as_object
from recov_env.integrations.mcp.proxy.relay import Relay

_MOST_PAGES = 1000
_DEFAULT_HINTS = {
    "readOnlyHint": False,
    "idempotentHint": False,
    "destructiveHint": True,
    "openWorldHint": True,
}


def hinted_effect(hints: Json) -> ToolEffect | None:
    """The effect that a tool's annotations show, or None if they show nothing.

    An absent hint is no evidence. Nor are all four defaults, which some SDKs send unasked.
    """
    if hints.get("readOnlyHint") is True:
        return "read"
    if hints.get("idempotentHint") is True:
        return "idempotent"
    if all(hints.get(name) is default for name, default in _DEFAULT_HINTS.items()):
        return None
    is_write = hints.get("readOnlyHint") is False and hints.get("idempotentHint") is False
    return "write" if is_write else None


def next_cursor(page: RpcMessage) -> str | None:
    """The next page's cursor. An empty one counts, though some servers mean none by it."""
    return _as_cursor(page.result.get("nextCursor"))


def _as_cursor(value: object) -> str | None:
    return value if isinstance(value, str) else None


class Catalog:
    """The server's tools, from the pages that the client lists and any more that it asks for."""

    def __init__(
        self,
        relay: Relay,
        file: ToolFile,
        warn: Callable[[str], object],
        *,
        has_faults: bool,
        has_guard: bool,
    ) -> None:
        self.listed: dict[str, Json] = {}  # all of them, as the server describes them
        self.tools: dict[str, Tool] = {}  # those of which enough is known to score them
        self._relay, self._file, self._warn = relay, file, warn
        self._has_faults, self._has_guard = has_faults, has_guard
        self._pages: dict[str | None, RpcMessage] = {}  # by cursor
        self._asking = asyncio.Lock()
        relay.listeners["notifications/tools/list_changed"] = self._pages.clear

    async def list_page(self, request: RpcMessage) -> RpcMessage:
        """Passes on the client's tools/list."""
        page = await self._relay.forward(request)
        if not page.is_error:
            cursor = _as_cursor(request.params.get("cursor"))
            if not cursor and (cursor is None or not self._before_empty_cursor()):
                cursor = None
                self._pages.clear()
            self._pages[cursor] = page
            if next_cursor(page) is None:
                await self.update(request)
        return page

    def may_end_list(self, page: RpcMessage) -> bool:
        """Whether it is the first page at which a client may stop. Some do at an empty cursor."""
        return not next_cursor(page) and self._before_empty_cursor() in (None, page)

    def _before_empty_cursor(self) -> RpcMessage | None:
        return next((page for page in self._pages.values() if next_cursor(page) == ""), None)

    async def update(self, like: RpcMessage, wanted: str | None = None) -> None:
        """Completes the list. It is read anew if it lacks `wanted`, as a change can be silent."""
        async with self._asking:
            if wanted is not None and wanted not in self.listed:
                self._pages.clear()
            listed = await self._whole_list(like)
        if listed is not None and (listed != self.listed or not listed):
            self.listed = listed
            self._describe()

    def declaration(self, name: str) -> Declaration:
        return self._file.tools.get(name) or Declaration()

    def guarded(self, name: str) -> Tool:
        """A tool for its guard: a write unless it is known not to be, less any unsound parts."""
        if name in self.tools:
            return self.tools[name]
        declared, effect = self.declaration(name), self._effect(name)
        if effect is None and self._is_repeatable_helper(name):
            effect = "idempotent"
        alone = declared.without_helpers()
        for each in declared, alone:
            with suppress(ValueError):
                return self._checked(each.tool(name, effect or "write"), each)
        return Declaration(atomic=declared.atomic).tool(name, "write")

    def lacks_argument(self, name: str, arguments: Json) -> bool:
        """Whether a required argument is missing, which is for the server to say."""
        required = as_list(self._schema(name).get("required"))
        return any(str(each) not in arguments for each in required)

    def for_helper(self, name: str, role: str, given: Json) -> Json:
        """A helper's arguments: the call's that it names, and any that the tool file adds."""
        declared, defaults = self.declaration(name), self.defaults(name)
        taken = self.defaults(declared.helpers[role])
        takes_all = role == "fallback" and not taken
        arguments = {each: value for each, value in defaults.items() if value is not None}
        arguments |= given
        shared = {each: value for each, value in arguments.items() if takes_all or each in taken}
        return {**shared, **declared.for_check(arguments)} if role == "check" else shared

    def defaults(self, name: str) -> Json:
        """The default of each argument in the tool's schema, or None where it has none."""
        properties = as_object(self._schema(name).get("properties")).items()
        return {each: as_object(about).get("default") for each, about in properties}

    async def _whole_list(self, like: RpcMessage) -> dict[str, Json] | None:
        pages: dict[str | None, RpcMessage] = {}
        cursor: str | None = None
        while cursor not in pages and len(pages) < _MOST_PAGES:  # None leads back to the first
            params = {} if cursor is None else {"cursor": cursor}
            page = self._pages.get(cursor) or await self._relay.ask("tools/list", like, **params)
            if page.is_error and cursor == "" and page.cause is None:  # so it meant none
                page = RpcMessage.of(result={})
            if page.is_error:
                self._warn(f"the server refused to list its tools, so some may {self._if_unknown}")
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
        for name in self.listed:
            declared = self.declaration(name)
            if (effect := self._effect(name)) is None:
                is_guessed = self._has_guard and not self._is_repeatable_helper(name)
                is_unscored = self._has_faults and declared.required
                unknown_effects += [name] if is_guessed or is_unscored else []
            try:
                tool = self._checked(declared.tool(name, effect or "write"), declared)
            except ValueError as error:
                lacks = ["faults"] * self._has_faults + ["help from its entry"] * self._has_guard
                lack = f"{brief(name)} gets no {' or '.join(lacks)}"
                self._warn(f"{lack} until the tool file is mended: {error}")
            else:
                self.tools |= {name: tool} if effect else {}
        if unknown_effects:
            self._warn(
                f"these tools {self._if_unknown}, as their annotations do not tell their "
                f"effect: {', '.join(unknown_effects)}. Give it in a file for --tools"
            )

    @property
    def _if_unknown(self) -> str:
        results = ["get no faults"] * self._has_faults
        return " and ".join(results + ["count as writes for the guard"] * self._has_guard)

    def _effect(self, name: str) -> ToolEffect | None:
        hints = as_object(self.listed.get(name, {}).get("annotations"))
        return self.declaration(name).stated_effect or hinted_effect(hints)

    def _is_repeatable_helper(self, name: str) -> bool:
        """Whether it is some tool's check, reauth or inspect, which a guard may call at will."""
        entries = self._file.tools.values()
        return any(name in (each.check, each.reauth, each.inspect) for each in entries)

    def _checked(self, tool: Tool, declared: Declaration) -> Tool:
        """The tool, once its helpers and arguments are found among those the server lists."""
        # The oracle must have no helper that the agent lacks.
        for role, helper in declared.helpers.items():
            if helper not in self.listed:
                raise ValueError(unknown(role, helper, self.listed))
        taken = as_object(self._schema(tool.name).get("properties"))
        for argument in filter(None, (tool.key, *declared.placeholders)):
            if taken and argument not in taken:
                raise ValueError(unknown("argument", argument, taken))
        for path in tool.same or ():
            _check_path(self._schema(tool.name), [path] if path in taken else path.split("."))
        checked_by = self.defaults(declared.check or "")
        for argument in declared.check_arguments:
            if checked_by and argument not in checked_by:
                raise ValueError(f"check_arguments: {unknown('argument', argument, checked_by)}")
        return tool

    def _schema(self, name: str) -> Json:
        return as_object(self.listed.get(name, {}).get("inputSchema"))


def _check_path(schema: Json, names: list[str]) -> None:
    """Raises if a schema lacks an argument or a field of one, as far as it names them."""
    about = schema
    for depth, name in enumerate(names):
        if isinstance(reference := about.get("$ref"), str):
            definitions = as_object(schema.get("$defs") or schema.get("definitions"))
            about = as_object(definitions.get(reference.rpartition("/")[2]))
        fields = as_object(about.get("properties"))
        if fields and name not in fields:
            raise ValueError(unknown("field" if depth else "argument", name, fields))
        about = as_object(fields.get(name))
