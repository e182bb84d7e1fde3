"""CPU seconds of training until a policy first averages 475 on CartPole, for our configs and the tuned peers.

The policy is evaluated on 10 episodes every 2,000 steps, which is not timed. SBX runs if `sbx-rl` is installed; its
time includes compiling, as ours includes loading numba's cache.
"""

import contextlib
import importlib.util
import io
import tempfile
import time
from argparse import Namespace

import numpy as np
import torch as th
import tyro
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import ALGOS
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ringattractor.zoo.registry import register_algorithms
from sb3_ringattractor.zoo_configs import CONFIGS

INTERVAL = 2000
MAX_STEPS = 100_000
AGENTS = ("online", "a2c", "dqn", "zoo:ppo", "zoo:a2c", "zoo:dqn")
SBX = ("sbx:ppo", "sbx:dqn") if importlib.util.find_spec("sbx") else ()


class SolveTimer(BaseCallback):
    """Stops training at the first evaluation that averages 475, and records the CPU time without the evaluations."""

    def __init__(self):
        super().__init__()
        self.env = make_vec_env("CartPole-v1", 10, seed=10**6)
        self.solve_seconds = np.inf
        self.next_evaluation_step = INTERVAL
        self.start_time = time.process_time()

    def _on_step(self):
        if self.num_timesteps >= self.next_evaluation_step:
            self.next_evaluation_step += INTERVAL
            evaluation_start_time = time.process_time()
            if evaluate_policy(self.model, self.env, 10)[0] >= 475:
                self.solve_seconds = evaluation_start_time - self.start_time
            self.start_time += time.process_time() - evaluation_start_time
        return self.solve_seconds == np.inf and self.num_timesteps < MAX_STEPS


def measure_solve_seconds(agent, seed):
    source, _, algo = agent.rpartition(":")
    config = None if source else f"sb3_ringattractor.zoo_configs.{agent}"
    algo = algo if source else CONFIGS[agent]
    stock_class = ALGOS[algo]
    ALGOS[algo] = getattr(importlib.import_module("sbx"), algo.upper()) if source == "sbx" else stock_class
    with tempfile.TemporaryDirectory() as logs, contextlib.redirect_stdout(io.StringIO()):
        options = {"config": config, "seed": seed, "eval_freq": -1, "log_interval": -1, "verbose": 0, "device": "cpu"}
        experiment = ExperimentManager(Namespace(), algo, "CartPole-v1", logs, **options)
        model = experiment.setup_experiment()[0]
        timer = SolveTimer()
        experiment.callbacks.append(timer)
        experiment.learn(model)
    ALGOS[algo] = stock_class
    return timer.solve_seconds


def main(agents: tuple[str, ...] = AGENTS + SBX, seeds: int = 5, first_seed: int = 0) -> None:
    th.set_num_threads(1)
    register_algorithms()
    for agent in agents:
        times = [measure_solve_seconds(agent, seed) for seed in range(first_seed, first_seed + seeds)]
        print(f"{agent:<10} median {np.median(times):5.1f} s; by seed {np.round(times, 1).tolist()}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
