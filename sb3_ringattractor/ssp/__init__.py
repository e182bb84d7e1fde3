"""Spatial Semantic Pointers (SSPs) and grid cells, after Bartlett et al. (2023)."""

from sb3_ringattractor.ssp.grid_cells import GridCells
from sb3_ringattractor.ssp.hexagonal import HexSSP
from sb3_ringattractor.ssp.random import RandomSSP
from sb3_ringattractor.ssp.space import SSP

__all__ = ["SSP", "GridCells", "HexSSP", "RandomSSP"]
