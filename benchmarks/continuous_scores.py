"""Normalise the scores of `continuous.yml` for each task, from random play (0) to `sac_matched` (1).

python benchmarks/continuous_scores.py [--runs results/continuous/runs.csv]
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import tyro
from scipy import stats

BASELINE = "sac_matched"
AGENT = "decqn"


def measure_return(env_id: str, episode_count: int, action_scale: float = 1.0) -> float:
    """Return the mean episode return of uniformly random actions multiplied by `action_scale`."""
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(env_id), buffer_length=episode_count)
    env.action_space.seed(0)
    env.reset(seed=0)
    while env.episode_count < episode_count:
        _, _, terminated, truncated, _ = env.step(action_scale * env.action_space.sample())
        if terminated or truncated:
            env.reset()
    return float(np.mean(env.return_queue))


def main(runs: Path = Path("results/continuous/runs.csv"), random_episodes: int = 50) -> None:
    """Print each agent's normalised scores and CPU time, and compare `decqn` with each other agent.

    :param runs: The study's table of runs.
    :param random_episodes: The number of episodes of random play on each task.
    """
    table = pd.read_csv(runs)
    baseline_scores = table[table.agent == BASELINE].groupby("env").score.mean()
    if missing := sorted(set(table.env) - set(baseline_scores.index)):
        raise SystemExit(f"{runs} has no {BASELINE} run on {missing}")
    random_scores = pd.Series({env: measure_return(env, random_episodes) for env in baseline_scores.index})
    table["normalised"] = (table.score - table.env.map(random_scores)) / table.env.map(baseline_scores - random_scores)

    print(f"Seeds\n{table.pivot_table('score', 'agent', 'env', aggfunc='count').to_string()}\n")
    returns = table.pivot_table("score", "agent", "env")
    returns.loc["random"] = random_scores
    print(f"Mean final return\n{returns.round(1).to_string()}\n")

    print(f"Ant-v5 with zero actions: {measure_return('Ant-v5', 5, action_scale=0.0):.0f}\n")

    summary = table.pivot_table("normalised", "agent", "env")
    task_scores = summary.copy()
    summary["mean"] = task_scores.mean(axis=1, skipna=False)
    # On Ant the baseline is close to random play, so that task's normalised scores dominate the mean.
    summary["mean_without_ant"] = task_scores.drop(columns="Ant-v5", errors="ignore").mean(axis=1, skipna=False)
    summary["cpu_seconds"] = table.pivot_table("cpu_seconds", "agent", "env").mean(axis=1, skipna=False)
    summary["cpu_fraction"] = summary.cpu_seconds / summary.cpu_seconds[BASELINE]
    print(f"Normalised score, and CPU time per run as a fraction of {BASELINE}'s\n{summary.round(2).to_string()}\n")

    if AGENT not in summary.index:
        return
    for other in summary.index.drop(AGENT):
        ratios = summary.loc[AGENT] / summary.loc[other]
        print(f"{AGENT} / {other}: {ratios['mean']:.2f}x in the mean, {ratios['mean_without_ant']:.2f}x without Ant")
        for env, rows in table.groupby("env"):
            scores = rows.normalised[rows.agent == AGENT]
            other_scores = rows.normalised[rows.agent == other]
            low, high = stats.ttest_ind(scores, other_scores, equal_var=False).confidence_interval()
            difference = scores.mean() - other_scores.mean()
            print(f"  {env}: difference {difference:+.2f}, 95% Welch interval [{low:+.2f}, {high:+.2f}]")


if __name__ == "__main__":
    tyro.cli(main)
