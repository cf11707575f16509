"""The only code that touches real rows in a fit, and the only code that draws privacy noise.

SECURITY.md says what to check in each file, and in which order to read them.
"""
