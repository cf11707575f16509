"""An audit's report: its results in words, as JSON, and as a page with charts."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from audits.attacks.closeness import Percentiles
from audits.attacks.evidence import Roc
from audits.attacks.membership import BLUR, SHARES, Membership
from audits.fidelity.distributions import Associations, ColumnFidelity
from audits.fidelity.histories import LagCorrelation, Lengths
from audits.files import write_privately
from audits.report.charts import (
    MARKED_STYLES,
    Axis,
    Point,
    Series,
    heat_key,
    heat_map,
    line_chart,
    steps,
)
from audits.report.findings import findings_of
from audits.report.rendering import name, percent, render
from audits.report.results import Results

FORMAT_VERSION = 1
# How much a page has room for.
_MOST_COLUMNS, _MOST_IN_A_SMALL_MAP, _MOST_PAIRS, _MOST_CORRELATIONS = 36, 20, 5, 20
_FEWEST_ACCUSED = 10  # for a point of a curve to be drawn in full


class Report(Results):
    """An audit's results and the forms that they take. It is confidential."""

    def to_dict(self) -> dict[str, Any]:
        """Every figure and the findings, ready for JSON."""
        heading = {"format_version": FORMAT_VERSION, "confidential": True}
        return heading | {"findings": self.findings} | asdict(self)

    @property
    def findings(self) -> list[str]:
        """In plain words, the most important first."""
        return [str(finding) for finding in findings_of(self)]

    def json(self) -> str:
        """The text that `to_json` writes."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def html(self) -> str:
        """The page that `to_html` writes."""
        charts = attack_curves, cumulative, histogram, heat_maps, lengths
        choices = shown_columns, label_columns, most_changed, shown_correlations
        draw = {function.__name__: function for function in (*charts, *choices)}
        findings, control = findings_of(self), {"blur": BLUR, "shares": SHARES}
        return render("audit.html", report=self, findings=findings, draw=draw, control=control)

    def to_json(self, path: str | Path) -> None:
        """Write the JSON form, readable by its owner alone."""
        write_privately(path, self.json(), [".json"])

    def to_html(self, path: str | Path) -> None:
        """Write the page, readable by its owner alone."""
        write_privately(path, self.html(), [".html", ".htm"])

    def _repr_html_(self) -> str:
        """The findings, and the page in a frame, where its style reaches nothing else."""
        return render("notebook.html", findings=findings_of(self), page=self.html())

    def __repr__(self) -> str:
        return (
            f"<Report (confidential): {self.verdict}, strongest attack's AUC "
            f"{self.membership.auc:.3f}, exact matches {self.exact_matches:,}>"
        )


def attack_curves(membership: Membership) -> dict[str, Any]:
    """Draw the ROC curves of `everyone` and of `outliers`, with `series` for their legend."""
    attacks = membership.attacks
    least = min(0.01, *(attack.everyone.curve[0][0] for attack in attacks))
    least = 10 ** math.floor(math.log10(least))
    x = Axis(least, 1, "Held-back people wrongly accused", percent, "log")
    y = Axis(least, 1, "Members found", percent, "log")
    guides = [Series("guessing", [(x.low, x.low), (1, 1)], "guide")]
    if ceiling := membership.ceiling:
        guides.insert(0, Series("ceiling of the guarantee", ceiling.curve, "limit"))
    styled = list(zip(attacks, itertools.cycle(MARKED_STYLES)))
    everyone = [_curve(a.name, a.everyone, style, least) for a, style in styled]
    outliers = [_curve(a.name, a.outliers, style, least) for a, style in styled if a.outliers]

    def chart(curves: list[Series], whom: str) -> Markup:
        description = f"True against false positive rates among {whom}, on logarithmic axes"
        return line_chart(guides + curves, x, y, description, (360, 300))

    drawn = chart(outliers, "outliers") if outliers else None
    return {"series": everyone + guides, "everyone": chart(everyone, "everyone"), "outliers": drawn}


def _curve(label: str, roc: Roc, style: str, least: float) -> Series:
    """The first point is that of one person accused."""
    points = [(accused, max(found, least)) for accused, found in roc.curve]  # zero is at the edge
    return Series(label, points, style, faint_below=(_FEWEST_ACCUSED - 0.5) * roc.curve[0][0])


def cumulative(percentiles: Percentiles, title: str) -> Markup:
    """Draw the distribution functions of the synthetic and the held-back rows."""
    # The farthest few would squeeze the near end, which is the one that matters.
    x = Axis(0, max(percentiles.holdout[-3], percentiles.synthetic[-3]) or 1, title)
    y = Axis(0, 1, "Rows at or below", percent)

    def curve(values: Sequence[float]) -> list[Point]:
        return [*((value, at / 100) for at, value in enumerate(values)), (values[-1] + x.high, 1)]

    series = [
        Series("held back", curve(percentiles.holdout), "real"),
        Series("synthetic", curve(percentiles.synthetic), "synthetic"),
    ]
    return line_chart(series, x, y, f"{title}, of synthetic and of held-back rows", (360, 210))


def shown_columns(columns: Sequence[ColumnFidelity]) -> list[ColumnFidelity]:
    """The least faithful, in the table's order."""
    worst = sorted(range(len(columns)), key=lambda at: -columns[at].jensen_shannon)
    return [columns[at] for at in sorted(worst[:_MOST_COLUMNS])]


