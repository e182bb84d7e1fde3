"""The Zoo's tuned DQN and PPO entries, with their own policy and with only the policy swapped for ours."""

from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import tyro
from scipy.stats import gmean, ttest_ind
from zoo_run import measure_random_play, run_if_missing, train_and_score

RING_POLICIES = {"dqn": "RingDQNPolicy", "ppo": "RingActorCriticPolicy"}
# The CartPole entries run to their end. The others stop early, on their full-length schedules.
STEPS = {
    ("ppo", "CartPole-v1"): 100_000,
    ("ppo", "Acrobot-v1"): 150_000,
    ("ppo", "MountainCar-v0"): 150_000,
    ("dqn", "CartPole-v1"): 50_000,
    ("dqn", "Acrobot-v1"): 25_000,
    ("dqn", "MountainCar-v0"): 60_000,
}


def print_summary(runs):
    area_ratios = []
    for (algo, env_id), group in runs.groupby(["algo", "env"]):
        stock, ring = (group[group.policy == policy].sort_values("seed") for policy in ("stock", "ring"))
        random_score = measure_random_play(env_id)
        area_ratios.append((ring.area.mean() - random_score) / (stock.area.mean() - random_score))
        print(f"{algo} {env_id}: random play {random_score:.0f}, area above it {area_ratios[-1]:.2f}x stock")
        for column in ("area", "score"):
            p_value = ttest_ind(ring[column], stock[column], equal_var=False).pvalue
            for name, values in (("stock", stock[column]), ("ring", ring[column])):
                print(f"  {column:<6}{name:<6}{values.mean():6.0f}  {values.tolist()}")
            print(f"  {column:<6}Welch's p {p_value:.3f}")
    print(f"Geometric mean of the area ratios: {gmean(area_ratios):.2f}")


def main(
    out: Path = Path("logs/policy_swap.csv"),
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    policies: tuple[str, ...] = ("stock", "ring"),
    algos: tuple[str, ...] = ("ppo", "dqn"),
):
    """Train the runs that `out` lacks, then summarise it."""
    for seed, (algo, env_id), policy in product(seeds, STEPS, policies):
        if algo in algos:
            swap = {"policy": f"sb3_ringattractor.policies.{RING_POLICIES[algo]}"} if policy == "ring" else {}
            labels = {"algo": algo, "env": env_id, "policy": policy, "seed": seed, "steps": STEPS[algo, env_id]}
            run_if_missing(out, labels, partial(train_and_score, algo, env_id, seed, labels["steps"], hyperparams=swap))
    print_summary(pd.read_csv(out))


if __name__ == "__main__":
    tyro.cli(main)
