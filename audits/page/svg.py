"""SVG elements, with all text escaped. Colours come from the style sheet, by class."""

from collections.abc import Iterable

from markupsafe import Markup, escape

Point = tuple[float, float]


def element(tag: str, *children: str, **attributes: str | float) -> Markup:
    """`text_anchor` is written `text-anchor`, and `class_` is written `class`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_value(value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{tag}{written}>{''.join(map(escape, children))}</{tag}>")


def picture(width: float, height: float, description: str, *children: str) -> Markup:
    """It scales to the width of what holds it."""
    box = f"0 0 {width:g} {height:g}"
    return element(
        "svg", *children, viewBox=box, class_="chart", role="img", aria_label=description
    )


def text(words: str, x: float, y: float, anchor: str = "middle", **more: str | float) -> Markup:
    return element("text", words, x=x, y=y, text_anchor=anchor, **more)


def trace(points: Iterable[Point]) -> str:
    """The `d` of a path through the points."""
    places = " ".join(f"{_value(x)},{_value(y)}" for x, y in points)
    return f"M{places}" if places else ""


def _value(value: str | float) -> str:
    return escape(value) if isinstance(value, str) else f"{round(value, 1):g}"
