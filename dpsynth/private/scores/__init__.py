"""What the release gate asks of each real row. Every answer depends on that row, its owner's
other rows and public values alone, which are mostly the synthetic table's."""

from dpsynth.private.scores.grades import Flagged, Grid, Score
from dpsynth.private.scores.groups import GroupMean, GroupShare, Predicted, Span, within
from dpsynth.private.scores.marginals import Marginals, Strides, Transitions
from dpsynth.private.scores.nearness import Embedding, Nearness, Repeated
from dpsynth.private.scores.reading import Earlier, Length, Reading, read

__all__ = [
    "Earlier",
    "Embedding",
    "Flagged",
    "Grid",
    "GroupMean",
    "GroupShare",
    "Length",
    "Marginals",
    "Nearness",
    "Predicted",
    "Reading",
    "Repeated",
    "Score",
    "Span",
    "Strides",
    "Transitions",
    "read",
    "within",
]
