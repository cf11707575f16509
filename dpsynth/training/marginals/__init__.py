"""The marginal trainer: measure what is least certain and matters most, refit, and repeat."""

from dpsynth.training.marginals.rounds import train

__all__ = ["train"]
