"""Loads the agent that a command-line argument names, together with its environment."""

import os
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from sb3_ringattractor.checkpoints import container
from sb3_ringattractor.checkpoints.catalogue import get_pretrained_path
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.env_spec import StoredEnvSpec
from sb3_ringattractor.checkpoints.load import get_render_kwargs, load_checkpoint, make_saved_env
from sb3_ringattractor.checks import UserError
from sb3_ringattractor.inspection.rollout import check_spaces
from sb3_ringattractor.wrappers import Atari100KWrapper
from sb3_ringattractor.zoo.local_modules import add_working_directory_to_sys_path

_ATARI_OBSERVATION_SHAPE = (4, 84, 84)


class LoadedAgent(NamedTuple):
    """A model, its environment, and its Zoo run directory if it has one."""

    model: BaseAlgorithm
    env: VecEnv
    run_directory: Path | None = None


def open_agent(
    source: str, render_mode: str | None, seed: int, env_id: str | None = None, statistics_path: Path | None = None
) -> LoadedAgent:
    """Load an agent and make its environment.

    :param source: A pretrained agent's name, a checkpoint file, an SB3 zip file or a Zoo run directory. The last two
        hold pickles, which run code when they are loaded.
    :param render_mode: The environment's render mode. It is ignored if the environment does not support it.
    :param seed: The seed of the model and the environment.
    :param env_id: The environment of a checkpoint, or of a zip file that is not in a Zoo run directory.
    :param statistics_path: For such a zip file, the file that `VecNormalize.save` wrote.
    """
    if render_mode == "rgb_array":  # without a display, pygame's search for a window system prints errors
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
    path = Path(source)
    if not path.is_dir() and path.suffix != ".zip":
        _reject_statistics_path(statistics_path, source)
        return _open_checkpoint(source, render_mode, seed, env_id)
    if not path.exists():
        raise UserError(f"The file {path} does not exist")
    # Importing the Zoo is slow, and checkpoints do not need it.
    from sb3_ringattractor.zoo.run_directory import find_config_directory, load_run

    add_working_directory_to_sys_path()  # the pickles may refer to the user's modules
    config_directory = find_config_directory(path)
    if config_directory is None:
        return _open_model_file(path, render_mode, seed, env_id, statistics_path)
    _reject_statistics_path(statistics_path, source)
    model = load_run(config_directory, render_mode, seed, model_path=None if path.is_dir() else path)
    assert model.env is not None
    return LoadedAgent(model, model.env, config_directory.parent)


def _reject_statistics_path(statistics_path: Path | None, source: str) -> None:
    if statistics_path is not None:
        raise UserError(f"--vec-normalize is only for a plain SB3 zip, and {source} stores its own normalisation")


def _open_checkpoint(source: str, render_mode: str | None, seed: int, env_id: str | None) -> LoadedAgent:
    path = Path(source)
    if not path.exists() and path.suffix != ".safetensors":
        try:
            path = get_pretrained_path(source)
        except CheckpointError as error:
            raise CheckpointError(f"No file or directory {source!r} exists. {error}") from error
    if env_id is None:
        manifest, _ = container.read_container(path)
        env_spec = manifest["env"]
    else:
        env_spec = StoredEnvSpec(id=env_id, kwargs={}, wrappers=[])
    model = load_checkpoint(path, make_saved_env(env_spec, render_mode=render_mode), seed=seed)
    assert model.env is not None
    return LoadedAgent(model, model.env)


def _open_model_file(
    path: Path, render_mode: str | None, seed: int, env_id: str | None, statistics_path: Path | None
) -> LoadedAgent:
    from sb3_ringattractor.zoo.model_file import load_model_file

    if env_id is None:
        raise UserError(f"{path} is an SB3 zip outside a Zoo run's directory: pass its environment's id as --env")
    render_kwargs = get_render_kwargs(env_id, render_mode)
    model = load_model_file(path, seed=seed)
    env = gym.make(env_id, render_mode=render_kwargs.get("render_mode"))
    if hasattr(env.unwrapped, "ale") and model.observation_space.shape == _ATARI_OBSERVATION_SHAPE:
        env = Atari100KWrapper(env)
    vec_env: VecEnv = DummyVecEnv([lambda: env])
    if statistics_path is not None:
        try:
            vec_env = VecNormalize.load(str(statistics_path), vec_env)
        except AssertionError as error:  # SB3's check of the observation shapes
            raise UserError(f"{statistics_path} does not match {env_id}: {error}") from error
    vec_env = BaseAlgorithm._wrap_env(vec_env)
    check_spaces(model, vec_env)
    vec_env.seed(seed)
    return LoadedAgent(model, vec_env)
