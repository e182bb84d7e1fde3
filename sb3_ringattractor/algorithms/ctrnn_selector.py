"""Action selection through a `CTRNN` for a trained DQN or QR-DQN."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_ringattractor.policies.head_options import LayoutSpec, check_layout_size, resolve_layout
from sb3_ringattractor.policies.queries import compute_q_and_sigma, get_policy_layout, has_q_values
from sb3_ringattractor.ring import CTRNN


class CTRNNSelector:
    """Selects actions by passing a trained model's Q values to a `CTRNN`. SB3's `evaluate_policy` accepts it.

    The input widths are fixed, unless the model is a `BayesianDQN`, whose posterior then sets them.

    :param model: Any DQN or QR-DQN.
    :param layout: A `RingLayout`, one angle per action, or "shuffled". The default is the model's own layout.
    :param ctrnn_kwargs: The other arguments of `CTRNN`.
    """

    def __init__(self, model: BaseAlgorithm, layout: LayoutSpec = None, **ctrnn_kwargs: Any) -> None:
        if not has_q_values(model.policy):
            raise TypeError(f"CTRNNSelector needs Q values, which {type(model).__name__} does not have")
        if not isinstance(model.action_space, spaces.Discrete):
            raise TypeError(f"CTRNNSelector needs a Discrete action space, got {model.action_space}")
        if layout is None:
            layout = get_policy_layout(model.policy)
        resolved_layout = check_layout_size(resolve_layout(model.action_space, layout), model.action_space)
        self.model = model
        self.ctrnn = CTRNN(resolved_layout, **ctrnn_kwargs)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Select an action, with the signature of SB3's `predict`.

        :param observation: One observation or a batch.
        :param state: Returned unchanged.
        :param episode_start: Unused.
        :param deterministic: Unused: the selection is always deterministic.
        :return: The action, with shape () or (batch,), and `state`.
        """
        q_values, sigma = compute_q_and_sigma(self.model.policy, observation)
        return self.ctrnn.select(q_values, sigma), state

    def predict_angle(self, observation: np.ndarray | dict[str, np.ndarray]) -> np.ndarray:
        """Decode a continuous angle, which `RingActions.at_angle` maps to an action.

        :param observation: One observation or a batch.
        :return: The angle in radians, with shape () or (batch,). See `CTRNN.select_angle`.
        """
        q_values, _ = compute_q_and_sigma(self.model.policy, observation)
        return self.ctrnn.select_angle(q_values)
