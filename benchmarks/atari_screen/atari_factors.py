"""Candidate changes to the Atari hyperparameters of `dqn`, which `design.py` combines. All run under stock `DQN`."""

import math

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from torch.nn import functional as F

from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.policies import FastCNN
from sb3_ringattractor.policies.defaults import with_defaults
from sb3_ringattractor.policies.queries import find_ring
from sb3_ringattractor.zoo_configs import dqn, qrdqn


class NormalizedCNN(FastCNN):
    """Normalises the output of each convolution over its channels and positions."""

    def _transform_outputs(self, feature_maps, layer_index):
        channels_last = feature_maps.permute(0, 2, 3, 1)
        return F.layer_norm(channels_last, channels_last.shape[1:]).permute(0, 3, 1, 2)


class PooledCNN(FastCNN):
    """Max-pools the output of the second convolution, at the same resolution."""

    def _transform_outputs(self, feature_maps, layer_index):
        return F.max_pool2d(feature_maps, 3, stride=1, padding=1) if layer_index == 1 else feature_maps


class FactorPolicyMixin:
    """Adds acting with the target network, advantage learning, and the hooks of the callbacks below.

    :param act_with_target: Select actions with the averaged target network, as BBF does.
    :param gap_weight: The α of advantage learning (Bellemare et al. 2016), which subtracts α · (V(s) - Q(s, a))
        from the target. The gap is the online network's, so it needs no further forward pass.
    """

    def __init__(self, *args, act_with_target=False, gap_weight=0.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.act_with_target = act_with_target
        self.gap_weight = gap_weight
        self.exploration = None
        self.replay_buffer = None
        self.get_resettable_networks()[0].register_forward_hook(self._adjust_update)

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        if self.exploration is not None and observation is self.exploration.model._last_obs:
            self.set_training_mode(False)
            return np.array([self.exploration.select_action(observation)]), None
        return super().predict(observation, state, episode_start, deterministic)

    @th.no_grad()
    def compute_advantages(self, observations):
        """Return the acting network's output for each action, shape (batch, n_actions)."""
        network = self.get_resettable_networks()[self.act_with_target]
        advantages = network.head(network.compute_latent(th.as_tensor(observations, device=self.device)))
        return advantages.view(len(advantages), -1, self.action_space.n).mean(dim=1)

    def _predict(self, observation, deterministic=True):
        return self.compute_advantages(observation).argmax(dim=1)

    def _adjust_update(self, network, inputs, values):
        if not values.requires_grad:
            return values
        if self.replay_buffer is not None:
            values.register_hook(self.replay_buffer.update_priorities)
        if not self.gap_weight:
            return values
        means = values.detach() if values.ndim == 2 else values.detach().mean(dim=1, keepdim=True)
        return values + self.gap_weight * (means.amax(dim=-1, keepdim=True) - means)


class DQNPolicy(FactorPolicyMixin, dqn.AtariPolicy):
    pass


class _QuantilePolicy(FactorPolicyMixin, qrdqn.AtariPolicy):
    pass


class QRDQNPolicy(_QuantilePolicy):
    __init__ = with_defaults(_QuantilePolicy, n_quantiles=16)


class RingNoiseExploration(BaseCallback):
    """Adds Ornstein-Uhlenbeck noise, spread over neighbouring actions by the ring's input weights, to the values.

    It selects the actions of one training environment, on the steps where SB3's ε-greedy does not.
    """

    noise = 0.0
    mean_value_std = 0.0

    def _on_training_start(self):
        self.model.policy.exploration = self

    def _on_training_end(self):
        self.model.policy.exploration = None

    def _on_step(self):
        return True

    def _get_strength(self):
        """Return a factor that falls linearly from 1 to 0.025 over the first half of training."""
        return max(1 - 2 * self.model.num_timesteps / self.model._total_timesteps, 0.025)

    def select_action(self, observation):
        advantages = self.model.policy.compute_advantages(observation)[0].numpy(force=True)
        self.mean_value_std += 0.01 * (advantages.std() - self.mean_value_std)
        input_kernel = find_ring(self.model.policy).cell.input_kernel.numpy(force=True)
        retention = 0.95
        innovation = np.random.randn(len(input_kernel)) @ input_kernel
        self.noise = retention * self.noise + math.sqrt(1 - retention**2) * innovation
        return int((advantages + 1.5 * self._get_strength() * self.mean_value_std * self.noise).argmax())


class FactorReplayBuffer(FrameReplayBuffer):
    """Adds prioritised replay (Schaul et al. 2016) and mirrored frames, which `ReplayFactors` enables."""

    priorities = None
    mirrored_actions = None

    def add(self, *args):
        if self.priorities is not None:
            self.priorities[self.pos] = self.new_priority
        super().add(*args)

    def sample(self, batch_size, env=None):
        if self.priorities is None:
            batch = super().sample(batch_size, env)
        else:
            cumulative = np.cumsum(self.priorities[: self.size()])
            self.indices = cumulative.searchsorted(np.random.rand(batch_size) * cumulative[-1])
            batch = self._get_samples(self.indices, env)
        if self.mirrored_actions is not None:
            half = slice(batch_size // 2)
            batch.observations[half] = batch.observations[half].flip(-1)
            batch.next_observations[half] = batch.next_observations[half].flip(-1)
            batch.actions[half] = self.mirrored_actions[batch.actions[half]]
        return batch

    def update_priorities(self, value_gradient):
        """Set priorities from the loss's gradient, which is the clipped TD error, and return it importance-weighted."""
        errors = value_gradient.flatten(1).abs().sum(dim=1).numpy(force=True) * len(value_gradient)
        weights = self.priorities[self.indices] ** -0.5
        self.priorities[self.indices] = np.sqrt(errors + 1e-6)
        self.new_priority = max(0.99 * self.new_priority, self.priorities[self.indices].max())
        weights = th.as_tensor(weights / weights.mean()).to(value_gradient)
        return value_gradient * weights.view(-1, *[1] * (value_gradient.ndim - 1))


class ReplayFactors(BaseCallback):
    """Configures the `FactorReplayBuffer` of one environment.

    :param prioritize: Sample in proportion to the square root of the TD error.
    :param mirror: Flip half of each batch horizontally, and reflect its actions through the layout.
    """

    def __init__(self, prioritize, mirror):
        super().__init__()
        self.prioritize = prioritize
        self.mirror = mirror

    def _on_training_start(self):
        buffer = self.model.replay_buffer
        if self.prioritize and buffer.priorities is None:
            buffer.priorities = np.zeros(buffer.buffer_size)
            buffer.new_priority = 1.0
            self.model.policy.replay_buffer = buffer
        if self.mirror:
            layout = find_ring(self.model.policy).cell.layout
            slots = [None if angle is None else round(angle / math.tau * layout.n_slots) for angle in layout.angles]
            positions = list(zip(slots, layout.rings, strict=True))
            # Angle 0 is UP, so a horizontal flip negates the angle.
            reflections = [(slot and layout.n_slots - slot, ring) for slot, ring in positions]
            buffer.mirrored_actions = th.tensor([positions.index(each) for each in reflections], device=buffer.device)

    def _on_step(self):
        return True
