"""Lines and areas on two axes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from audits.page.axes import Axis
from audits.page.svg import Point, element, picture, text, trace

_LETTER = 6.2  # about how wide a digit is
_MARKERS = {
    "first": "m-3,0a3,3 0 1 0 6,0a3,3 0 1 0-6,0",
    "second": "m-3-3h6v6h-6z",
    "third": "m0-4 4,7h-8z",
    "fourth": "m0-4 4,4-4,4-4-4z",
    "fifth": "m0,4 4-7h-8z",
    "sixth": "m4,0-7,4v-8z",
}
MARKED_STYLES = tuple(_MARKERS)


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    style: str = "first"
    """`real` is filled below and `limit` above. `synthetic` and `guide` are plain lines, and the
    `MARKED_STYLES` have a marker each, so that none is told by colour alone."""
    faint_below: float = -math.inf
    """The x under which the line is too uncertain to be drawn in full."""


def steps(edges: Sequence[float], heights: Sequence[float]) -> list[Point]:
    """The outline of a histogram, or of a running total."""
    return [(x, height) for at, height in enumerate(heights) for x in edges[at : at + 2]]


def line_chart(
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    description: str,
    size: tuple[float, float] = (360, 240),
) -> Markup:
    """Text is 11 units high, so choose a `size` near that in pixels at which it will show."""
    width, height = size
    widest = max((len(label) for _, label in y.ticks), default=0)
    left, right = 12 + _LETTER * widest + 16 * bool(y.title), width - 6
    top, bottom = 8, height - 20 - 16 * bool(x.title)

    def across(value: float) -> float:
        return left + x.place(value) * (right - left)

    def up(value: float) -> float:
        return bottom - y.place(value) * (bottom - top)

    grid = [trace([(across(v), top), (across(v), bottom + 3)]) for v, _ in x.ticks]
    grid += [trace([(left - 3, up(v)), (right, up(v))]) for v, _ in y.ticks]
    parts = [element("path", d="".join(grid), class_="grid")]
    for at, one in enumerate(series):
        points = [(across(first), up(second)) for first, second in one.points]
        if unsure := sum(first < one.faint_below for first, _ in one.points):
            faint = trace(points[: unsure + 1])
            parts.append(element("path", d=faint, class_=f"line faint {one.style}"))
        parts += _drawn(one.style, points[unsure:], top, bottom, _spaced(at))
    parts.append(element("path", d=trace([(left, bottom), (right, bottom)]), class_="axis"))
    for value, label in x.ticks:
        half = _LETTER * len(label) / 2 + 3
        parts.append(text(label, min(max(across(value), half), width - half), bottom + 15))
    parts += [text(label, left - 6, up(value) + 4, "end") for value, label in y.ticks]
    if x.title:
        parts.append(text(x.title, (left + right) / 2, height - 4))
    if y.title:
        parts.append(text(y.title, -(top + bottom) / 2, 11, transform="rotate(-90)"))
    return picture(width, height, description, *parts)


def legend(series: Sequence[Series]) -> Markup:
    items = []
    for one in series:
        level = {"real": 2, "limit": 10}.get(one.style, 6)
        sample = _drawn(one.style, [(0, level), (14, level), (28, level)], 0, 12, lambda p: p[1:2])
        swatch = element("svg", *sample, viewBox="0 0 28 12", aria_hidden="true")
        items.append(element("li", swatch, one.label))
    return element("ul", *items, class_="legend")


def _spaced(offset: int) -> Callable[[list[Point]], list[Point]]:
    """Where markers go: staggered, so that lines which coincide still show theirs."""

    def choose(points: list[Point]) -> list[Point]:
        gap = len(points) // 5
        return points if gap < 3 else points[offset * gap // 5 % gap :: gap]

    return choose


def _drawn(
    style: str,
    points: list[Point],
    top: float,
    bottom: float,
    marked: Callable[[list[Point]], list[Point]],
) -> Iterator[Markup]:
    if not points:
        return
    if (edge := {"real": bottom, "limit": top}.get(style)) is not None:
        outline = [(points[0][0], edge), *points, (points[-1][0], edge)]
        yield element("path", d=trace(outline), class_=f"area {style}")
    yield element("path", d=trace(points), class_=f"line {style}")
    if style in _MARKERS:
        marks = "".join(trace([point]) + _MARKERS[style] for point in marked(points))
        yield element("path", d=marks, class_=f"marker {style}")
