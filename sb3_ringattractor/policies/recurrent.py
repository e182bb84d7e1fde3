"""The policy for sb3-contrib's RecurrentPPO, whose recurrent state is the ring's activity."""

import math
from functools import partial
from typing import Any, cast

import torch as th
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from sb3_ringattractor.policies.actor_critic import ACTOR_GAIN
from sb3_ringattractor.policies.base import RingPolicy
from sb3_ringattractor.policies.hexssp import HexSSPExtractor
from sb3_ringattractor.ring import RingHead

type _RecurrentState = tuple[th.Tensor, th.Tensor]

_CRITIC_WIDTH = 64
# With the extractor's default of 1, similar observations drive the ring too similarly, and some runs merge their cues.
_RELATIVE_LENGTH_SCALE = 0.5
# These LSTM arguments are accepted, because they describe this policy: one layer each for the actor and the critic.
_EQUIVALENT_LSTM_ARGUMENTS = (("n_lstm_layers", 1), ("shared_lstm", False), ("enable_critic_lstm", True))


class RingMemory(nn.Module):
    """Replaces one of RecurrentPPO's LSTMs, and has the `num_layers` and `hidden_size` that it reads from them.

    :param hidden: The layers between the encoder and the head.
    :param head: The head whose activity is the recurrent state.
    :param n_actions: The width of that state.
    """

    num_layers = 1

    def __init__(self, hidden: nn.Module, head: RingHead, n_actions: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.head = head
        self.hidden_size = n_actions


class RingRecurrentPolicy(RingPolicy, RecurrentActorCriticPolicy):
    """The policy for `RecurrentPPO(RingRecurrentPolicy, env)`.

    The logits are β times the ring's activity, which persists from step to step and is reset when an episode starts.
    The critic has a separate ring. Both elements of the state that `predict` returns hold the actor's activity, with
    shape (1, n_envs, n_actions).

    :param observation_space: The environment's observation space.
    :param action_space: A `Discrete` space.
    :param lr_schedule: The learning rate as a function of the remaining progress.
    :param activation_fn: The activation function of the hidden layers.
    :param kwargs: The arguments of `RingPolicy`, except `unroll`, and of SB3's `ActorCriticPolicy`. `head_class` must
        be a ring or RNN head.
    """

    # sb3-contrib declares these as LSTMs.
    lstm_actor: RingMemory  # type: ignore[assignment]
    lstm_critic: RingMemory  # type: ignore[assignment]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        activation_fn: type[nn.Module] = nn.ReLU,
        **kwargs: Any,
    ) -> None:
        for name, value in kwargs.items():
            configures_memory = "lstm" in name or name == "unroll"
            if configures_memory and (name, value) not in _EQUIVALENT_LSTM_ARGUMENTS:
                raise TypeError(f"{type(self).__name__} takes no {name}={value!r}: its recurrent state is its ring")
        # The LSTMs that sb3-contrib builds here are replaced below.
        super().__init__(
            observation_space, action_space, lr_schedule, activation_fn=activation_fn, lstm_hidden_size=1, **kwargs
        )
        self.lstm_actor = self._make_memory("pi")
        self.lstm_critic = self._make_memory("vf")
        self.action_net = nn.Identity()
        self.lstm_hidden_state_shape = (1, 1, int(self.action_space.n))
        if self.ortho_init:
            self.lstm_actor.head.apply(partial(self.init_weights, gain=ACTOR_GAIN))
        self.optimizer = self._make_optimizer(self, lr_schedule(1))

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        """Build the encoder. A `HexSSPExtractor` has a default `relative_length_scale` of 0.5."""
        if self.features_extractor_class is not HexSSPExtractor:
            return super().make_features_extractor()
        kwargs: dict[str, Any] = {"relative_length_scale": _RELATIVE_LENGTH_SCALE, **self.features_extractor_kwargs}
        return HexSSPExtractor(self.observation_space, **kwargs)

    def _default_net_arch(self) -> dict[str, list[int]]:
        return {"pi": [], "vf": [64]}  # as in RingActorCriticPolicy

    def _get_layer_widths(self, branch: str) -> list[int]:
        """Return the width of the encoder, followed by those of the hidden layers of `branch`, "pi" or "vf"."""
        hidden_widths = self.net_arch.get(branch, []) if isinstance(self.net_arch, dict) else self.net_arch
        return [self.features_dim, *hidden_widths]

    def _build_mlp_extractor(self) -> None:
        self.features_dim = int(self.features_dim)  # for MultiDiscrete SB3 has a NumPy integer, which nn.LSTM rejects
        critic_input_dim = self._get_layer_widths("vf")[-1] + int(self.action_space.n)
        self.mlp_extractor = MlpExtractor(critic_input_dim, {"vf": [_CRITIC_WIDTH]}, self.activation_fn, self.device)

    def _make_memory(self, branch: str) -> RingMemory:
        if not issubclass(self.head_class, RingHead):
            raise TypeError(f'head_class={self.head_class.__name__} has no state: use "ring" or "rnn"')
        widths = self._get_layer_widths(branch)
        hidden = nn.Sequential(*create_mlp(widths[0], 0, widths[1:], self.activation_fn))
        if self.ortho_init:
            hidden.apply(partial(self.init_weights, gain=math.sqrt(2)))
        head = cast(RingHead, self._build_head(widths[-1], memory=True))
        return RingMemory(hidden, head, int(self.action_space.n))

    def _process_sequence(  # type: ignore[override]
        self, features: th.Tensor, lstm_states: _RecurrentState, episode_starts: th.Tensor, lstm: RingMemory
    ) -> tuple[th.Tensor, _RecurrentState]:
        """Run the actor's or the critic's ring along padded sequences.

        :param features: The concatenated sequences, shape (n_sequences · n_steps, features_dim).
        :param lstm_states: Two copies of the initial activity, each of shape (1, n_sequences, n_actions).
        :param episode_starts: 1 where the activity is reset before the step, shape (n_sequences · n_steps,).
        :param lstm: `lstm_actor` or `lstm_critic`.
        :return: The logits or the critic's input, one row per row of `features`, and the final state.
        """
        initial_activity = lstm_states[0].squeeze(0)
        n_sequences = initial_activity.shape[0]
        latent = lstm.hidden(features)
        time_major_latent = latent.unflatten(0, (n_sequences, -1)).transpose(0, 1)
        time_major_starts = episode_starts.view(n_sequences, -1).T
        activity = lstm.head.unroll(time_major_latent, initial_activity, time_major_starts)
        outputs = lstm.head.read_out(activity).transpose(0, 1).flatten(0, 1)
        if lstm is self.lstm_critic:
            outputs = th.cat([latent, outputs], dim=1)
        final_activity = activity[-1:]
        return outputs, (final_activity, final_activity)

    def _get_constructor_parameters(self) -> dict[str, object]:
        return super()._get_constructor_parameters() | {"share_features_extractor": self.share_features_extractor}
