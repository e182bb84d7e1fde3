"""Time per Atari step through the Zoo: our configs beside stock DQN.

Stock DQN is the Zoo's own Atari config with one update a step, so it has the network, batch and update
rate of dqn_nature. Each timing has its own process, and the agents alternate so that drift affects all.
"""

import contextlib
import io
import multiprocessing
import os
import statistics
import tempfile
import time
from argparse import Namespace

import tyro

WARM_UP = 130
GREEDY = {"exploration_fraction": 0.01}  # a random action needs no forward pass
CHANGES_BY_AGENT = {"stock": GREEDY | {"train_freq": 1}, "dqn_nature": GREEDY, "dqn": GREEDY, "efficientzero": {}}


def measure_step_milliseconds(agent, env, steps, device, threads):
    import torch
    from rl_zoo3.exp_manager import ExperimentManager
    from stable_baselines3.common.callbacks import ConvertCallback

    from sb3_ringattractor.zoo.registry import register_algorithms

    register_algorithms()
    torch.set_num_threads(threads)
    algorithm = "dqn" if agent == "stock" else agent
    config = None if agent == "stock" else f"sb3_ringattractor.zoo_configs.{agent}"
    changes = {"learning_starts": 100} | CHANGES_BY_AGENT[agent]
    records = []

    def record_step(*_):
        if model.num_timesteps >= WARM_UP:
            records.append((model.num_timesteps, time.perf_counter()))
        return True

    with tempfile.TemporaryDirectory() as logs, contextlib.redirect_stdout(io.StringIO()):
        experiment = ExperimentManager(
            Namespace(), algorithm, env, logs, "", WARM_UP + steps, -1, hyperparams=changes, config=config,
            verbose=0, log_interval=-2, device=device,
        )  # fmt: skip
        model, _ = experiment.setup_experiment()
        experiment.callbacks.append(ConvertCallback(record_step))
        experiment.learn(model)
    (first_step, start_time), *_, (last_step, end_time) = records
    return 1000 * (end_time - start_time) / (last_step - first_step)


def main(
    env: str = "BoxingNoFrameskip-v4",
    steps: int = 300,
    rounds: int = 3,
    bfloat16: bool = True,
    device: str = "cpu",
    threads: int = 1,
):
    """With --no-bfloat16, every agent is limited to AVX2, as on most x86 laptops."""
    if not bfloat16:
        os.environ.update(ONEDNN_MAX_CPU_ISA="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2", ATEN_CPU_CAPABILITY="avx2")
    timings = {agent: [] for agent in CHANGES_BY_AGENT}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for _ in range(rounds):
            for agent, times in timings.items():
                times.append(pool.apply(measure_step_milliseconds, (agent, env, steps, device, threads)))
    for agent, times in timings.items():
        speed_up = statistics.median(timings["stock"]) / statistics.median(times)
        round_times = ", ".join(f"{value:.1f}" for value in times)
        print(f"{agent:<14}{statistics.median(times):5.1f} ms a step ({round_times})  {speed_up:.2f}x stock")


if __name__ == "__main__":
    tyro.cli(main)
