"""One fit: its configuration, the budget's split, the receipt and the forecast."""
