"""Goals reached while learning Compass with 32 headings. Every policy gets the same DQN settings."""

import numpy as np
import torch
import tyro
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env

from sb3_ringattractor.policies import RingDQNPolicy

POLICIES = {
    "MlpPolicy": ("MlpPolicy", {}),
    "ring": (RingDQNPolicy, {}),
    "shuffled": (RingDQNPolicy, {"layout": "shuffled"}),
    "rnn": (RingDQNPolicy, {"head_class": "rnn"}),
    "linear": (RingDQNPolicy, {"head_class": "linear"}),
    "ring, no LayerNorm": (RingDQNPolicy, {"layer_norm": False}),
    "linear, no LayerNorm": (RingDQNPolicy, {"head_class": "linear", "layer_norm": False}),
}


def count_goals(policy, policy_kwargs, seed, steps, n_steps):
    goals = []

    def record_goals(variables, _):
        goals.extend(info["is_success"] for info in variables["infos"])
        return True

    model = DQN(
        policy,
        make_vec_env("Compass-v0", n_envs=8),
        learning_rate=lambda remaining: 1e-3 * remaining,
        learning_starts=1000,
        batch_size=128,
        train_freq=1,
        n_steps=n_steps,
        tau=0.1,
        target_update_interval=8,
        exploration_fraction=0.15,
        exploration_final_eps=0.03,
        policy_kwargs=policy_kwargs,
        seed=seed,
    )
    model.get_env().seed(8 * seed)  # the constructor's seeding would share 7 of 8 environments with the next seed
    model.learn(steps, record_goals)
    return sum(goals)


def main(seeds: int = 10, steps: int = 8000, n_steps: int = 1):
    torch.set_num_threads(1)
    means = {}
    for name, (policy, policy_kwargs) in POLICIES.items():
        goals = [count_goals(policy, policy_kwargs, seed, steps, n_steps) for seed in range(seeds)]
        means[name] = np.mean(goals)
        print(f"{name:<22}{means[name]:5.0f}  {means[name] / means['MlpPolicy']:.2f}x MlpPolicy  {goals}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
