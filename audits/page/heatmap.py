"""A square matrix of values from −1 to 1. Negative cells carry a minus, as well as a colour."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from audits.page.formats import name, number
from audits.page.svg import element, picture, text

_SHADES = 10
_NAMES_WIDTH, _NAME_LETTERS = 124, 17
_LARGEST_CELL = 36


def heat_map(
    matrix: Sequence[Sequence[float]], names: Sequence[str], description: str, width: float = 360
) -> Markup:
    """Rows are named and numbered, and columns carry the same numbers. The diagonal is blank."""
    cell = min((width - _NAMES_WIDTH - 2) / len(names), _LARGEST_CELL)
    side, top = cell * len(names), 16
    cells = (
        (column, row, value)
        for row, values in enumerate(matrix)
        for column, value in enumerate(values)
        if row != column
    )
    diagonal = element("path", d=f"M0,0 {len(names)},{len(names)}", class_="diagonal")
    placed = f"translate({_NAMES_WIDTH} {top}) scale({cell:.3f})"
    parts = [
        element("g", *_cells(cells), diagonal, transform=placed),
        element("rect", x=_NAMES_WIDTH, y=top, width=side, height=side, class_="axis"),
    ]
    for at, label in enumerate(names):
        middle = (at + 0.5) * cell
        parts += [
            text(str(at + 1), _NAMES_WIDTH + middle, top - 4),
            text(name(label, _NAME_LETTERS), _NAMES_WIDTH - 19, top + middle + 3, "end"),
            text(str(at + 1), _NAMES_WIDTH - 3, top + middle + 3, "end"),
        ]
    return picture(width, top + side + 2, description, element("g", *parts, class_="matrix"))


def heat_key() -> Markup:
    cells = ((at, 0, at / _SHADES - 1) for at in range(2 * _SHADES + 1))
    strip = element("g", *_cells(cells), transform="translate(4) scale(12)")
    marks = [text(number(value), 130 + 120 * value, 25) for value in (-1, -0.5, 0, 0.5, 1)]
    return picture(260, 28, "The scale of colours, from −1 to 1", strip, *marks)


def _cells(cells: Iterator[tuple[int, int, float]]) -> Iterator[Markup]:
    """One path for each shade, which is many times smaller than an element for each cell."""
    shades, minuses = defaultdict(list), []
    for x, y, value in cells:
        if shade := round(min(max(value, -1), 1) * _SHADES):
            shades[shade].append(f"M{x},{y}h1v1h-1z")
        if shade < 0:
            minuses.append(f"M{x}.3,{y}.5h.4")
    for shade, squares in shades.items():
        sign = "positive" if shade > 0 else "negative"
        yield element("path", d="".join(squares), class_=sign, opacity=abs(shade) / _SHADES)
    yield element("path", d="".join(minuses), class_="minus")
