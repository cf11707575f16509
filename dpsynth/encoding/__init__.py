"""Learns each column's type and histogram from noisy answers, and bins it for the methods.

Start at `columns`, which measures a table. `discovery` decides what each column is, with the help
of `notations`. Labels are then measured by `labels`, and numbers and times by `ranges`, with
`quantizer` and `density`. The results are the types in `histograms`, which `binning` coarsens.
Dates and timestamps also get a `calendar`, which `calendar_counts` measures with `periods`.

A *tick* is one step of a quantized number. A histogram's *cell* is one label or a range of ticks,
and a *bin* is a group of cells. A *spike* is one exact value that many rows share.

The thresholds, budget shares and exponents in this package are heuristics: they were set by hand,
and are not derived. They decide accuracy only, since the private table adds the noise and keeps
the account. `tests/encoding` holds the cases that they must get right.
"""
