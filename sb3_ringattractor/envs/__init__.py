"""Gymnasium environments, registered on import."""

from gymnasium import register

register("Compass-v0", entry_point="sb3_ringattractor.envs.compass:CompassEnv", max_episode_steps=50)
register("RatBox-v0", entry_point="sb3_ringattractor.envs.ratbox:RatBoxEnv", max_episode_steps=200)
register("CueRecall-v0", entry_point="sb3_ringattractor.envs.cue_recall:CueRecallEnv")
