"""Numbers and sums of money, as people write them."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

# Each currency's ways of being written. A sign can stand for several currencies.
_CURRENCIES = (
    "usd us$ $ dollar dollars",
    *(f"{code} $ dollar dollars" for code in ("cad", "aud", "nzd", "sgd", "hkd")),
    "eur € euro euros",
    "gbp £ pound pounds",
    "jpy ¥ yen",
    "cny ¥ rmb yuan",
    "inr ₹ rupee rupees",
    "krw ₩",
    "brl r$",
    "mxn $",
    *(f"{code} kr" for code in ("sek", "nok", "dkk")),
    *("chf", "pln", "zar"),
)
_CODES = {
    name: frozenset(each[:3] for each in _CURRENCIES if name in each.split())
    for name in " ".join(_CURRENCIES).split()
}
_CURRENCY = f"(?a:{'|'.join(map(re.escape, sorted(_CODES, key=len, reverse=True)))})"
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_UNIT = "(?:k?g|mg|lbs?|oz|[kcm]m|mi|ml|ms|sec|mins?|hrs?|[kmgt]i?b)"
_MINUS = "-\u2010\u2011\u2013\u2212"
_GAP = " \u00a0\u2009\u202f"
AMOUNT = re.compile(
    rf"""
    (?<![a-z\d_])(?<!\d\.)
    (?P<sign>[{_MINUS}+])?
    (?:(?P<before>{_CURRENCY})[{_GAP}]?(?P<late_sign>(?<![a-z])[{_MINUS}])?)?
    (?>
        (?P<comma>  # 1.234,50 anywhere, and 12,50 beside a currency
            [1-9]\d{{0,2}}(?:\.\d{{3}}){{1,9}},\d\d(?!\d)
          | \d++(?:[{_GAP}]\d{{3}}){{0,9}},\d\d?(?!,?\d)
            (?(before)|(?=[{_GAP}]?{_CURRENCY}(?![a-z])))
        )
      | (?P<grouped>[1-9]\d{{0,2}}(?:[,'\u2019{_GAP[1:]}]\d{{3}}(?!\d))++(?:\.\d++)?)
      | (?P<plain>(?:\d++(?:\.\d++)?|(?<!\.)\.\d++)(?:e[-+]?\d{{1,3}})?)
    )
    (?:[{_GAP}](?P<scale>(?a:{"|".join(_SCALES)})))?
    (?:[{_GAP}]?(?P<after>{_CURRENCY}))?
    (?!\.\d|\d)(?=(?:{_UNIT})?(?![a-z\d_]))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_IDENTIFIER = re.compile(r"\+\d+|-?0\d+|\d+e\d+", re.IGNORECASE)  # a phone, a postcode, a hash


class Amount(NamedTuple):
    value: Decimal
    currencies: frozenset[str] = frozenset()  # those that it may be in; none if it names none
    digits: str | None = None  # if it is text with no sign of a quantity: it may be version 3.10
    is_float: bool = False

    def equals(self, wanted: "Amount") -> bool:
        if self.currencies and wanted.currencies and not self.currencies & wanted.currencies:
            return False
        if self.digits and wanted.digits and self.digits != wanted.digits:
            return False
        if wanted.is_float:  # 0.1 + 0.2 is 0.3, but a cent is a cent in any sum
            ours, theirs = float(self.value), float(wanted.value)
            return abs(ours - theirs) <= min(1e-12 * abs(theirs), 1e-6)
        return self.value == wanted.value


def amount_of(value: object) -> Amount | None:
    """The amount that a number, or a whole text, is."""
    if isinstance(value, str):
        found = AMOUNT.fullmatch(value.strip())
        return _read(found, found["scale"]) if found else None
    if isinstance(value, float) and math.isfinite(value):
        return Amount(Decimal(str(value)), is_float=True)
    return Amount(Decimal(value)) if type(value) is int else None


def is_identifier(value: object) -> bool:
    return isinstance(value, str) and _IDENTIFIER.fullmatch(value.strip()) is not None


def amounts_in(text: str) -> Iterator[Amount]:
    """Each amount in a text. "1.2 million" gives 1.2 as well, as a tool may count in millions."""
    for found in AMOUNT.finditer(text):
        yield _read(found, None)
        if found["scale"]:
            yield _read(found, found["scale"])


def _read(found: re.Match[str], scale: str | None) -> Amount:
    sign = "" if (found["sign"] or found["late_sign"] or "+") == "+" else "-"
    if found["comma"]:
        number = re.sub(r"[^\d,]", "", found["comma"]).replace(",", ".")
    else:
        number = found["plain"] or re.sub(r"[^\d.]", "", found["grouped"])
    if scale and "e" not in number.lower():
        number += f"e{_SCALES[scale.lower()]}"
    currency = found["after"] or found["before"]
    is_bare = found["plain"] and not (currency or scale)
    return Amount(
        Decimal(sign + number),
        _CODES[currency.lower()] if currency else frozenset(),
        re.sub(r"\.0+$", "", number) if is_bare else None,
    )
