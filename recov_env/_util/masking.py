"""Keeping secrets, addresses and ids out of names, messages and files that people share."""

import functools
import re
from collections.abc import Iterator
from typing import Any

HIDDEN, AN_ID, AN_ADDRESS = "***", "{id}", "{address}"

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|pwd|secret|credentials?|authorization|cookie|signature"
    r"|(?:api|access|secret|private|auth|signing|license|subscription)[_ -]?key"
    r"|(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!sync)(?<!sync_)(?<!tion)(?<!tion_)token"
    r"|(?<=_)pass|(?<=_)pw|cvv|cvc|card[_ ]?number)"
)
_IS_SECRET_NAME = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
# In each, the group `secret` is what is hidden.
_SECRET_FORMS = [
    re.compile(form)
    for form in (
        r"(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?)",
        r"://(?P<secret>[^\s/?#]{1,200})@",
        r"\b(?:Bearer|Basic) (?P<secret>(?=[\w.~+/=-]{0,200}[\d=_.])[\w.~+/=-]{8,})",
        r"\b(?P<secret>(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|whsec_|AIza)"
        r"(?=[\w-]{0,200}[\dA-Z])[\w-]{12,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"(?i)[?&](?:key|sig|code|auth)=(?P<secret>[^\s&\"']{6,})",
        rf"(?i){_SECRET_NAME}=(?![{{$<])(?P<secret>\"[^\"]+\"|'[^']+'|[^\s&,;\"')]+)",
        rf"(?i){_SECRET_NAME}[\"']: ?[\"'](?P<secret>[^\"']+)",
        r"\b[A-Z][A-Z\d_]{0,60}_(?<!PRIMARY_)(?<!SORT_)KEY=(?![{$<])(?P<secret>[^\s&,;\"')]{6,})",
        r"(?i)\bcookie: (?P<secret>[\w.-]{1,60}=[^\"'\n]+)",
        r"(?:hooks\.slack\.com/\w+|/api/webhooks)/(?P<secret>[\w/-]{8,})",
        # On a command line.
        rf"(?i)(?<!\S)--[\w-]{{0,30}}?{_SECRET_NAME} +(?![-$<])[\"']?(?P<secret>[^\s\"']+)",
        r"\bcurl\b.{0,300}? (?:-u ?|--user )[\"']?[^\s:]{0,100}:(?!\$)(?P<secret>[^\s\"']+)",
        r"\b(?:(?:mysql|mariadb)\w*(?: .{0,200}?)? -p|sshpass -p ?|redis-cli(?: .{0,200}?)? -a )"
        r"(?!\$)[\"']?(?P<secret>[^\s\"']+)",
        # In a sentence, it must be in quotes, or mix letters and digits.
        rf"(?i){_SECRET_NAME}(?<!token)(?<!signature)(?: is)? [\"'](?P<secret>[^\s\"']{{4,}})[\"']",
        rf"(?i){_SECRET_NAME}(?: is)? (?P<secret>(?=\w{{0,200}}\d)(?=\w{{0,200}}[a-z])"
        r"[^\s,;\"']{5,}[^\s,;.\"'])",
        # After a colon, a plain word is as likely to be the sentence going on.
        rf"(?i){_SECRET_NAME}(?: provided)?: (?P<secret>(?=\S{{0,200}}\d)[^\s,;\"']{{6,}})",
    )
]
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}(?:@|%40)[a-zA-Z][\w-]*(?:\.[\w-]+)*\.[a-zA-Z]{2,}")
_URL = re.compile(r"\b[a-zA-Z][\w+.-]{0,20}://[^\s\"'<>]+")
_ADDRESS = re.compile(r"(?<![\w.])(?:[\w.-]{1,64}@)?(?:\d{1,3}\.){3}\d{1,3}(?![\w.])")
_LONG_WORD = re.compile(r"[\w-]{10,}", re.ASCII)
_PROTOCOL = re.compile(r" HTTP/[\d.]+$")

_PARTS = re.compile(r"(?:(?P<scheme>[^:/]*)://(?:[^/?#]*@)?(?P<host>[^/?#]*))?(?P<path>[^?#]*)")
_IP_ADDRESS = re.compile(r"[\d.:]+|\[.*")
_PLACEHOLDER = re.compile(r"\{[\w:.*]*\}|<[\w:]+>|:[A-Za-z_]+|\*+|")
_VERSION = re.compile(r"v\d{1,2}(?:[a-z]{1,8}\d?)?|\d(?:\.\d)?|20\d\d-\d\d-\d\d")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|.")
_UNSPEAKABLE = re.compile(r"[^aeiouy]{6}|.{25}|^[a-f]{8,}$", re.IGNORECASE)
_SHORTEST_TOKEN = 12  # characters
_UNLIKE_ENGLISH = re.compile(
    r"^(?!by|id)(?:[^aeiouy]{2,}$|[^aeiouy]{4})|[^aeiouy]{5}|q[^u]|[jv][^aeiouyns\W]|[^aeiouyn]x"
    r"|^(?![aeiouy]|.[aeiouy]|[bcfgps]l|[bcdfgptw]r|[cgpstw]h|s[ckmnpqtw]|[dt]w|kn|js|ht|xm|pdf|db).."
)
_OF_PEOPLE = {"users", "user", "u", "customers", "accounts", "members", "people", "profiles"}
_NOT_A_PERSON = {"me", "self", "search", "list", "current", "login", "logout", "new", "batch"}


def secrets_in(value: Any) -> Iterator[str]:
    """The texts in a JSON value that are plainly secrets, by their form or their field's name."""
    if isinstance(value, str):
        found = (each for form in _SECRET_FORMS for each in form.finditer(value))
        yield from (each["secret"].strip("\"'") for each in found)
    for name, part in value.items() if isinstance(value, dict) else ():
        if isinstance(part, str) and part and _IS_SECRET_NAME.search(name):
            yield part
        yield from secrets_in(part)
    for part in value if isinstance(value, list) else ():
        yield from secrets_in(part)


def without_secrets(text: str) -> str:
    """Hides the secrets in a message that a user's code or a service wrote."""
    for form in _SECRET_FORMS:
        text = form.sub(_hidden, text)
    return text


def anonymous(text: str) -> str:
    """Hides a text's secrets, addresses and ids, and cuts each URL down to its route."""
    text = _EMAIL.sub(HIDDEN, without_secrets(_URL.sub(lambda url: route_of(url[0]), text)))
    text = _ADDRESS.sub(AN_ADDRESS, text)
    return _LONG_WORD.sub(lambda word: AN_ID if _is_id(word[0]) else word[0], text)


def _is_id(word: str) -> bool:
    """Whether a word is an id. A number or a date is not, since a message may be about it."""
    return not (re.fullmatch(r"[\dT-]+", word) or _is_name(word))


def _hidden(found: re.Match[str]) -> str:
    start, end = (place - found.start() for place in found.span("secret"))
    return found[0][:start] + HIDDEN + found[0][end:]


@functools.lru_cache(maxsize=4096)
def tool_name(name: str) -> str:
    """A logged tool's name without secrets or ids. It may be a URL, or a method and a path."""
    words = (route_of(word) if "/" in word else word for word in _PROTOCOL.sub("", name).split(" "))
    return _ADDRESS.sub(AN_ADDRESS, _EMAIL.sub(AN_ID, without_secrets(" ".join(words))))


def route_of(url: str) -> str:
    """A URL or a path without its user, password and query, and with "{id}" for each id."""
    parts = _PARTS.match(url)
    assert parts
    segments = parts["path"].split("/")
    kept = [
        segment if _is_fixed(segment, before, after) else AN_ID
        for before, segment, after in zip(
            ["", *segments], segments, [*segments[1:], ""], strict=False
        )
    ]
    origin = "" if parts["host"] is None else f"{parts['scheme']}://{_host(parts['host'])}"
    return origin + "/".join(kept)


def _host(host: str) -> str:
    """A host with its ids hidden, since "x7qe9zkp.hooks.example.com" may be a secret itself."""
    if _IP_ADDRESS.fullmatch(host):
        return AN_ADDRESS
    labels = host.partition(":")[0].split(".")
    is_fixed = (
        len(re.findall(r"\d+", each)) < 2 and not re.search(r"\d{4}", each) for each in labels
    )
    return ".".join(each if fixed else AN_ID for each, fixed in zip(labels, is_fixed, strict=True))


def _is_fixed(segment: str, before: str, after: str) -> bool:
    """Whether a segment of a path is the route's own, and not a value."""
    if _PLACEHOLDER.fullmatch(segment):
        return True
    if _VERSION.fullmatch(segment):  # a bare number is one only at the start, as in /2/tweets
        return segment[0] == "v" or (before in ("", "api") and bool(after))
    if before.lower() in _OF_PEOPLE and segment.lower() not in _NOT_A_PERSON:
        return False
    return _is_name(segment)


def _is_name(text: str) -> bool:
    """Whether it is made of words. Random letters in both cases seldom pass for them."""
    if not all(map(_is_words, re.split(r"[-_.:$]", text))):
        return False
    if len(text) < _SHORTEST_TOKEN or text in (text.lower(), text.upper()):
        return True
    words = [word for word in _WORD.findall(text) if word.isalpha()]
    odd = [word for word in words if word.isupper() or _UNLIKE_ENGLISH.search(word.lower())]
    # An abbreviation is odd too, but short, and stands among longer words.
    are_few = len(odd) <= 1 + len(text) // 24 and len(text) >= 4 * len(words) * bool(odd)
    return are_few and all(len(word) <= 4 or word.isupper() for word in odd)


def _is_words(text: str) -> bool:
    """Whether it reads as words, as "getUserById" and "oauth2" do, but not "T01" or "xQeZkPmL"."""
    words = _WORD.findall(text[:-1] if text[-1:].isdigit() and text[-2:-1].islower() else text)
    is_choppy = len(words) > 2 and sum(len(word) <= 2 for word in words) > len(words) / 2
    return not is_choppy and all(w.isalpha() and not _UNSPEAKABLE.search(w) for w in words)
