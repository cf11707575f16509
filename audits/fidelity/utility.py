"""Train on synthetic rows, train on real ones, and test both on the held-back rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from audits.arrays import Floats, Ints, at_most
from audits.columns import Column, Labels, Numbers
from audits.tables import Tables

# Set by hand, to keep the two models quick.
MOST_ROWS = 20_000
_MOST_CLASSES = 10
_FARTHEST = 1e12  # in standard deviations
_BOOSTING = {"max_iter": 40, "learning_rate": 0.2, "max_depth": 4, "early_stopping": False}


@dataclass(frozen=True)
class Utility:
    """The scores of a model that was trained on synthetic rows, and of one on real rows."""

    target: str
    metric: str
    """`auc` for a class (the mean of each against the rest), or `r2` for a number."""
    synthetic: float | None
    """None where the rows cannot train or test such a model."""
    real: float | None

    @classmethod
    def of(cls, tables: Tables, target: Column, random: np.random.Generator) -> "Utility":
        """Train both to predict `target` from the other columns."""
        others = [column for column in tables.columns if column is not target]
        is_number = isinstance(target, Numbers) and len(np.unique(target.typical)) > 2
        synthetic, real, test = (
            at_most(MOST_ROWS, rows[~target.gaps[rows]], random)
            for rows in (tables.synthetic, tables.real, tables.holdout)
        )
        score = _r2 if is_number else _auc
        scores = [
            score(others, target, rows, test) if others and min(len(rows), len(test)) > 1 else None
            for rows in (synthetic, real)
        ]
        return cls(target.name, "r2" if is_number else "auc", *scores)


def _fitted(
    learner: Any, columns: list[Column], answers: Floats | Ints, train: Ints, test: Ints
) -> tuple[Any, Floats]:
    """A model that has learnt the `answers` of the `train` rows, and the `test` rows' features."""
    sources = [c.cells if isinstance(c, Labels) else c.values for c in columns]
    known, unseen = (
        np.column_stack([s[rows] for s in sources]).astype(float) for rows in (train, test)
    )
    known[:, np.isnan(known).all(axis=0)] = 0  # the learner cannot bin a column with no values
    is_label = [isinstance(column, Labels) for column in columns]
    model = learner(categorical_features=is_label, random_state=0, **_BOOSTING)
    return model.fit(known, answers), unseen


def _r2(columns: list[Column], target: Column, train: Ints, test: Ints) -> float | None:
    # The learner's gradients are float32, which very large or small values would not fit.
    centre, spread = np.median(target.values[test]), target.values[test].std() or 1.0
    answers, truth = ((target.values[rows] - centre) / spread for rows in (train, test))
    answers = answers.clip(-_FARTHEST, _FARTHEST)
    model, unseen = _fitted(HistGradientBoostingRegressor, columns, answers, train, test)
    return float(metrics.r2_score(truth, model.predict(unseen)))


def _auc(columns: list[Column], target: Column, train: Ints, test: Ints) -> float | None:
    classes = target.cells.clip(max=_MOST_CLASSES) if isinstance(target, Labels) else target.cells
    present = np.unique(classes[test])
    if len(present) < 2:
        return None
    if np.ptp(classes[train]) == 0:
        return 0.5
    model, unseen = _fitted(HistGradientBoostingClassifier, columns, classes[train], train, test)
    probabilities = model.predict_proba(unseen)
    aucs = [
        metrics.roc_auc_score(classes[test] == one, probabilities @ (model.classes_ == one))
        for one in present
    ]
    return float(np.mean(aucs))
