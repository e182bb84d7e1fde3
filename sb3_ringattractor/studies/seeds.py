"""Disjoint ranges of environment seeds for each run seed.

A `VecEnv` seeded with s seeds its environment i with s + i, so a run needs a range of consecutive seeds.
All seeds are below 2**32, the limit of `np.random.seed`.
"""

import numpy as np

_TRAINING_SEEDS = range(2**31)
_EVALUATION_SEEDS = range(2**31, 2**31 + 2**30)


def get_training_seeds(run_seed: int, n_envs: int) -> range:
    """Return the seed of each of the `n_envs` training environments of the run with `run_seed`."""
    return _select_seeds(_TRAINING_SEEDS, run_seed, n_envs)


def get_evaluation_seeds(run_seed: int, n_episodes: int) -> range:
    """Return the seed of each of the `n_episodes` evaluation episodes of the run with `run_seed`."""
    return _select_seeds(_EVALUATION_SEEDS, run_seed, n_episodes)


def _select_seeds(seeds: range, run_seed: int, count: int) -> range:
    block_count = len(seeds) // count
    # A larger run_seed is hashed: with a modulus, seeds such as 0 and 2**30 would collide.
    block_index = run_seed if run_seed < block_count else int(np.random.default_rng(run_seed).integers(block_count))
    return seeds[block_index * count : (block_index + 1) * count]
