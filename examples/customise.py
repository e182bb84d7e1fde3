"""Change the layout, the head or the encoder by overriding one method.

Usage: python examples/customise.py
"""

import math

import gymnasium as gym
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_ringattractor.policies import HexSSPExtractor, RingDQNPolicy
from sb3_ringattractor.ring import RingHead, RingLayout


class CustomLayoutPolicy(RingDQNPolicy):
    """Orders the actions clockwise, starting at the top of the ring."""

    def make_layout(self):
        n_actions = self.action_space.n
        return RingLayout.from_angles([math.pi / 2 - math.tau * k / n_actions for k in range(n_actions)])


class CustomHeadPolicy(RingDQNPolicy):
    """Uses a ring head with its own kernel width and number of recurrent steps."""

    def make_head(self, features_dim, layout, **kwargs):
        return RingHead(features_dim, layout, decay=0.9, steps=4, **kwargs)


class CustomEncoderPolicy(RingDQNPolicy):
    """Uses a smaller HexSSP with a fixed length scale."""

    def make_features_extractor(self):
        return HexSSPExtractor(self.observation_space, length_scale=0.3, n_rotations=4, scales=4)


def train_and_evaluate(policy_class):
    """Train DQN with `policy_class` on Compass. Return the model and its mean return over 20 episodes."""
    env = Monitor(gym.make("Compass-v0", n_headings=8, goal_radius=0.1))
    model = DQN(policy_class, env, learning_rate=1e-3, gamma=0.9, target_update_interval=100, seed=0).learn(2500)
    mean_return, _ = evaluate_policy(model, env, n_eval_episodes=20)
    return model, mean_return


if __name__ == "__main__":
    for policy_class in (CustomLayoutPolicy, CustomHeadPolicy, CustomEncoderPolicy):
        _, mean_return = train_and_evaluate(policy_class)
        print(f"{policy_class.__name__}: mean return {mean_return:.2f}")
