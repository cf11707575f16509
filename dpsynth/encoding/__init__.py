"""Noisy histograms: from them to the codes that models use, and back to the user's types."""
