"""An episode's functions by name, and what a call to one of them amounts to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from recov_env.core.tools.arguments import Arguments, Parameters, parameters_of
from recov_env.core.tools.matching import Fingerprint, Identity, Likeness, fingerprint, is_prose
from recov_env.core.tools.tool import Function, Tool, functions_of, name_of
from recov_env.tasks.live.task import Solution


@dataclass(eq=False)
class LiveCall:
    """One call to a function of the episode."""

    name: str
    args: Sequence[Any]
    kwargs: Arguments
    arguments: Arguments | None  # those that were given, by name. None if they do not fit.
    identities: dict[str, Identity] = field(default_factory=dict)  # by tool, once asked for


class Toolbox:
    """The tools with their helpers, and the calls that the task states."""

    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.functions: dict[str, Function] = {}
        self.serving: dict[str, Tool] = {}  # whose work a function does: its own, or as a fallback
        self.family: dict[str, str] = {}  # one name for a tool and its fallback
        self.solution: Solution | None = None
        self._parameters: dict[str, Parameters] = {}
        self._stated: dict[str, dict[int, Fingerprint]] = {}

    def use(self, tools: Sequence[Tool], solution: Solution | None = None) -> None:
        """A server's list of tools can change. Only those on the latest list meet faults."""
        self.functions |= functions_of(tools)
        self.tools, self.solution, self._stated = {t.name: t for t in tools}, solution, {}
        for place, (name, arguments) in enumerate(solution.calls if solution else ()):
            stated = fingerprint(self.tools[name], self.parameters(name), arguments)
            self._stated.setdefault(name, {})[place] = stated
        self.serving = dict(self.tools)
        for tool in tools:
            backup = name_of(tool.fallback or tool.function)
            family = self.family.setdefault(tool.name, self.family.get(backup, tool.name))
            self.family.setdefault(backup, family)
            is_stated_instead = tool.name in self._stated and backup not in self._stated
            if backup not in self.serving or is_stated_instead:
                self.serving[backup] = tool

    @property
    def shows(self) -> Callable[[Arguments, Arguments], bool] | None:
        """Where checks are ordinary reads, whether a call to one would show a write."""
        return self.solution.shows if self.solution else None

    def parameters(self, name: str) -> Parameters:
        if name not in self._parameters:
            self._parameters[name] = parameters_of(self.functions[name])
        return self._parameters[name]

    def call(self, name: str, args: Sequence[Any], kwargs: Arguments) -> LiveCall:
        return LiveCall(name, args, kwargs, self.parameters(name).given(args, kwargs))

    def rejects(self, call: LiveCall) -> bool:
        """Whether its arguments are sure to be refused. Then it is no try, and no resend."""
        if call.arguments is None:
            return True
        tool, rejects = self.serving.get(call.name), self.solution and self.solution.rejects
        return bool(tool and rejects and rejects(tool.name, call.arguments))

    def identity(self, call: LiveCall, tool: Tool) -> Identity:
        """Of a call to the tool, its fallback or its check."""
        if tool.name not in call.identities:
            arguments, parameters = call.arguments or {}, self.parameters(call.name)
            if tool.fallback and call.name == name_of(tool.fallback):
                arguments = parameters.renamed(arguments, like=self.parameters(tool.name))
            found = fingerprint(tool, parameters, arguments)
            places = self._places(tool, found, arguments)
            is_twin = len(places) > 1 and self._are_twins(tool, places)
            call.identities[tool.name] = Identity(found, places, arguments, is_twin)
        return call.identities[tool.name]

    def _are_twins(self, tool: Tool, places: Sequence[int]) -> bool:
        stated = [self._stated[tool.name][place].values for place in places]
        return any(stated.count(each) > 1 for each in stated)

    def _places(self, tool: Tool, call: Fingerprint, arguments: Arguments) -> Sequence[int]:
        if self.solution is None or tool.name not in self._stated:
            return ()
        if self.solution.places_of:
            return self.solution.places_of(tool.name, arguments)
        fits: dict[tuple[Likeness, bool], list[int]] = {}
        for place, stated in self._stated[tool.name].items():
            likeness = stated.likeness(call)
            is_all_prose = tool.same is None and all(map(is_prose, stated.values.values()))
            if likeness or is_all_prose:  # then nothing but its wording could differ
                fits.setdefault((likeness, stated.values == call.values), []).append(place)
        return fits[max(fits)] if fits else ()
