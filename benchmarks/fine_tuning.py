"""The mean return of each pretrained CartPole agent after fine-tuning with the default settings, by seed."""

import torch as th
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ringattractor import load_pretrained

ENV_ID = "CartPole-v1"
SEED_COUNT = 5
EPISODE_COUNT = 10
EVALUATION_SEED = 99
# The config, the number of environments and the number of steps.
SETTINGS = (("a2c", 16, 2500), ("a2c", 16, 20_000), ("dqn", 8, 2500), ("dqn", 8, 10_000), ("online", 1, 5000))


def score_fine_tuned_agent(config, n_envs, steps, seed):
    model = load_pretrained(f"{config}/{ENV_ID}", make_vec_env(ENV_ID, n_envs), seed=seed).learn(steps)
    mean_return, _ = evaluate_policy(model, make_vec_env(ENV_ID, EPISODE_COUNT, seed=EVALUATION_SEED), EPISODE_COUNT)
    return float(mean_return)


if __name__ == "__main__":
    th.set_num_threads(1)
    for config, n_envs, steps in SETTINGS:
        scores = [score_fine_tuned_agent(config, n_envs, steps, seed) for seed in range(SEED_COUNT)]
        print(f"{config}, {n_envs} environments, {steps} steps: {scores}", flush=True)
