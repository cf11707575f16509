"""Fills the templates of self-contained pages, and writes numbers and names for a reader.

A page extends `base.html` and may import `parts.html`. Every value but `Markup` is escaped.
"""

import re
from collections.abc import Sequence
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

_OWN = "audits.report"
_NONE = "–"
# Control codes, marks that reverse the text after them, and what UTF-8 or XML cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def render(template: str, /, *, package: str = _OWN, **values: object) -> str:
    """Fill a template from the `templates` folder of `package`, or else from ours."""
    return _environment(package).get_template(template).render(values)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(_OWN)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for show in (chance, counted, fixed, listed, name, number, percent):
        environment.filters[show.__name__] = show
    return environment


def name(text: str, most: int = 80) -> str:
    """A column's name or a label. A long one loses its middle, since ends tell names apart."""
    if len(text) > most:
        tail = most // 3
        text = f"{text[: most - tail - 1]}…{text[len(text) - tail :]}"
    return _UNSHOWABLE.sub("\ufffd", text) if text.strip() else "(blank)"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names in quotes, and how many more there are."""
    shown = [f"“{name(text, 40)}”" for text in names[:most]]
    return joined(shown + [f"{len(names) - most:,} more"] * (len(names) > most))


def joined(words: Sequence[str]) -> str:
    """Words as a list in a sentence: a, b and c."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: int, one: str, many: str = "") -> str:
    """A count with its noun, in the singular or the plural."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def fixed(value: float | None, places: int = 3) -> str:
    """A number to fixed places, or a dash for None."""
    return _NONE if value is None else f"{value:z,.{places}f}".replace("-", "−")


def number(value: float) -> str:
    """A number without needless zeros."""
    return (f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:z.4g}").replace("-", "−")


def percent(share: float | None, places: int | None = None) -> str:
    """A share in per cent. Without `places`, one that is not zero never reads as zero."""
    if share is None:
        return _NONE
    if places is not None:
        return f"{fixed(100 * share, places)}%"
    if 0 < share < 1e-4:
        return "<0.01%"
    return f"{fixed(100 * share, 2 if abs(share) < 0.01 else 1).rstrip('0').rstrip('.')}%"


def chance(p_value: float) -> str:
    """A p-value to two figures."""
    return "<0.0001" if p_value < 1e-4 else f"{p_value:.2g}"
