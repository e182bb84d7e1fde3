"""The single-layer online actor-critic of Bartlett et al. (2023)."""

from sb3_ringattractor.algorithms.online.actor_critic import OnlineActorCritic

__all__ = ["OnlineActorCritic"]
