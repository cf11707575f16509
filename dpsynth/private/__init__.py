"""The only code that touches real rows in a fit, and the only code that draws privacy noise.

Read it in this order. `session.py` takes the ledger's charge and hands out private tables.
`table.py` answers their queries, and `mechanisms.py` debits and perturbs each answer. `rows.py`
finds the people, and `expressions.py` and `vectors.py` say what a query may ask of each. The rest
parse cells, or serve PATE and DP-SGD.
"""
