"""The base class of the DQN and QR-DQN policies."""

from typing import Any

import numpy as np
from torch import nn

from sb3_ringattractor.policies.base import RingPolicy, make_target_network
from sb3_ringattractor.policies.exploratory_actions import ExploratoryActionsMixin
from sb3_ringattractor.policies.standardized import PointExtractor
from sb3_ringattractor.policies.value_network import ValueNetwork
from sb3_ringattractor.ssp.scaler import ObservationScaler


class RingValuePolicy(ExploratoryActionsMixin, RingPolicy):
    """A `RingPolicy` with an online and a target `ValueNetwork`.

    `double` and `layer_norm` are on by default, unless `net_arch` is given: hyperparameters that were tuned with
    that architecture expect SB3's plain network.

    :param dueling: Add a state value to the head's centred output.
    :param double: Evaluate the online network's greedy action with the target network. It costs a third
        forward pass per update.
    :param layer_norm: Put a LayerNorm after each hidden layer, and initialise the values near zero.
    :param hold_scale: After the first 1,000 updates, train the output scale only while some value exceeds 200.
        False always trains it, which needs a decaying learning rate.
    """

    net_args: dict[str, Any]

    def __init__(
        self,
        *args: Any,
        dueling: bool = True,
        double: bool | None = None,
        layer_norm: bool | None = None,
        hold_scale: bool = True,
        **kwargs: Any,
    ) -> None:
        if "use_sde" in kwargs:
            raise self._make_wrong_algorithm_error("use_sde")
        has_default_architecture = kwargs.get("net_arch") is None
        if double is None and has_default_architecture:
            double = True
        if layer_norm is None:
            layer_norm = has_default_architecture
        self.double_q = double
        self.network_options = {"dueling": dueling, "layer_norm": layer_norm, "hold_scale": hold_scale}
        super().__init__(*args, **kwargs)
        self.register_load_state_dict_post_hook(_adopt_released_defaults)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Return the greedy actions and `state`, as in SB3, except on a training step with `exploratory_actions`."""
        actions, state = super().predict(observation, state, episode_start, deterministic)
        if not deterministic:
            actions = self.apply_exploratory_actions(observation, actions)
        return actions, state

    def make_reinitialized_network(self) -> ValueNetwork:
        """Return a new value network with initial weights."""
        arguments: dict[str, Any] = self._update_features_extractor(self.net_args) | self.network_options
        return ValueNetwork(**arguments, make_head=self._build_head)

    def get_resettable_networks(self) -> list[ValueNetwork]:
        """Return the online network and the target network, in that order."""
        return [network for network in self.children() if isinstance(network, ValueNetwork)]

    def _make_target_and_optimizer(self, online: ValueNetwork, learning_rate: float) -> ValueNetwork:
        """Set `self.optimizer` for the network `online`, and return its target network."""
        self.optimizer = self._make_optimizer(online, learning_rate)
        target = make_target_network(online)
        for online_module, target_module in zip(online.modules(), target.modules(), strict=True):
            if isinstance(online_module, ObservationScaler) and isinstance(target_module, ObservationScaler):
                online_module.replicas.append(target_module)
        encoder = online.features_extractor
        online.shares_features = isinstance(encoder, PointExtractor) and not list(encoder.parameters())
        if self.double_q:
            target.choose_action = online.select_double_q_actions
        return target

    def _get_constructor_parameters(self) -> dict[str, object]:
        return super()._get_constructor_parameters() | self.network_options | {"double": self.double_q}


def _adopt_released_defaults(policy: RingValuePolicy, incompatible_keys: object) -> None:
    """After loading a network that release 0.1.0 first trained, continue with that release's default options."""
    online, target = policy.get_resettable_networks()
    options = policy.network_options
    if not options["layer_norm"] and any(isinstance(layer, nn.LayerNorm) for layer in online.hidden):
        options["layer_norm"] = True
        # SB3 loads the optimizer's state next, and that includes the layers which loading has added.
        policy.optimizer.param_groups[0]["params"] = list(online.parameters())
    if options["hold_scale"] and not online.hold_scale:
        options["hold_scale"] = False
        if policy.double_q is None:
            policy.double_q = True
            target.choose_action = online.select_double_q_actions
