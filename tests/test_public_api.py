"""Every public name explains itself, and its examples run."""

import dataclasses
import doctest
import functools
import inspect
import re

import gymnasium
import pytest

import recov_env
from recov_env import faults, live, pipeline_v0
from recov_env.evaluation.report import BaseReport

# What comparing, the gate and the leaderboards ask of a result.
INTERNAL = {*vars(BaseReport), "require_as_baseline"}


def public_objects():
    """Each exported name, and the methods and properties that we define on exported classes."""
    for module in (recov_env, faults, live, pipeline_v0):
        for name in module.__all__:
            exported = getattr(module, name)
            if not inspect.ismodule(exported):  # its own names come in their turn
                yield f"{module.__name__}.{name}", exported
            for owner in our_classes(exported):
                for attribute, member in vars(owner).items():
                    is_internal = attribute[0] == "_" or attribute in INTERNAL
                    if not is_internal and (inspect.isroutine(member) or is_property(member)):
                        yield f"{owner.__name__}.{attribute}", member


def our_classes(exported):
    return [c for c in getattr(exported, "__mro__", ()) if c.__module__.startswith("recov_env")]


def is_property(member):
    return isinstance(member, property | functools.cached_property)


def section(thing, title):
    text = inspect.cleandoc(thing.__doc__ or "")
    found = re.search(rf"^{title}:\n((?:(?: .*)?\n)*)", f"{text}\n", re.MULTILINE)
    return found[1] if found else ""


def entries(thing, title):
    return re.findall(r"^    \**(\w+):", section(thing, title), re.MULTILINE)


PUBLIC = dict(public_objects())
# Users call these. The other classes are results, or are handed to them.
CALLED = [name for name, thing in PUBLIC.items() if inspect.isfunction(thing)]
BUILT = [
    "recov_env.Domain",
    "recov_env.RegretCallback",
    "recov_env.live.Task",
    "recov_env.live.Tool",
]


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_a_docstring_and_any_example_in_it_runs(name, tmp_path, monkeypatch):
    """An example may use `gymnasium`, `recov_env`, and what that and its faults export."""
    monkeypatch.chdir(tmp_path)
    assert PUBLIC[name].__doc__
    names = {each: getattr(m, each) for m in (recov_env, faults) for each in m.__all__}
    names |= {"gymnasium": gymnasium, "recov_env": recov_env}
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    failures = []
    doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        test, out=failures.append
    )
    assert not failures, "".join(failures)


@pytest.mark.parametrize("name", [*CALLED, *BUILT])
def test_it_explains_each_argument_and_its_result(name):
    thing = PUBLIC[name]
    signature = inspect.signature(thing)
    assert entries(thing, "Args") == [each for each in signature.parameters if each != "self"]
    assert bool(section(thing, "Returns")) == (
        name in CALLED and signature.return_annotation is not None
    )


@pytest.mark.parametrize(
    "name", [n for n in PUBLIC if dataclasses.is_dataclass(PUBLIC[n]) and n not in BUILT]
)
def test_a_result_explains_each_field(name):
    explained = {entry for c in our_classes(PUBLIC[name]) for entry in entries(c, "Attributes")}
    fields = {field.name.removesuffix("_ci") for field in dataclasses.fields(PUBLIC[name])}
    assert explained == {field for field in fields if field[0] != "_"}


@pytest.mark.parametrize("name", pipeline_v0.__all__)
def test_a_pipeline_factory_names_the_argument_that_it_does_not_know(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'stage'"):
        getattr(pipeline_v0, name)(stage=3)
