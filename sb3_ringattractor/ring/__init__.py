"""Ring-attractor action heads (Saura et al. 2025)."""

from sb3_ringattractor.ring.cell import RingCell
from sb3_ringattractor.ring.ctrnn import CTRNN
from sb3_ringattractor.ring.heads import LinearHead, RingHead, RNNHead
from sb3_ringattractor.ring.layout import RingLayout

__all__ = ["CTRNN", "LinearHead", "RNNHead", "RingCell", "RingHead", "RingLayout"]
