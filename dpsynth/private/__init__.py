"""The only code that touches real rows in a fit, and the only code that draws privacy noise.

`table.py` is the door. `mechanisms.py` debits the budget and perturbs each answer. The other
modules work out what one person contributes, from that person's rows and public values alone.
"""
