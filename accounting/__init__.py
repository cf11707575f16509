"""Privacy arithmetic and the budget ledger. No tables, no torch."""

from accounting.calibration import (
    affordable_votes,
    calibrate_noise,
    paper_votes,
    prv_epsilon,
    selection_epsilon,
)
from accounting.costs import Cost, cost
from accounting.events import (
    Event,
    Gaussian,
    LaplaceVotes,
    Selection,
    SubsampledGaussian,
    UnknownKeys,
    key_threshold,
)
from accounting.gdp import DEFAULT_DELTA, fit_epsilon, fit_mu, gdp_delta, gdp_epsilon, gdp_mu
from accounting.ledger import Charge, Ledger
from accounting.location import LedgerError
from accounting.moments import moments_epsilon
from accounting.reports import Account, BudgetExceededError, attacker_odds
from accounting.store import Verification

__all__ = [
    "DEFAULT_DELTA",
    "Account",
    "BudgetExceededError",
    "Charge",
    "Cost",
    "Event",
    "Gaussian",
    "LaplaceVotes",
    "Ledger",
    "LedgerError",
    "Selection",
    "SubsampledGaussian",
    "UnknownKeys",
    "Verification",
    "affordable_votes",
    "attacker_odds",
    "calibrate_noise",
    "cost",
    "fit_epsilon",
    "fit_mu",
    "gdp_delta",
    "gdp_epsilon",
    "gdp_mu",
    "key_threshold",
    "moments_epsilon",
    "paper_votes",
    "prv_epsilon",
    "selection_epsilon",
]
