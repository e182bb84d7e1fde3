"""EfficientZero's networks. Saved models and Zoo configs refer to the policy classes by this module's path."""

from sb3_ringattractor.policies.efficientzero.policy import EfficientZeroMlpPolicy, EfficientZeroPolicy

__all__ = ["EfficientZeroMlpPolicy", "EfficientZeroPolicy"]
