"""Replay buffers, and the callbacks that configure them."""

from sb3_ringattractor.buffers.raw_observations import RawObservations
from sb3_ringattractor.buffers.replay import FrameReplayBuffer
from sb3_ringattractor.buffers.schedule import ReturnSchedule

__all__ = ["FrameReplayBuffer", "RawObservations", "ReturnSchedule"]
