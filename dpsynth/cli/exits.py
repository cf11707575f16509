"""The exit codes, other than 0."""

BAD_INPUT = 2
OVER_BUDGET = 3
REJECTED = 4
"""The gate, a verification or a method's audit said no."""
