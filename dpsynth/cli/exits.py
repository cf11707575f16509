"""The exit codes, other than 0."""

BAD_INPUT = 2
OVER_BUDGET = 3
REJECTED = 4
"""The gate, a verification or an audit said no."""
