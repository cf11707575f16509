import math

import mpmath
import pytest

from accounting import (
    Selection,
    attacker_odds,
    cost,
    fit_epsilon,
    fit_mu,
    gdp_delta,
    gdp_epsilon,
    gdp_mu,
    selection_epsilon,
)

EPSILONS = [1e-4, 0.01, 1, 10, 800, 1e6]
DELTAS = [1e-30, 1e-12, 1e-6]


def exact_delta(mu, epsilon):
    with mpmath.workdps(80):
        mu, epsilon = mpmath.mpf(mu), mpmath.mpf(epsilon)
        upper = mu / 2 - epsilon / mu
        return mpmath.ncdf(upper) - mpmath.exp(epsilon) * mpmath.ncdf(upper - mu)


def test_check_values():
    mu = gdp_mu(1, 1e-6)
    totals = [gdp_epsilon(mu * math.sqrt(fits), 1e-6) for fits in (2, 3, 10)]
    assert mu == pytest.approx(0.236704, abs=5e-7)
    assert totals == pytest.approx([1.4547, 1.8138, 3.5247], abs=5e-5)
    assert attacker_odds(mu).auc == pytest.approx(0.5665, abs=5e-5)


@pytest.mark.parametrize("epsilon", EPSILONS)
@pytest.mark.parametrize("delta", DELTAS)
def test_conversions_are_tight_and_round_to_the_safe_side(epsilon, delta):
    mu = gdp_mu(epsilon, delta)
    assert delta * (1 - 1e-6) < exact_delta(mu, epsilon) <= gdp_delta(mu, epsilon) <= delta
    assert exact_delta(mu, gdp_epsilon(mu, delta)) <= delta
    assert gdp_epsilon(mu, delta) == pytest.approx(epsilon, rel=1e-9)


def test_a_fit_puts_nine_tenths_of_delta_on_the_curve():
    mu = fit_mu(1, 1e-6)
    assert float(exact_delta(mu, 1)) == pytest.approx(9e-7, rel=1e-9, abs=0)
    assert fit_epsilon(mu, 1e-6) == pytest.approx(1, rel=1e-9)


def test_no_privacy_and_no_loss():
    assert fit_mu(math.inf, 1e-6) == fit_epsilon(math.inf, 1e-6) == math.inf
    assert selection_epsilon(math.inf) == math.inf
    assert gdp_epsilon(0, 1e-6) == gdp_delta(0, 1) == selection_epsilon(0) == 0
    assert gdp_delta(math.inf, 1e6) == 1


@pytest.mark.parametrize(
    ("epsilon", "delta"), [(-1, 1e-6), (math.nan, 1e-6), (1, 0), (1, 1), (1, math.nan)]
)
def test_nonsense_is_refused(epsilon, delta):
    with pytest.raises(ValueError, match="must"):
        fit_mu(epsilon, delta)


@pytest.mark.parametrize("epsilon", [1e-8, 0.1, 0.999, 1, 30, 5000])
def test_a_selection_costs_what_half_its_epsilon_would_in_pure_dp(epsilon):
    mu = math.sqrt(cost(Selection(epsilon)).mu_squared)
    with mpmath.workdps(80):
        assert mpmath.ncdf(-mu / 2) <= 1 / (1 + mpmath.exp(epsilon / 2))
        assert mpmath.ncdf(-mu / 2 * (1 - 1e-9)) > 1 / (1 + mpmath.exp(epsilon / 2))
    assert selection_epsilon(mu) == pytest.approx(epsilon, rel=1e-9, abs=0)
    assert cost(Selection(selection_epsilon(mu))).mu_squared <= mu**2


def test_odds():
    odds = attacker_odds(gdp_mu(1, 1e-6))
    assert odds.accuracy == pytest.approx((1 + gdp_delta(odds.mu, 0)) / 2)
    assert odds.true_positive_rate(0.01) == pytest.approx(0.01832, abs=1e-5)
    assert (odds.true_positive_rate(0), odds.true_positive_rate(1)) == (0, 1)
    assert "right at most 54.8% of the time" in odds.sentence()
    assert attacker_odds(math.inf).true_positive_rate(0) == 1
    assert "no privacy guarantee" in attacker_odds(math.inf).sentence()
