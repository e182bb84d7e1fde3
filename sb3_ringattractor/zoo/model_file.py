"""Loads an SB3 zip file, which does not record its algorithm."""

import zipfile
from pathlib import Path
from typing import Any

from rl_zoo3.utils import ALGOS
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import json_to_data

from sb3_ringattractor.checks import UserError, get_constructor_parameters
from sb3_ringattractor.zoo.registry import register_algorithms


def load_model_file(path: Path, **load_kwargs: Any) -> BaseAlgorithm:
    """Load the SB3 zip at `path` for inference, without allocating its replay buffer.

    The file holds pickles, which run code when they are loaded.

    :param path: The zip file.
    :param load_kwargs: Arguments of the algorithm's `load`, such as `env` and `seed`.
    :return: The model, as an instance of the algorithm that saved it.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            attributes = json_to_data(archive.read("data").decode())
    except (zipfile.BadZipFile, KeyError) as error:
        raise UserError(f"{path} is not an SB3 model file: {error}") from error
    except ImportError as error:
        raise UserError(f"{path} uses a class that cannot be imported: {error}") from error
    if "buffer_size" in attributes:
        load_kwargs["buffer_size"] = 1
    return _infer_algorithm(path, attributes).load(path, **load_kwargs)


def _infer_algorithm(path: Path, attributes: dict[str, Any]) -> type[BaseAlgorithm]:
    """Find the algorithm by the nearest base of the stored policy class that is among its `policy_aliases`."""
    register_algorithms()
    algorithms: list[type[BaseAlgorithm]] = [*ALGOS.values(), MaskablePPO]
    policy_class = attributes.get("policy_class", object)
    for base in policy_class.__mro__:
        candidates = [algorithm for algorithm in algorithms if base in algorithm.policy_aliases.values()]
        if candidates:
            # A2C, PPO and TRPO have the same policies, but each stores its own constructor's arguments.
            return min(candidates, key=lambda algorithm: len(get_constructor_parameters(algorithm).keys() - attributes))
    raise UserError(
        f"{path} has no policy of a known algorithm. Load it in Python, and pass the model to plot_agent or "
        "record_video in sb3_ringattractor.inspection"
    )
