"""Locates Zoo configs, and reads their entries as the Zoo does."""

import contextlib
import io
from argparse import Namespace
from pathlib import Path
from typing import Any

from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import get_class_by_name

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.zoo.local_modules import add_module_directory, allow_modules, find_module_spec

# One entry of a config: the algorithm's constructor arguments, and `ZOO_KEYS`.
type Hyperparams = dict[str, Any]

ZOO_INTEGER_KEYS = ("n_timesteps", "n_envs", "frame_stack")
# The keys that the Zoo removes from an entry before it passes the rest to the algorithm.
ZOO_KEYS = (
    *ZOO_INTEGER_KEYS,
    "normalize",
    "callback",
    "noise_type",
    "noise_std",
    "env_wrapper",
    "vec_env_wrapper",
    "env_kwargs",
    "monitor_kwargs",
)


def load_config_entry(algorithm_name: str, env_id: str, config: str | None) -> Hyperparams:
    """Return a shallow copy of the entry that the Zoo selects: that of `env_id`, else "atari", else "default".

    :param algorithm_name: A value of `--algo`.
    :param env_id: A registered Gymnasium id.
    :param config: A value of `--conf-file`, or None for the Zoo's own config of the algorithm.
    """
    manager = ExperimentManager(Namespace(), algorithm_name, env_id, log_folder="", config=config)
    with contextlib.redirect_stdout(io.StringIO()):
        entry, _ = manager.read_hyperparameters()
    return dict(entry)


def make_config_importable(path: Path) -> str:
    """Allow the import of the Python config at the absolute `path`, and return its module name.

    The Zoo would execute the file instead, so the classes that it defines could not be pickled by reference.

    :raises UserError: If the file name is not a module name, or is that of another module.
    """
    add_module_directory(path.parent)
    module_spec = None if "." in path.stem else find_module_spec(path.stem)
    if module_spec is None or module_spec.origin != str(path):
        raise UserError(f"Rename {path}: it cannot be imported as {path.stem!r}")
    allow_modules([path.stem])
    return path.stem


def resolve_policy_class(hyperparams: Hyperparams) -> type | None:
    """Import the policy class of `hyperparams`. Return None for an algorithm's alias, such as "MlpPolicy"."""
    policy_name = hyperparams["policy"]
    return get_class_by_name(policy_name) if "." in policy_name else None


def is_atari(env_id: str) -> bool:
    """Return whether the Zoo treats the registered environment `env_id` as an Atari game."""
    return ExperimentManager.is_atari(env_id)
