"""EfficientZero: the algorithm, its training targets and its losses."""

from sb3_ringattractor.algorithms.efficientzero.algorithm import EfficientZero

__all__ = ["EfficientZero"]
