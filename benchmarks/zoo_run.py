"""One training run of a Zoo entry, and a CSV file of such runs that several processes can extend."""

import contextlib
import csv
import io
import subprocess
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import sync_envs_normalization

EVALUATION_EPISODES = 20
SEED_STRIDE = 100  # SB3 gives environment i the seed + i


def train_and_score(algo, env_id, seed, steps, config=None, hyperparams=None):
    """Train for the first `steps` of the entry's schedule.

    Returns the area under the learning curve (the training return, averaged over steps), the final policy's score,
    and the CPU time.
    """
    torch.set_num_threads(1)
    set_random_seed(seed * SEED_STRIDE)
    started = time.process_time()
    episodes = []

    def record_episodes(variables, _):
        episodes.extend(
            (info["episode"]["r"], info["episode"]["l"]) for info in variables["infos"] if "episode" in info
        )
        return model.num_timesteps < steps

    with tempfile.TemporaryDirectory() as log_directory, contextlib.redirect_stdout(io.StringIO()):
        options = {"eval_freq": -1, "verbose": 0, "log_interval": -2, "device": "cpu", "seed": seed * SEED_STRIDE}
        experiment = ExperimentManager(
            Namespace(), algo, env_id, log_directory, config=config, hyperparams=hyperparams, **options
        )
        model, _ = experiment.setup_experiment()
        experiment.callbacks.append(ConvertCallback(record_episodes))
        experiment.learn(model)
        experiment.seed += SEED_STRIDE // 2
        evaluation_env = experiment.create_envs(EVALUATION_EPISODES, eval_env=True)
        sync_envs_normalization(model.env, evaluation_env)
        score, _ = evaluate_policy(model, evaluation_env, EVALUATION_EPISODES)
    returns, lengths = np.transpose(episodes)
    area = np.average(returns, weights=lengths)
    return {"area": round(area, 1), "score": round(score, 1), "cpu_seconds": round(time.process_time() - started)}


def measure_random_play(env_id):
    """Return the mean return of uniformly random actions."""
    env = make_vec_env(env_id, seed=0)
    env.action_space.seed(0)
    random_agent = Namespace(predict=lambda *_, **__: (np.array([env.action_space.sample()]), None))
    return evaluate_policy(random_agent, env, 100)[0]


def run_if_missing(path, labels, run):
    """Append `labels` and the result of `run()` to the CSV file at `path`, unless it has a row with those labels."""
    rows = list(csv.DictReader(path.read_text("utf-8").splitlines())) if path.exists() else []
    if any(all(row[name] == str(value) for name, value in labels.items()) for row in rows):
        return
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=Path(__file__).parent, text=True)
    row = labels | run() | {"commit": commit.strip()}
    print(row, flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)
