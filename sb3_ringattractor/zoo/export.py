"""Exports a pretrained agent as a Zoo run directory."""

import importlib
from collections import OrderedDict
from pathlib import Path

import yaml
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import EnvironmentName, get_latest_run_id

from sb3_ringattractor.checkpoints.pretrained import load_pretrained, make_pretrained_env
from sb3_ringattractor.zoo_configs import CONFIGS


def export_to_zoo(name: str, log_directory: Path) -> Path:
    """Write a pretrained agent as the next run in a Zoo log directory, for `enjoy` and `--trained-agent`.

    :param name: A name from `list_pretrained`.
    :param log_directory: The directory that the Zoo takes as `--folder`.
    :return: The path of the model's zip file.
    """
    model = load_pretrained(name, make_pretrained_env(name))
    config_name, env_id = name.split("/")
    hyperparams_by_env = importlib.import_module(f"sb3_ringattractor.zoo_configs.{config_name}").hyperparams
    fallback_key = "atari" if ExperimentManager.is_atari(env_id) else "default"
    hyperparams = hyperparams_by_env.get(env_id, hyperparams_by_env[fallback_key])

    algorithm_directory = log_directory / CONFIGS[config_name]
    run_id = get_latest_run_id(str(algorithm_directory), EnvironmentName(env_id)) + 1
    run_directory = algorithm_directory / f"{env_id}_{run_id}"
    config_directory = run_directory / env_id
    config_directory.mkdir(parents=True)
    (config_directory / "config.yml").write_text(yaml.dump(OrderedDict(sorted(hyperparams.items()))), "utf-8")
    (config_directory / "args.yml").write_text(yaml.dump(OrderedDict(env=env_id, env_kwargs=None)), "utf-8")
    normalization = model.get_vec_normalize_env()
    if normalization is not None:
        normalization.training = True  # --trained-agent continues to update the statistics, and enjoy freezes them
        normalization.save(str(config_directory / "vecnormalize.pkl"))
    model_path = run_directory / f"{env_id}.zip"
    model.save(model_path)
    return model_path
