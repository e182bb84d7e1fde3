"""How often each head finds the best of Atari's 18 actions in a noisy contextual bandit."""

import ale_py
import numpy as np
import torch as th
import tyro
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor

from sb3_ringattractor.ring import RingLayout
from sb3_ringattractor.zoo_configs.dqn import AtariPolicy

LAYOUT = RingLayout.from_names(list(ale_py.Action.__members__))
STATE_COUNT = 360  # each action is the best in 20 of them
FEATURE_COUNT = 256
UPDATE_COUNT = 2000
BATCH_SIZE = 64
LEARNING_RATE = 7e-4
REWARD_SCALE = 0.3  # of the best action's mean reward, and of the noise


def measure_accuracy(head_class, mean_rewards, seed):
    """Return, per action, the fraction of the states where it is best in which the trained head chooses it."""
    th.manual_seed(seed)
    features = th.randn(STATE_COUNT, FEATURE_COUNT).relu()
    best_actions = th.arange(STATE_COUNT) % LAYOUT.n_actions
    options = {"head_class": head_class, "layout": LAYOUT, "net_arch": [], "features_extractor_class": FlattenExtractor}
    policy = AtariPolicy(spaces.Box(0, 9, (FEATURE_COUNT,)), spaces.Discrete(LAYOUT.n_actions), lambda _: 0, **options)
    for learning_rate in np.linspace(LEARNING_RATE, 0, UPDATE_COUNT):
        policy.optimizer.param_groups[0]["lr"] = learning_rate
        states = th.randint(STATE_COUNT, (BATCH_SIZE,))
        actions = th.randint(LAYOUT.n_actions, (BATCH_SIZE,))
        rewards = REWARD_SCALE * (mean_rewards[best_actions[states], actions] + th.randn(BATCH_SIZE))
        values = policy.q_net(features[states])[th.arange(BATCH_SIZE), actions]
        policy.optimizer.zero_grad()
        th.nn.functional.smooth_l1_loss(values, rewards).backward()
        policy.optimizer.step()
    accuracy = policy.q_net(features).argmax(dim=1) == best_actions
    return accuracy.view(-1, LAYOUT.n_actions).float().mean(dim=0).numpy()


def main(seeds: int = 10):
    th.set_num_threads(1)
    centres = LAYOUT.is_centre
    are_neighbours = (
        np.isclose(LAYOUT.compute_distances(), 1) & ~LAYOUT.get_cross_ring_mask() & np.outer(~centres, ~centres)
    )
    for neighbour_reward in (0, 0.5):
        mean_rewards = th.eye(LAYOUT.n_actions) + neighbour_reward * th.tensor(are_neighbours)
        for head_class in ("ring", "linear"):
            accuracy = np.array([measure_accuracy(head_class, mean_rewards, seed) for seed in range(seeds)], float)
            for name, mask in (("centres", centres), ("others", ~centres)):
                by_seed = accuracy[:, mask].mean(axis=1)
                label = f"neighbours get {neighbour_reward}, {head_class}, {name}"
                print(f"{label:<38}{by_seed.mean():.3f}  {by_seed.round(2).tolist()}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
