"""Taking out of an error's text the words that do not speak of its fault.

"No column 'rate_limit'" is no rate limit. What is left may name a fault, but never proves that a
write was refused: the words taken out could be those that keep it in doubt.
"""

import re

from recov_env.core.classifier import cues

_NAMED = (
    r"column|field|table|relation|index|param(?:eter)?|argument|property|attribute|variable|option"
    r"|key|value|name|named|topic|queue|bucket|collection|object|file|folder|branch|model|function"
    r"|tool|method|user|role|job|task|selector|element|resource\w{0,12}"
)
_FAULT = (
    r"rate.?limit\w{0,3}|time.?out|timed.out|throttl\w{1,3}|expired|quota|outage"
    r"|(?:auth\w{0,10}|network) (?:error|failure|issue|problem)"
)
_ASIDES = re.compile(
    "|".join((
        r"^[ \t]{1,12}at \S.{0,300}|\bat [A-Z]\w{0,60}\.[\w.]{1,80}",  # a stack frame
        r"(?<![\w/:.])(?:[A-Z]:|\.{1,2})?(?:[/\\][\w.@~-]{1,80}){2,20}",  # a path
        r"(?<![\w-])[\w-]{1,60}\.(?:py|js|ts|go|java|rb|php|cs|json|ya?ml|csv|txt|log)\b",
        r"(?<![\w.])(?:[a-z_][a-z\d_]{0,30}\.){1,8}(?=[A-Z]\w{0,60}(?:Error|Exception))",
        r"(?<=\w\.)[a-z]{1,20}[A-Z]\w{1,40}(?=\(| failed)|(?<=calling the )\w{1,80}",  # methods
        r"\bauth/(?=[a-z]{1,20}-)",  # Firebase's prefix for any error of that product
        r"(?<=[\"'])(?!ok)\w{1,40}[\"']: ?(?:null|None|[Ff]alse)\b",  # an unset field
        r"(?i:schema(?= cache| registry))",
        rf"(?i:(?:\bnot|n't) (?:(?:been|being|due to|because of|caused by|an?) ){{0,2}}"
        rf"(?:{_FAULT}))",
    )),
    re.MULTILINE,
)  # fmt: skip
_QUOTED_NAME = re.compile(
    rf"\b((?:{_NAMED}):? )\\?[\"'`][\w .:/$-]{{1,80}}\\?[\"'`]"
    r"|[\"'`][\w.-]{1,80}[\"'`](?= (?:is |was )?(?:a required|required|must|not |does ?n))",
    re.IGNORECASE,
)
_HYPHEN = re.compile(r"(?<=[a-z])-(?=[a-z])")
# Advice lists causes that may not be this one, and some libraries have one class for many faults.
_VAGUE = re.compile(
    r"(?<=[.!;,] )(?:please )?(?:if|make sure|ensure|check|verify|see|contact|visit|to learn)\b"
    r"[^.]{0,300}|invalid request error|\b(?:io|o auth|graph method) exception"
)


def telling_words(text: str) -> str:
    """Plain words, less paths, packages, quoted names, and the faults that the text denies."""
    text = _ASIDES.sub("~", cues.without_sources(text))
    text = _QUOTED_NAME.sub(lambda found: f"{found[1] or ''}~", text)
    return _HYPHEN.sub(" ", cues.plain_words(text))


def specific_words(words: str) -> str:
    """Without advice, such as "Check your API key", and without catch-all classes."""
    return _VAGUE.sub("", words)
