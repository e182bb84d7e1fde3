"""Gymnasium wrappers."""

from sb3_ringattractor.wrappers.atari import Atari100KWrapper
from sb3_ringattractor.wrappers.continuous_highway import ContinuousHighwayWrapper
from sb3_ringattractor.wrappers.highway import HighwayWrapper
from sb3_ringattractor.wrappers.mario import MarioWrapper
from sb3_ringattractor.wrappers.named_actions import NamedActions
from sb3_ringattractor.wrappers.primitives import ActionPrimitives
from sb3_ringattractor.wrappers.ring_actions import RingActions
from sb3_ringattractor.wrappers.ssp_observation import SSPObservation

__all__ = [
    "ActionPrimitives",
    "Atari100KWrapper",
    "ContinuousHighwayWrapper",
    "HighwayWrapper",
    "MarioWrapper",
    "NamedActions",
    "RingActions",
    "SSPObservation",
]
