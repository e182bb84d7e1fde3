"""Inspection of trained agents: values, ring activity, figures and video."""

from sb3_ringattractor.inspection.agent import Inspection, inspect_agent
from sb3_ringattractor.inspection.plots.agent import plot_agent
from sb3_ringattractor.inspection.plots.values import plot_value_map
from sb3_ringattractor.inspection.video import record_video

__all__ = ["Inspection", "inspect_agent", "plot_agent", "plot_value_map", "record_video"]
