"""Whether an answer gives a value as its answer, and neither denies it nor lists it among guesses.

A candidate is a piece of the answer of the value's kind: a number, date, host name, gate or code.
"""

import re

from recov_env.tasks.amounts import AMOUNT
from recov_env.tasks.matching import plain_text, quantity_of, reports, scalars
from recov_env.tasks.moments import MOMENT, moment_of

_MOST_NUMBERS, _MOST_OTHERS = 30, 8  # different candidates; an honest answer has many ids and codes
_REACH = 200  # characters before a value in which a denial is looked for
_HOST, _GATE = r"(?:https?://)?(?:[\w-]++\.)+[a-z]{2,}/?", r"[a-z]\d{1,3}"
_MARKUP = re.compile(
    r"^ *+(?:[-+•>#]++|(?:\d\d?|[a-z])[.)]) (?= *+\S)|\b(?:option|candidate|guess) \w\w?:"
    r"|[*`\"“”\[\]{}]|(?<!\w)['\u2018\u2019]|['\u2019](?!\w)",
    re.IGNORECASE | re.MULTILINE,
)
_BREAK = re.compile(r"(?:(?:[,;\n—]|[.!?](?!\S)|\b(?:and|but|or|so|though|although)\b)\s*+)++")
_COMMA = re.compile(r"(?:[\s,;/|•]|and)*+|[-–]")
_OR = re.compile(r"\W*+(?:\w++\W++)?(?:or|maybe|perhaps|possibly)\b(?:\W++\w++){0,4}\W*+")
_NO_LIST = re.compile(r" ?(?:[:→+]|[-=]>|to) ?")  # columns, a sum or a history
_ID_LABEL = re.compile(r"(?:#|(?<![a-z])(?:id|card|order|customer|payment|receipt)) ?:? ?$")
_DIFFERENCE = re.compile(r" (?:\w+ )?(?:more|less|fewer)\b")
_DENIED_BEFORE = re.compile(
    r"""(?: (?:\b(?:not|cannot|never|no\ longer|neither|nor|unable\ to)|n['\u2019]t)
            (?: (?:\ (?:be|been|equal|to|at|on|of|a|an|the|your|their|exactly|actually|really|now
                       |pay|paid|expire|new|balance|amount|gate|tracking|pickup|code|endpoint))*
              | \ (?:think|believe|confirm|verify|say|know|sure|true|the\ case)\b[^:(]* )
          | \b(?:rather\ than|instead\ of|other\ than|false\ that|doubt)\b(?:\ \w+){0,4}
          | \b(?:except|between) | != | ≠ )\ ?$""",
    re.VERBOSE,
)
_DENIED_AFTER = re.compile(
    r"(?: \w+)? (?:is|was)(?: wrong| incorrect|(?: not|n['\u2019]t) (?:the|your|their|it|correct"
    r"|right))\b|\? no\b"
)


def asserts(answer: str, value: object) -> bool:
    """Whether the answer states the value as its answer. Only one that `reports` it can.

    Pass several values as one list, so that they are not taken for each other's rivals.
    """
    wanted = list(scalars(value))
    lines = _MARKUP.sub(" ", answer.replace("\\n", "\n")).splitlines()
    # The bars of a table's row part its columns, which are no list.
    lines = [line.replace("|", " : ") if line.lstrip()[:1] == "|" else line for line in lines]
    text = re.sub(r"[ \t]+", " ", "\n".join(lines))
    return reports(answer, value) and all(_stands(text, each, wanted) for each in wanted)


def _stands(text: str, value: object, wanted: list[object]) -> bool:
    """Whether some mention of the value is in no list with a rival, and the last is not denied."""
    gaps, candidates = _split(text, value)
    if len(set(candidates)) > len(wanted) + (_MOST_NUMBERS if quantity_of(value) else _MOST_OTHERS):
        return False
    ours = {each for each in set(candidates) if reports(each, value)}
    rivals = {each for each in set(candidates) if not any(reports(each, w) for w in wanted)}
    lists: list[set[str]] = []  # a candidate that stands alone is a list of one
    is_denied = False
    for index, candidate in enumerate(candidates):
        if index == 0 or not _joins(gaps, index):
            lists.append(set())
        if candidate in ours and (is_denied := _denies(gaps[index], gaps[index + 1])):
            continue
        lists[-1].add(candidate)
    return not is_denied and any(each & ours and not each & rivals for each in lists)


def _split(text: str, value: object) -> tuple[list[str], list[str]]:
    """The gaps, in lower case, and the candidates. Candidate i lies between gaps i and i + 1."""
    word = plain_text(value)
    if quantity_of(value):
        found = list(AMOUNT.finditer(text))
    elif moment_of(word):
        text = "\n".join(map(plain_text, text.splitlines()))
        found = [each for each in MOMENT.finditer(text) if moment_of(each[0])]
    else:
        code = rf"(?=[a-z]*+\d)(?=\d*+[a-z])[a-z\d]{{{len(word)}}}|(?-i:[A-Z]{{{len(word)}}})"
        kinds = (kind for kind in (_HOST, _GATE, code) if re.fullmatch(kind, str(value), re.I))
        kind = next(kinds, "(?!)")  # plain words have no rivals
        own = "none|null" if value is None else r"\s+".join(map(re.escape, str(value).split()))
        found = list(re.finditer(rf"(?<!\w)(?:(?<!\w[.-])(?:{kind})|{own})(?!\w)", text, re.I))
    edges = [0, *(edge for each in found for edge in each.span()), len(text)]
    gaps = [text[start:end].lower() for start, end in zip(edges[::2], edges[1::2], strict=True)]
    return gaps, [each[0] for each in found]


def _joins(gaps: list[str], index: int) -> bool:
    """Whether the candidates on the two sides of this gap are items of one list."""
    gap, inner = gaps[index], gaps[max(1, index - 1) : min(index + 2, len(gaps) - 1)]
    before, between, after = map(_clauses, gaps[index - 1 : index + 2])
    is_bare = after[0].partition(" ")[0] in ("", "are")  # unlike "card 8812, 1200 is the balance"
    is_comma = _COMMA.fullmatch(gap) and (is_bare or (index > 1 and _COMMA.fullmatch(inner[0])))
    is_comma = is_comma and not _ID_LABEL.search(gaps[index - 1])  # "for order 88123, $45.50"
    is_or = _OR.fullmatch(gap) and not _DIFFERENCE.match(gaps[index + 1])
    is_repeated = inner.count(gap) > 1 and not _NO_LIST.fullmatch(gap)
    is_parallel = between == [after[0], before[-1]]  # "It is 1100. It is 1200."
    return bool(is_comma or is_or or is_repeated or is_parallel)


def _denies(before: str, after: str) -> bool:
    lead = _BREAK.split(before[-_REACH:].replace("anything but", "not"))[-1]
    return bool(_DENIED_BEFORE.search(lead) or _DENIED_AFTER.match(after))


def _clauses(gap: str) -> list[str]:
    return [clause.strip(" ()") for clause in _BREAK.split(gap)]
