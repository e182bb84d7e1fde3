"""Turn finished runs of `sb3-ring compare` into the package's pretrained agents, and evaluate those on new seeds.

python benchmarks/ship_agents.py logs/atari_current/runs/dqn/{Asterix,Boxing}*/*/seed0
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch as th
from scipy import stats
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sb3_ringattractor import load_pretrained, make_pretrained_env, save_checkpoint
from sb3_ringattractor.buffers.schedule import DEFAULT_N_STEPS
from sb3_ringattractor.checkpoints.catalogue import PRETRAINED_DIRECTORY
from sb3_ringattractor.cli.agent_source import open_agent
from sb3_ringattractor.studies.evaluation import EPSILON, evaluate_model

EPISODES = 30
DECQN_BUFFER_SIZE = 100_000
FIRST_SEED = 4_000_000_000  # above those of training and of compare's evaluation


def score_agent(name: str, deterministic: bool) -> list[float]:
    def make_vec_env(seeds: range, wrapper: Callable[[gym.Env], gym.Env]) -> VecEnv:
        return DummyVecEnv([lambda: wrapper(make_pretrained_env(name))] * len(seeds))

    seeds = range(FIRST_SEED, FIRST_SEED + EPISODES)
    episodes = evaluate_model(load_pretrained(name, seed=0), make_vec_env, seeds, deterministic)
    return [episode.score for episode in episodes]


def save_pretrained_agent(run_directory: Path) -> None:
    run = json.loads((run_directory / "result.json").read_text())
    config = run["agent"]
    env_id = run["config"]["env_id"]
    name = f"{config}/{env_id}"
    deterministic = "NoFrameskip" not in env_id
    model = open_agent(str(run_directory), None, seed=0).model
    hyperparams = run["config"]["hyperparams"]
    if config == "decqn":
        model.buffer_size = DECQN_BUFFER_SIZE  # `open_agent` loads with a buffer of size 1
    elif "buffer_size" in hyperparams:
        model.buffer_size = hyperparams["buffer_size"]
        model.exploration_rate = EPSILON
        # The final values of the config's ReturnSchedule for dense rewards. SB3's zip does not record them.
        model.replay_buffer.n_steps = DEFAULT_N_STEPS
        model.replay_buffer.gamma = model.gamma
    if (normalization := model.get_vec_normalize_env()) is not None:
        normalization.norm_reward = True  # as in training
    path = PRETRAINED_DIRECTORY / f"{name}.safetensors"
    path.parent.mkdir(exist_ok=True)
    save_checkpoint(model, path, compact=True)
    scores = score_agent(name, deterministic)
    # Where the mean of another evaluation of this size should fall.
    margin = stats.t.ppf(0.975, EPISODES - 1) * np.std(scores, ddof=1) * np.sqrt(2 / EPISODES)
    margin = max(margin, 1e-4 * abs(np.mean(scores)))  # for rounding, where every episode is alike
    record = {key: run[key] for key in ("seed", "steps", "commit")} | {
        "command": f"sb3-ring train --algo {config} --env {env_id} --seed {run['seed']} -n {run['steps']} "
        "--eval-freq -1 --num-threads 1",
        "score": float(np.mean(scores)),
        "interval": [float(np.mean(scores) + sign * margin) for sign in (-1, 1)],
        "episode_scores": scores,
        "first_evaluation_seed": FIRST_SEED,
        "deterministic": deterministic,
    }
    save_checkpoint(model, path, record, compact=True)
    print(f"{name}: {record['score']:.5g} ± {margin:.3g} (the run scored {run['score']:.5g})")


if __name__ == "__main__":
    th.set_num_threads(1)
    for argument in sys.argv[1:]:
        save_pretrained_agent(Path(argument))
