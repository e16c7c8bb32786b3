"""Whether a call has the arguments that a step needs, and an answer the values delivered."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from recov_env._util.errors import brief, encodable
from recov_env._util.json_values import JsonSchema
from recov_env._util.literals import value_at
from recov_env.tasks.amounts import Amount, amount_of, amounts_in, is_identifier
from recov_env.tasks.moments import moment_of, moments_in

_ANYTHING = JsonSchema()
_TYPOGRAPHY = str.maketrans("\u2010\u2013\u2212\u2018\u2019\u201c\u201d", "---''\"\"")
_OPENING = re.compile(r"[{\[]")
_MOST_STRUCTURES = 64  # places in one text at which one is looked for


class FreeText(str):
    """A recorded value that the task does not fix, so that any other will do."""


class Match(NamedTuple):
    problem: str = ""  # empty if the arguments are accepted. It never gives the right value away.
    exact: bool = False


def match_arguments(
    given: Mapping[str, Any] | None, expected: Mapping[str, Any], schema: JsonSchema
) -> Match:
    if given is None:
        return Match("the arguments must be a JSON object")
    if given == expected:
        return Match(exact=True)
    names = list({**schema.properties, **expected})
    by_position = {str(index): name for index, name in enumerate(names) if str(index) not in names}
    named = {by_position.get(name, name): value for name, value in given.items()}
    for name, value in named.items():
        if name not in names and value is not None:
            return Match(f"it has no argument {brief(name)}; it takes {', '.join(names) or 'none'}")
    for name in names:
        if not _same_entry(value := named.get(name), expected.get(name), schema.child(name)):
            fault = "is missing" if value is None else "has a value that this step does not need"
            return Match(f"the argument {name} {fault}")
    return Match()


def same(given: Any, wanted: Any, schema: JsonSchema = _ANYTHING) -> bool:
    """Whether two values are equal, however text, numbers, dates and structures are written."""
    if isinstance(wanted, dict | list) and isinstance(given, str):
        found = value_at(given.strip(), 0) if given.strip()[:1] in ("{", "[") else None
        given = found[0] if found else None
    if isinstance(wanted, dict) and isinstance(given, dict):
        keys = given.keys() | wanted.keys()
        return all(_same_entry(given.get(key), wanted.get(key), schema.child(key)) for key in keys)
    if isinstance(wanted, list) and isinstance(given, list):
        items = map(schema.child, itertools.count())
        return len(given) == len(wanted) and all(map(same, given, wanted, items))
    if any(each is None or isinstance(each, dict | list) for each in (given, wanted)):
        return given is wanted
    if isinstance(wanted, FreeText) and (choices := schema.choices):
        return any(same(given, choice) for choice in [str(wanted), *choices])
    if isinstance(wanted, FreeText):
        return bool(str(given).strip())
    if plain_text(given) == plain_text(wanted):
        return True
    if moment := moment_of(plain_text(wanted)):
        written = moment_of(plain_text(given))
        return written is not None and written.equals(moment)
    amount, number = quantity_of(wanted), amount_of(given)
    return amount is not None and number is not None and number.equals(amount)


def _same_entry(given: object, wanted: object, schema: JsonSchema) -> bool:
    """Whether two entries are equal, where one that is null or left out has its default."""
    if given is None:  # with no schema below, or a default that holds itself would never end
        return wanted is None or same(schema.get("default"), wanted)
    return same(given, schema.get("default") if wanted is None else wanted, schema)


def reports(answer: object, value: object) -> bool:
    """Whether the answer states the value. The answer is text or JSON, and either may hold more."""
    parts = list(_parts(answer))
    if isinstance(value, dict) and len(value) > 1:
        alike = [part for part in parts if isinstance(part, dict) and part.keys() >= value.keys()]
        if alike:  # then each value must stand under its own key
            return any(all(reports(part[key], value[key]) for key in value) for part in alike)
    texts = [str(part) for part in parts if not isinstance(part, dict | list)]
    return all(any(_states(text, each) for text in texts) for each in scalars(value))


def fixes(text: str, value: object) -> bool:
    """Whether a reader of the text could give the value as an argument, with nothing to guess."""
    if wanted := moment_of(plain_text(value)):
        return any(each.cut_to(wanted).equals(wanted) for each in moments_in(plain_text(text)))
    return _states(text, value)


def scalars(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from scalars(item)
    elif not (isinstance(value, str) and not value.strip()):  # blank text cannot be stated
        yield value


def _parts(answer: object, decodings: int = 2) -> Iterator[object]:
    """The answer and all that is in it, with what its text spells in JSON or Python."""
    yield answer
    if isinstance(answer, dict | list):
        for item in [*answer, *answer.values()] if isinstance(answer, dict) else answer:
            yield from _parts(item, decodings)
    elif isinstance(answer, str) and decodings:
        text = f"[{answer}]" if answer[:1] in ("'", '"') else answer
        position = 0
        for _ in range(_MOST_STRUCTURES):
            if not (opening := _OPENING.search(text, position)):
                break
            structure, position = value_at(text, opening.start()) or ([], opening.end())
            yield from _parts(structure, decodings - 1)


def _states(text: str, value: object) -> bool:
    if amount := quantity_of(value):
        return any(number.equals(amount) for number in amounts_in(text))
    if moment := moment_of(plain_text(value)):
        return any(written.states(moment) for written in moments_in(plain_text(text)))
    words = "(?:none|null)" if value is None else re.escape(plain_text(value))
    return re.search(rf"(?<!\w){words}(?!\w)", plain_text(text)) is not None


def quantity_of(value: object) -> Amount | None:
    return None if is_identifier(value) else amount_of(value)


def plain_text(value: object) -> str:
    shown = encodable(str(value))  # as an agent sees a lone surrogate
    return " ".join(unicodedata.normalize("NFKC", shown).translate(_TYPOGRAPHY).split()).casefold()
