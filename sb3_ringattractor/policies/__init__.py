"""Policies and features extractors for unmodified SB3 algorithms."""

from sb3_ringattractor.policies.actor_critic import RingActorCriticPolicy
from sb3_ringattractor.policies.bayesian import BayesianPolicy
from sb3_ringattractor.policies.callbacks.exploration import PersistentExploration
from sb3_ringattractor.policies.callbacks.resets import PartialResets
from sb3_ringattractor.policies.callbacks.ring_logger import RingLogger
from sb3_ringattractor.policies.cnn import FastCNN, FastNatureCNN
from sb3_ringattractor.policies.decoupled import DecoupledPolicy
from sb3_ringattractor.policies.dqn import RingDQNPolicy
from sb3_ringattractor.policies.efficientzero import EfficientZeroPolicy
from sb3_ringattractor.policies.hexssp import HexSSPExtractor
from sb3_ringattractor.policies.latent_networks import ResidualEncoder
from sb3_ringattractor.policies.maskable import RingMaskablePolicy
from sb3_ringattractor.policies.qrdqn import RingQRDQNPolicy
from sb3_ringattractor.policies.recurrent import RingRecurrentPolicy
from sb3_ringattractor.policies.standardized import StandardizedExtractor
from sb3_ringattractor.policies.tabular import TabularExtractor

__all__ = [
    "BayesianPolicy",
    "DecoupledPolicy",
    "EfficientZeroPolicy",
    "FastCNN",
    "FastNatureCNN",
    "HexSSPExtractor",
    "PartialResets",
    "PersistentExploration",
    "ResidualEncoder",
    "RingActorCriticPolicy",
    "RingDQNPolicy",
    "RingLogger",
    "RingMaskablePolicy",
    "RingQRDQNPolicy",
    "RingRecurrentPolicy",
    "StandardizedExtractor",
    "TabularExtractor",
]
