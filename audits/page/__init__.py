"""Self-contained HTML pages: a base template, its style, and charts drawn as inline SVG.

A page extends `base.html` and may import `parts.html`. Other packages keep their own in a
`templates` folder, and name the package to `render`.
"""

from audits.page.axes import Axis
from audits.page.heatmap import heat_key, heat_map
from audits.page.plot import Series, legend, line_chart, steps
from audits.page.rendering import render

__all__ = ["Axis", "Series", "heat_key", "heat_map", "legend", "line_chart", "render", "steps"]
