"""The policies of `OnlineActorCritic`: one learned layer on fixed features."""

from sb3_ringattractor.policies.online.policy import GridCellPolicy, HexSSPPolicy, TabularPolicy

__all__ = ["GridCellPolicy", "HexSSPPolicy", "TabularPolicy"]
