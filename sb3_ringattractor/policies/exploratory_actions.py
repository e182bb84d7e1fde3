"""The interface through which `PersistentExploration` replaces a policy's actions."""

from typing import NamedTuple

import numpy as np


class ExploratoryActions(NamedTuple):
    """Actions that replace the selected ones on one training step."""

    observation: object  # compared by identity, so that an evaluation's equal observation does not match
    actions: np.ndarray  # shape (n_envs,)
    mask: np.ndarray  # shape (n_envs,); False keeps the selected action


class ExploratoryActionsMixin:
    """A policy whose `exploratory_actions` a callback sets before each training step."""

    exploratory_actions: ExploratoryActions | None = None

    def apply_exploratory_actions(self, observation: object, actions: np.ndarray) -> np.ndarray:
        """Return `actions` with the replacements that were set for `observation`, if there are any."""
        exploratory = self.exploratory_actions
        if exploratory is None or observation is not exploratory.observation:
            return actions
        return np.where(exploratory.mask, exploratory.actions, actions)
