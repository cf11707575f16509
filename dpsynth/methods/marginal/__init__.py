"""The default method: measure the marginals that are least certain, refit, and repeat."""
