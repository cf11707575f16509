"""The charts of an audit's report."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from audits.closeness import Percentiles
from audits.fidelity import Associations, ColumnFidelity
from audits.histories import LagCorrelation, Lengths, Table, Transitions
from audits.membership import Membership
from audits.page.axes import Axis
from audits.page.formats import name, percent
from audits.page.heatmap import heat_key, heat_map
from audits.page.plot import MARKED_STYLES, Series, legend, line_chart, steps
from audits.page.svg import Point
from audits.roc import Roc

_MOST_COLUMNS = 36
_MOST_IN_A_SMALL_MAP = 20
_MOST_PAIRS = 5
_FEWEST_ACCUSED = 10
_MOST_CORRELATIONS, _MOST_TRANSITIONS = 20, 4


class AttackCurves(NamedTuple):
    legend: Markup
    everyone: Markup
    outliers: Markup | None


class HeatMaps(NamedTuple):
    maps: dict[str, Markup]
    key: Markup
    are_large: bool


def attack_curves(membership: Membership) -> AttackCurves:
    attacks = membership.attacks
    least = min(0.01, *(attack.everyone.curve[0][0] for attack in attacks))
    x = Axis.logarithmic(least, 1, "Held-back people wrongly accused", percent)
    y = Axis.logarithmic(least, 1, "Members found", percent)
    guides = [Series("guessing", [(x.low, x.low), (1, 1)], "guide")]
    if ceiling := membership.ceiling:
        accused, found = np.transpose(ceiling.curve)
        start = x.low, float(np.interp(x.low, accused, found))
        curve = [start, *(point for point in ceiling.curve if point[0] > x.low)]
        guides.insert(0, Series("ceiling of the guarantee", curve, "limit"))
    styled = list(zip(attacks, itertools.cycle(MARKED_STYLES)))
    everyone = [_curve(a.name, a.everyone, style) for a, style in styled]
    outliers = [_curve(a.name, a.outliers, style) for a, style in styled if a.outliers]

    def chart(curves: list[Series], whom: str) -> Markup:
        description = f"True against false positive rates among {whom}, on logarithmic axes"
        return line_chart(guides + curves, x, y, description, (360, 300))

    return AttackCurves(
        legend(everyone + guides),
        chart(everyone, "everyone"),
        chart(outliers, "outliers") if outliers else None,
    )


def _curve(label: str, roc: Roc, style: str) -> Series:
    """The first point is that of one person accused."""
    return Series(label, roc.curve, style, faint_below=(_FEWEST_ACCUSED - 0.5) * roc.curve[0][0])


def real_and_synthetic(real: str, synthetic: str = "synthetic rows") -> Markup:
    return legend([Series(real, [], "real"), Series(synthetic, [], "synthetic")])


def cumulative(percentiles: Percentiles, title: str) -> Markup:
    # The farthest few would squeeze the near end, which is the one that matters.
    x = Axis.linear(0, max(percentiles.holdout[-3], percentiles.synthetic[-3]), title)
    y = Axis.linear(0, 1, "Rows at or below", percent)

    def curve(values: Sequence[float]) -> list[Point]:
        points = [(value, at / (len(values) - 1)) for at, value in enumerate(values)]
        within = [point for point in points if point[0] <= x.high]
        return [*within, (x.high, within[-1][1])]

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
    """Those of like height go together, to waste less of the page."""
    return sorted((c for c in columns if c.kind == "label"), key=lambda c: len(c.shape.real))


def histogram(column: ColumnFidelity) -> Markup:
    shape, edges = column.shape, column.shape.edges or [0, 1]
    if column.kind == "time":
        x = Axis.time(edges[0], edges[-1])
    else:
        # Whole numbers lie between edges at the halves, and have no fractions worth marking.
        whole = all(edge % 1 == 0.5 for edge in edges)
        x = Axis.linear(edges[0], edges[-1], most_ticks=4, least_step=whole)
    y = Axis.linear(0, 1.05 * max(shape.real + shape.synthetic), label=percent, most_ticks=3)
    series = [
        Series("real", steps(edges, shape.real), "real"),
        Series("synthetic", steps(edges, shape.synthetic), "synthetic"),
    ]
    return line_chart(series, x, y, f"Real and synthetic {name(column.name)}", (250, 120))


def heat_maps(associations: Associations) -> HeatMaps:
    real, synthetic, names = associations.real, associations.synthetic, associations.names
    difference = np.subtract(synthetic, real).tolist()
    matrices = {"Real": real, "Synthetic": synthetic, "Synthetic minus real": difference}
    large = len(names) > _MOST_IN_A_SMALL_MAP
    maps = {
        title: heat_map(matrix, names, f"{title} associations", 720 if large else 360)
        for title, matrix in matrices.items()
    }
    return HeatMaps(maps, heat_key(), large)


def most_changed(associations: Associations) -> list[tuple[str, str, float, float]]:
    """Pairs of columns, each in whichever direction changed more."""
    real, synthetic, names = associations.real, associations.synthetic, associations.names

    def change(pair: tuple[int, int]) -> float:
        return abs(real[pair[0]][pair[1]] - synthetic[pair[0]][pair[1]])

    pairs = itertools.combinations(range(len(names)), 2)
    worst = sorted((max((a, b), (b, a), key=change) for a, b in pairs), key=change, reverse=True)
    return [(names[a], names[b], real[a][b], synthetic[a][b]) for a, b in worst[:_MOST_PAIRS]]


def lengths(shares: Lengths) -> Markup:
    """Ranges are drawn equally wide, and marked with the length at which each starts."""
    count = len(shares.starts)
    edges = [float(at) for at in range(count + 1)]
    ticks = [(at + 0.5, f"{shares.starts[at]:,}") for at in range(0, count, 1 + count // 9)]
    x = Axis(0, count, ticks, "Rows in a history")
    y = Axis.linear(0, 1.05 * max(shares.real + shares.synthetic), "People", percent)
    series = [
        Series("real", steps(edges, shares.real), "real"),
        Series("synthetic", steps(edges, shares.synthetic), "synthetic"),
    ]
    return line_chart(series, x, y, "The lengths of real and synthetic histories", (360, 190))


def shown_correlations(correlations: Sequence[LagCorrelation]) -> list[LagCorrelation]:
    worst = sorted(correlations, key=lambda one: -abs((one.real or 0) - (one.synthetic or 0)))
    return worst[:_MOST_CORRELATIONS]


def shown_transitions(transitions: Sequence[Transitions]) -> list[Transitions]:
    return sorted(transitions, key=lambda one: -one.error.synthetic)[:_MOST_TRANSITIONS]


def onward(shares: Table) -> list[list[float | None]]:
    """Each line as shares of its own total, or as None if no pair starts there."""
    return [[share / sum(line) if any(line) else None for share in line] for line in shares]
