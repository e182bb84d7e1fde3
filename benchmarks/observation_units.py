"""Learning CartPole in other units and under wrong bounds, against the same config on clean observations."""

from functools import partial
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import tyro
from zoo_run import measure_random_play, run_if_missing, train_and_score

STEPS = {"dqn": 8000, "ppo": 12_000}


class AffineObservation(gym.wrappers.TransformObservation):
    def __init__(self, env, scale, offset, bound):
        space = gym.spaces.Box(-bound, bound, env.observation_space.shape)
        super().__init__(env, lambda observation: np.float32(observation * np.array(scale) + offset), space)


def make_wrapper_hyperparams(scale, offset=0.0, bound=np.inf):
    return {"env_wrapper": [{"__main__.AffineObservation": {"scale": scale, "offset": offset, "bound": bound}}]}


VARIANTS = {
    "clean": {},
    "millimetres, infinite bounds": make_wrapper_hyperparams(1000),
    "mixed units, offsets, bounds of 1e9": make_wrapper_hyperparams([1e4, 1e-4, 57, 0.01], [1e5, 0.01, -300, 0], 1e9),
    "millimetres under VecNormalize": make_wrapper_hyperparams(1000, bound=5000) | {"normalize": True},
}


def main(out: Path = Path("logs/observation_units.csv"), seeds: int = 5):
    """Train the runs that `out` lacks, then summarise it."""
    for seed, algo, variant in product(range(seeds), STEPS, VARIANTS):
        hyperparams = VARIANTS[variant] | {"n_timesteps": STEPS[algo]}
        config = f"sb3_ringattractor.zoo_configs.{algo}"
        run = partial(train_and_score, algo, "CartPole-v1", seed, np.inf, config, hyperparams)
        run_if_missing(out, {"algo": algo, "variant": variant, "seed": seed}, run)
    random_score = measure_random_play("CartPole-v1")
    for algo, runs in pd.read_csv(out).groupby("algo"):
        means = runs.groupby("variant", sort=False)[["area", "score"]].mean()
        ratios = (means - random_score) / (means.loc["clean"] - random_score)
        print(f"{algo}\n{means.join(ratios.add_suffix(' ratio')).round(2)}")


if __name__ == "__main__":
    tyro.cli(main)
