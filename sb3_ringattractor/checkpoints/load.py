"""Loads a model, and its environment, from a checkpoint."""

from collections.abc import Iterable
from pathlib import Path

import gymnasium as gym
import torch as th
from gymnasium.envs.registration import load_env_creator
from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.type_aliases import GymEnv

from sb3_ringattractor.checkpoints.allowlist import WRAPPERS
from sb3_ringattractor.checkpoints.build import build_model
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.env_spec import StoredEnvSpec, is_allowed_env_spec
from sb3_ringattractor.checkpoints.migration import read_checkpoint
from sb3_ringattractor.checkpoints.plain_data import Fields
from sb3_ringattractor.envs.extras import import_env_package


def load_checkpoint(
    path: str | Path,
    env: GymEnv | str | None = None,
    classes: Iterable[type] = (),
    new_head: bool = False,
    device: th.device | str = "auto",
    **settings: object,
) -> BaseAlgorithm:
    """Load a file that `save_checkpoint` wrote. No code from the file is run, and no module that it names is imported.

    :param path: The checkpoint file.
    :param env: An environment or its id, which `learn` needs. It must have the stored spaces. If the model was trained
        under `VecNormalize`, `env` gets the stored settings and statistics, frozen.
    :param classes: Your own policy, head, extractor or algorithm classes that the model uses.
    :param new_head: Keep only the encoder and hidden layers, and initialise a head for the action space of `env`.
    :param device: The torch device of the model.
    :param settings: Constructor arguments of the algorithm that replace the stored ones, such as `learning_rate`.
    :return: An instance of the stored algorithm class. Its `learn` resumes the stored schedules.
    :raises ValueError: The file is corrupt or too large, needs a class that is not in `classes`, or does not match
        `env`.
    """
    manifest, arrays = read_checkpoint(Path(path))
    if new_head and env is None:
        raise CheckpointError("new_head=True requires env, whose action space defines the new head")
    vec_env = None if env is None else BaseAlgorithm._wrap_env(maybe_make_env(env, verbose=0))
    try:
        return build_model(manifest, arrays, classes, env=vec_env, new_head=new_head, device=device, overrides=settings)
    except CheckpointError:
        raise
    except Exception as error:  # the constructors may raise any exception for settings from a file
        raise CheckpointError(f"Cannot build a model from {path}: {type(error).__name__}: {error}") from error


def get_render_kwargs(env_id: str, render_mode: str | None) -> dict[str, str]:
    """Return `{"render_mode": render_mode}` for `gym.make`, or `{}` if the environment does not support that mode.

    :param env_id: A registered Gymnasium id. Any other id raises `CheckpointError`.
    :param render_mode: The requested mode, or None for no rendering.
    """
    import_env_package(env_id)
    if env_id not in gym.registry:  # gym.make("module:Env") would import the module
        raise CheckpointError(
            f"The environment {env_id!r} is not registered: import its package, or use --gym-packages"
        )
    entry_point = gym.spec(env_id).entry_point
    env_creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    metadata = getattr(env_creator, "metadata", None)
    can_render = not isinstance(metadata, dict) or render_mode in metadata.get("render_modes", ())
    return {"render_mode": render_mode} if render_mode and can_render else {}


def make_saved_env(env_spec: StoredEnvSpec | None, render_mode: str | None = None, **kwargs: object) -> gym.Env:
    """Build the environment that a checkpoint describes.

    :param env_spec: The manifest's `env` field, as `get_env_spec` returns it.
    :param render_mode: The requested mode. It is ignored if the environment does not support it.
    :param kwargs: Arguments of `gym.make` that replace the stored ones.
    :return: The environment, wrapped in a `Monitor` and then in the stored wrappers.
    """
    if env_spec is None:
        raise CheckpointError("The checkpoint has no env spec, so its environment cannot be rebuilt")
    render_kwargs = get_render_kwargs(env_spec["id"], render_mode)
    if not is_allowed_env_spec(env_spec):
        raise CheckpointError("The manifest is corrupt: its environment has unknown wrappers or arguments")
    env_kwargs: Fields = env_spec["kwargs"] | render_kwargs | kwargs
    env: gym.Env = Monitor(gym.make(env_spec["id"], **env_kwargs))
    for wrapper_name, wrapper_kwargs in env_spec["wrappers"]:
        env = WRAPPERS[wrapper_name](env, **wrapper_kwargs)
    return env