def label_columns(columns: Sequence[ColumnFidelity]) -> list[ColumnFidelity]:
    """The columns of labels. Those of like height go together, to waste less of the page."""
    return sorted((c for c in columns if c.kind == "label"), key=lambda c: len(c.shape.real))


def histogram(column: ColumnFidelity) -> Markup:
    """Draw a column of numbers or times."""
    shape, edges = column.shape, column.shape.edges or [0, 1]
    # Whole numbers lie between edges at the halves, and have no fractions worth marking.
    whole = all(edge % 1 == 0.5 for edge in edges)
    kind: Any = "time" if column.kind == "time" else "whole" if whole else "linear"
    x = Axis(edges[0], edges[-1], kind=kind, most_ticks=4)
    y = Axis(0, 1.05 * max(shape.real + shape.synthetic), label=percent, most_ticks=3)
    series = _histograms(edges, shape.real, shape.synthetic)
    return line_chart(series, x, y, f"Real and synthetic {name(column.name)}", (250, 120))


def _histograms(edges: Sequence[float], real: list[float], synthetic: list[float]) -> list[Series]:
    pairs = ("real", real), ("synthetic", synthetic)
    return [Series(role, steps(edges, shares), role) for role, shares in pairs]


def heat_maps(associations: Associations) -> dict[str, Any]:
    """Draw the real and the synthetic associations, their difference, and the key."""
    real, synthetic, names = associations.real, associations.synthetic, associations.names
    difference = np.subtract(synthetic, real).tolist()
    matrices = {"Real": real, "Synthetic": synthetic, "Synthetic minus real": difference}
    large = len(names) > _MOST_IN_A_SMALL_MAP
    maps = {
        title: heat_map(matrix, names, f"{title} associations", 720 if large else 360)
        for title, matrix in matrices.items()
    }
    return {"maps": maps, "key": heat_key(), "are_large": large}


def most_changed(associations: Associations) -> list[tuple[str, str, float, float]]:
    """Pairs of columns, each in whichever direction changed more."""
    real, synthetic, names = associations.real, associations.synthetic, associations.names

    def change(pair: tuple[int, int]) -> float:
        return abs(real[pair[0]][pair[1]] - synthetic[pair[0]][pair[1]])

    pairs = itertools.combinations(range(len(names)), 2)
    worst = sorted((max((a, b), (b, a), key=change) for a, b in pairs), key=change, reverse=True)
    return [(names[a], names[b], real[a][b], synthetic[a][b]) for a, b in worst[:_MOST_PAIRS]]


def lengths(shares: Lengths) -> Markup:
    """Draw the ranges of lengths equally wide, each marked with the length at which it starts."""
    starts = {at: f"{start:,}" for at, start in enumerate(shares.starts)}
    edges = [at - 0.5 for at in range(len(starts) + 1)]
    x = Axis(-0.5, edges[-1], "Rows in a history", lambda at: starts.get(round(at), ""), "whole", 9)
    y = Axis(0, 1.05 * max(shares.real + shares.synthetic), "People", percent)
    series = _histograms(edges, shares.real, shares.synthetic)
    return line_chart(series, x, y, "The lengths of real and synthetic histories", (360, 190))


def shown_correlations(correlations: Sequence[LagCorrelation]) -> list[LagCorrelation]:
    """The least faithful, worst first."""
    worst = sorted(correlations, key=lambda one: -abs((one.real or 0) - (one.synthetic or 0)))
    return worst[:_MOST_CORRELATIONS]
