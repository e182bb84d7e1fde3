"""Runs the Zoo's own `train` and `enjoy` programs, which read their flags from `sys.argv`."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

from sb3_ringattractor.zoo.registry import register_algorithms
from sb3_ringattractor.zoo.train_experiment import ResumeOptions, TrainExperiment


def run_train(options: ResumeOptions) -> None:
    """Run `rl_zoo3 train` with this package's algorithms, snapshots and search spaces.

    :param options: The settings for which the Zoo has no flag.
    """
    register_algorithms()
    with _patch_zoo(partial(TrainExperiment, options)):
        importlib.import_module("rl_zoo3.train").train()


def run_enjoy() -> None:
    """Run `rl_zoo3 enjoy` with this package's algorithms."""
    register_algorithms()
    importlib.import_module("rl_zoo3.enjoy").enjoy()


@contextmanager
def _patch_zoo(make_experiment: Callable[..., ExperimentManager]) -> Iterator[None]:
    """Make `rl_zoo3.train` call `make_experiment` instead of `ExperimentManager`, and undo that on exit.

    This is the only patch of the Zoo's code: `train` parses its flags and constructs the experiment in one function,
    with no hook between them. The table of Optuna samplers is restored too, because `TuningExperiment` replaces the
    entry of its algorithm.
    """
    train_globals = vars(importlib.import_module("rl_zoo3.train"))
    original_samplers = dict(HYPERPARAMS_SAMPLER)
    train_globals["ExperimentManager"] = make_experiment
    try:
        yield
    finally:
        train_globals["ExperimentManager"] = ExperimentManager
        HYPERPARAMS_SAMPLER.clear()
        HYPERPARAMS_SAMPLER.update(original_samplers)
