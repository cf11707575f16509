"""The networks' trainers: the warm start, PATE and DP-SGD."""
