"""A server's tools as the tracker reads them: by their schemas and the tool file."""

from collections.abc import Sequence

from recov_env.core.calls.arguments import Parameters
from recov_env.core.calls.matching import Identity, fingerprint
from recov_env.core.calls.tool import Tool, name_of
from recov_env.envs.live.incident import LiveIncident
from recov_env.envs.live.toolbox import Call, Toolbox
from recov_env.live.proxy.catalog import Catalog
from recov_env.live.proxy.messages import Json


class ServerToolbox(Toolbox):
    def __init__(self, catalog: Catalog, incidents: Sequence[LiveIncident]) -> None:
        """`incidents` is the episode's own list, which grows."""
        super().__init__()
        self._catalog, self._incidents = catalog, incidents

    def parameters(self, name: str) -> Parameters:
        """The functions are stand-ins that take anything, so the schema tells the rest."""
        parameters = super().parameters(name)
        parameters.defaults = dict(self._catalog.defaults(name))
        declarations = (self._catalog.declaration(tool) for tool in self.tools)
        fixed = {n for each in declarations if each.check == name for n in each.check_arguments}
        parameters.names = [each for each in parameters.defaults if each not in fixed]
        return parameters

    def identity(self, call: Call, tool: Tool) -> Identity:
        """That of a check is asked for only once its tool has had an incident."""
        if tool.check and call.name == name_of(tool.check) and tool.name not in call.identities:
            arguments = self._in_terms_of(tool, call)
            found = fingerprint(tool, Parameters(tool.check), arguments)
            call.identities[tool.name] = Identity(found, (), arguments)
        return super().identity(call, tool)

    def write_of(self, incident: LiveIncident) -> Json:
        """The arguments of the call that failed, with its tool's defaults."""
        return {**self._catalog.defaults(incident.tool.name), **(incident.call.arguments or {})}

    def _in_terms_of(self, tool: Tool, check: Call) -> Json:
        """A check's arguments, with the write's in place of the tool file's `check_arguments`.

        So such a check is about its own write alone, and is not the agent's alteration.
        """
        declared, given = self._catalog.declaration(tool.name), check.arguments or {}
        sent = {**self._catalog.defaults(check.name), **given}

        def misfits(incident: LiveIncident) -> set[str]:
            wanted = declared.for_check(self.write_of(incident))
            return {name for name, value in wanted.items() if sent.get(name) != value}

        own = (each for each in reversed(self._incidents) if each.tool.name == tool.name)
        nearest = min(own, key=misfits)
        write, unlike = nearest.call.arguments or {}, misfits(nearest)
        arguments = {n: each for n, each in given.items() if n not in declared.check_arguments}
        for name in declared.check_arguments:
            slots = declared.placeholders_in(name)
            if name in unlike:
                # Other words ask about another write, unless `found` can pick this one out.
                names = [name] if declared.finds_by_arguments or not slots else slots
                arguments |= dict.fromkeys(names, ("instead", sent.get(name)))
            else:
                arguments |= {each: write[each] for each in slots if each in write}
        return arguments
