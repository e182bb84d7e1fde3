"""Time per update and peak memory of an EfficientZero config on Boxing.

python benchmarks/efficientzero_update.py efficientzero_full --updates 200
"""

import resource
import tempfile
import time
from argparse import Namespace

import torch as th
import tyro
from rl_zoo3.exp_manager import ExperimentManager

from sb3_ringattractor.zoo.registry import register_algorithms

WARM_UP = 200


def main(config: str, /, updates: int = 200, threads: int = 1) -> None:
    th.set_num_threads(threads)
    register_algorithms()
    with tempfile.TemporaryDirectory() as logs:
        options = {"config": f"sb3_ringattractor.zoo_configs.{config}", "hyperparams": {"learning_starts": WARM_UP}}
        experiment = ExperimentManager(Namespace(), config, "BoxingNoFrameskip-v4", logs, verbose=0, **options)
        model = experiment.setup_experiment()[0].learn(WARM_UP)
        model._total_timesteps = experiment.n_timesteps
        model._current_progress_remaining = 1.0
        seconds = []
        clock = time.process_time if model.device.type == "cpu" and threads == 1 else time.perf_counter
        for update in range(1, updates + 1):
            start_time = clock()
            model.train(1, model.batch_size)
            seconds.append(clock() - start_time)
            if update in (1, updates) or update % 20 == 0:
                losses = {
                    name.removeprefix("train/"): round(value, 3)
                    for name, value in model.logger.name_to_value.items()
                    if name.endswith(("loss", "entropy"))
                }
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
                median = sorted(seconds)[len(seconds) // 2]
                print(
                    f"{update} updates on {model.device}: {median:.3g} s each, {peak:.2f} GiB at most, {losses}",
                    flush=True,
                )


if __name__ == "__main__":
    tyro.cli(main)
