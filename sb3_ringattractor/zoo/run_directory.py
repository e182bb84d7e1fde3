"""Loads the model and the environment of a Zoo run directory."""

from pathlib import Path

import yaml
from rl_zoo3.utils import create_test_env, get_saved_hyperparams
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_ringattractor.checkpoints.load import get_render_kwargs
from sb3_ringattractor.checks import UserError
from sb3_ringattractor.zoo.model_file import load_model_file


def find_config_directory(path: Path) -> Path | None:
    """Find the directory with the `config.yml` and `args.yml` of a Zoo run. Its parent is the run directory.

    :param path: A directory that contains exactly one run, or a zip file.
    :return: The directory, or None for a zip file that is not in a run directory.
    """
    config_paths = path.glob("**/config.yml") if path.is_dir() else path.parent.glob("*/config.yml")
    directories = [config_path.parent for config_path in config_paths if config_path.with_name("args.yml").exists()]
    if len(directories) == 1:
        return directories[0]
    if path.is_dir():
        raise UserError(f"{path} must hold one Zoo run, such as logs/dqn/CartPole-v1_1, but holds {len(directories)}")
    return None


def load_run(
    config_directory: Path, render_mode: str | None, seed: int, model_path: Path | None = None
) -> BaseAlgorithm:
    """Load a run's model as the Zoo's `enjoy` does. A run holds pickles, which run code when they are loaded.

    :param config_directory: The result of `find_config_directory`.
    :param render_mode: The environment's render mode. It is ignored if the environment does not support it.
    :param seed: The seed of the model and the environment.
    :param model_path: The zip file to load. By default, the run's final model.
    :return: The model, whose `get_env` has the run's wrappers and frozen normalisation statistics.
    """
    arguments = yaml.unsafe_load((config_directory / "args.yml").read_bytes())  # it has Python tags
    env_id = str(arguments["env"])
    render_kwargs = get_render_kwargs(env_id, render_mode)
    hyperparams, statistics_path = get_saved_hyperparams(str(config_directory), test_mode=True)
    env_kwargs = arguments["env_kwargs"] or hyperparams.get("env_kwargs") or {}
    env = create_test_env(
        env_id,
        stats_path=statistics_path,
        seed=seed,
        should_render=False,
        hyperparams=hyperparams,
        env_kwargs=env_kwargs | render_kwargs,
    )
    model_path = model_path or config_directory.with_name(f"{config_directory.name}.zip")
    return load_model_file(model_path, env=env, seed=seed)
