"""How numbers are written: the shapes that count as one, and the words that stand for several.

A *shape* is a text in which every digit is a 9. Only public text is read here.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

_EXPONENT = r"(?:[eE][+-]?9{1,3})?"
PLAIN = rf"[+-]?(?:9+\.?9*|\.9+){_EXPONENT}"
PLAIN_WITH_EITHER_MARK = rf"[+-]?9*[.,]?9*{_EXPONENT}"
WHOLE = r"9+|9{1,3}(?:[ '’]999)+"
WITH_POINT = rf"(?:{WHOLE})(?:\.9*)?{_EXPONENT}|\.9+{_EXPONENT}|9{{1,3}}(?:,99)*(?:,999)+(?:\.9*)?"
WITH_COMMA = rf"(?:{WHOLE})(?:,9+)?{_EXPONENT}|9{{1,3}}(?:\.999)+(?:,9+)?"
# Any three capitals would take in codes such as SKU 123. These are the most traded of ISO 4217.
_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR ISK "
    "JPY KES KRW KWD MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD THB "
    "TRY TWD TZS UAH UGX USD VND ZAR"
)
CURRENCY = rf"(?:(?:US|AU?|CA?|HK|NZ|MX|R|S)?\$|[€£¥₹₩₽₺₪₫₦₱฿]|kr|zł|Kč|{_CODES.replace(' ', '|')})"


def dressed(digits: str) -> str:
    """Allow a sign, accountants' brackets, a currency or a per cent sign around `digits`."""
    after = f"(?: ?(?:{CURRENCY}|%))?"
    amount = rf"(?:{CURRENCY} ?)?(?:{digits}){after}"
    return rf"[+-]?{amount}|{amount}-|\({amount}\)|{CURRENCY} ?-(?:{digits})"


def is_number(text: str) -> bool:
    """Whether a cell with this text is read as a number, under either decimal mark."""
    shape = re.sub("[0-9]", "9", unicodedata.normalize("NFKC", text).replace("−", "-"))
    return bool(re.fullmatch(dressed(f"{WITH_POINT}|{WITH_COMMA}"), shape))


def read_number(text: str, decimal_mark: str) -> float | None:
    """The value of a text such as `-1.200,50 €`, if it is a number."""
    if is_number(text):
        sign = -1 if re.search(r"^\D*[-(−]|-$", text) else 1
        with suppress(ValueError):
            digits = re.sub(rf"[^\d{decimal_mark}]", "", text)
            return sign * float(digits.replace(decimal_mark, "."))
    return None


class Affixes(NamedTuple):
    """The text before and after a number's digits, and how many cells have it."""

    prefix: str
    suffix: str
    rows: float = 1.0

    @property
    def is_negative(self) -> bool:
        """Whether it holds a minus sign or accountants' brackets."""
        return bool(re.search("[-−(]", self.prefix)) or self.suffix.endswith("-")

    @property
    def unit(self) -> str:
        """The currency or other unit, without signs and spaces."""
        return re.sub(r"[-−+()\s]", "", self.prefix + self.suffix)

    def negated(self, known: Sequence["Affixes"]) -> "Affixes":
        """The first of `known` that makes this unit negative, or else this with a minus sign."""
        prefix = self.prefix.replace("+", "")
        prefix = f"{prefix}-" if prefix[:1].isalpha() else f"-{prefix}"
        alike = (other for other in known if other.is_negative and other.unit == self.unit)
        return next(alike, Affixes(prefix, self.suffix))


class Span(NamedTuple):
    """The numbers from `low` up to, but not including, `high`."""

    low: float
    high: float


_NUMERAL = rf"(?:{CURRENCY} ?)?-?\d(?:[\d.,]*\d)?(?: ?(?:{CURRENCY}|%))?"
_COMPARISONS = {
    "<": "(?i:<|under|below|less than|fewer than) ?#",
    "≤": "(?i:<=|≤|up to|at most) ?#|# (?i:or|and) (?i:less|fewer|under|below|younger)",
    ">": "(?i:>|over|above|more than|greater than) ?#",
    "≥": r"(?i:>=|≥|at least) ?#|# ?\+|# (?i:or|and) (?i:more|over|above|older)",
    "to": "# ?(?:-|–|to) ?#",
}


def span_of(word: str, decimal_mark: str) -> Span | None:
    """The numbers that a word such as `<5`, `90+` or `1-4` stands for, if it names any."""
    for sign, pattern in _COMPARISONS.items():
        if found := re.fullmatch(pattern.replace("#", f"({_NUMERAL})"), word):
            ends = [read_number(text, decimal_mark) for text in found.groups() if text]
            if ends[0] is None or ends[-1] is None:
                return None
            first, past = ends[0], math.nextafter(ends[-1], math.inf)
            return {
                "<": Span(-math.inf, first),
                "≤": Span(-math.inf, past),
                ">": Span(past, math.inf),
                "≥": Span(first, math.inf),
                "to": Span(first, past),
            }[sign]
    return None
