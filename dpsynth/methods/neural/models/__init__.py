"""The networks and their losses. They see no real rows, no noise and no budget."""
