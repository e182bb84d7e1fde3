"""Resolves a study into validated run specs, before any training starts."""

import hashlib
import json
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cloudpickle
import gymnasium as gym
import torch as th
from gymnasium.envs.registration import EnvSpec

from sb3_ringattractor.envs.extras import import_env_package
from sb3_ringattractor.policies.defaults import get_policy_defaults
from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.hyperparams import check_env_kwargs, check_hyperparams, parse_numbers
from sb3_ringattractor.studies.job import RunSpec
from sb3_ringattractor.studies.study import CONFIG_SUFFIXES, Agent, Env, Study, check_known
from sb3_ringattractor.studies.study_yaml import check_config_numbers
from sb3_ringattractor.zoo.config import (
    Hyperparams,
    is_atari,
    load_config_entry,
    make_config_importable,
    resolve_policy_class,
)
from sb3_ringattractor.zoo.fingerprint import (
    CodeIdentity,
    find_env_modules,
    identify_packages,
    identify_run_code,
    to_canonical_json,
)
from sb3_ringattractor.zoo.local_modules import (
    add_module_directory,
    allow_modules,
    get_module_directories,
    import_gym_packages,
)
from sb3_ringattractor.zoo.registry import get_algorithm_classes, list_stock_algorithms
from sb3_ringattractor.zoo.sources import find_dependencies, find_referenced_modules
from sb3_ringattractor.zoo_configs import CONFIGS, GPU_CONFIGS
from sb3_ringattractor.zoo_configs.base import RING_LOGGER

MIN_ATARI_EPISODES = 30


def build_run_specs(study: Study, config_directory: Path = Path()) -> list[RunSpec]:
    """Return a spec for each environment of `study` and each agent that runs on it.

    :param config_directory: The directory of the user's config files and modules.
    :raises StudyError: If a name, a config or a value is invalid.
    """
    add_module_directory(config_directory)
    import_gym_packages(study.gym_packages)
    identify_installed = cache(identify_packages)
    return [
        _build_run_spec(study, agent, env, config_directory, identify_installed)
        for env in study.envs
        for agent in study.agents
        if agent.envs is None or env.label in agent.envs
    ]


def _build_run_spec(
    study: Study,
    agent: Agent,
    env: Env,
    config_directory: Path,
    identify_installed: Callable[[frozenset[str]], CodeIdentity],
) -> RunSpec:
    env_spec = _resolve_env_spec(env.id, study.eval_episodes)
    algorithm_name, config = _resolve_config(agent.config, config_directory)
    hyperparams = _load_hyperparams(study, agent, env.id, algorithm_name, config)

    # The Zoo gives a config's env_kwargs to the training environment only.
    env_kwargs = hyperparams.pop("env_kwargs", {}) | env.kwargs
    env_modules = find_env_modules(env_spec)
    allow_modules(env_modules)
    check_env_kwargs(env_spec, env_kwargs)

    # These keys and values define the fingerprints of stored runs.
    description = {
        "algo": algorithm_name,
        "hyperparams": _drop_logging_callbacks(hyperparams),
        "policy_defaults": get_policy_defaults(resolve_policy_class(hyperparams)),
        "env_id": env.id,
        "env_kwargs": env_spec.kwargs | env_kwargs,
        "max_episode_steps": env_spec.max_episode_steps,
        "eval_episodes": study.eval_episodes,
    }
    if study.eval_points > 0:
        description["eval_points"] = study.eval_points
    config_modules = set(find_referenced_modules([description, env_spec.entry_point]))
    config_sources = find_dependencies(config_modules).sources
    description["sources"] = {path: hashlib.sha256(source).hexdigest() for path, source in config_sources.items()}

    referenced_modules = config_modules | env_modules | {package.partition(".")[0] for package in study.gym_packages}
    is_built_in = agent.config in CONFIGS or agent.config.startswith("zoo:")
    return RunSpec(
        agent=agent.label,
        env=env.label,
        description=json.loads(json.dumps(description, default=to_canonical_json)),
        device=_choose_device(study, agent, algorithm_name),
        gym_packages=tuple(study.gym_packages),
        search_path=(*sys.path, *get_module_directories()),
        pickled_settings=cloudpickle.dumps((hyperparams, env_kwargs)),
        referenced_modules=tuple(sorted(referenced_modules)),
        code=identify_run_code(env_spec, referenced_modules, identify_installed),
        user_hyperparams=tuple(agent.hyperparams) if is_built_in else None,
    )


def _resolve_env_spec(env_id: str, eval_episodes: int) -> EnvSpec:
    import_env_package(env_id)
    check_known("environment", env_id, gym.registry)
    if is_atari(env_id) and eval_episodes < MIN_ATARI_EPISODES:
        raise StudyError(f"Atari scores need eval_episodes of at least {MIN_ATARI_EPISODES}, got {eval_episodes}")
    return gym.spec(env_id)


def _resolve_config(agent_config: str, config_directory: Path) -> tuple[str, str | None]:
    """Return the Zoo's `--algo` and `--conf-file` for an `Agent.config`. A stock config has no `--conf-file`."""
    prefix, _, name = agent_config.partition(":")
    if not name or prefix == "zoo":
        check_known("agent", agent_config, [*CONFIGS, *(f"zoo:{stock}" for stock in list_stock_algorithms())])
        if name:
            return name, None
        return CONFIGS[agent_config], f"sb3_ringattractor.zoo_configs.{agent_config}"
    check_known("algorithm", prefix, [*get_algorithm_classes(), "zoo"])
    if not name.endswith(CONFIG_SUFFIXES):
        allow_modules([name])
        return prefix, name
    path = (config_directory / name).resolve()
    if not path.is_file():
        raise StudyError(f"The config file {path} does not exist")
    if path.suffix == ".py":
        return prefix, make_config_importable(path)
    check_config_numbers(path)
    return prefix, str(path)


def _load_hyperparams(study: Study, agent: Agent, env_id: str, algorithm_name: str, config: str | None) -> Hyperparams:
    """Return the validated entry of `config` for `env_id`, with the overrides of `agent` and `study`."""
    algorithm_class = get_algorithm_classes()[algorithm_name]
    try:
        entry = load_config_entry(algorithm_name, env_id, config)
        hyperparams = parse_numbers(entry | agent.hyperparams, algorithm_class)
        hyperparams["n_timesteps"] = study.steps or int(hyperparams["n_timesteps"])
        allow_modules(find_referenced_modules(hyperparams))
        policy_class = resolve_policy_class(hyperparams)
    except Exception as error:  # a config is the user's code, and may raise anything
        raise StudyError(f"Cannot read {agent.config} for {env_id}: {type(error).__name__}: {error}") from error
    check_hyperparams(hyperparams, algorithm_class, policy_class, agent.label, env_id)
    return hyperparams


def _choose_device(study: Study, agent: Agent, algorithm_name: str) -> str:
    # Small agents gain little from a GPU, and one run per core would contend for it and fill its memory.
    device = study.device or ("auto" if agent.config in GPU_CONFIGS else "cpu")
    if device != "auto":
        try:
            th.device(device)
        except RuntimeError as error:
            raise StudyError(f"Unknown device {device!r}: use cpu, cuda, cuda:<number> or auto") from error
    return "cpu" if algorithm_name == "online" else device


def _drop_logging_callbacks(hyperparams: Hyperparams) -> Hyperparams:
    """Return `hyperparams` without the `RingLogger` callback, so that logging does not change the fingerprint."""
    if not isinstance(hyperparams.get("callback"), list):
        return hyperparams
    callbacks = [callback for callback in hyperparams["callback"] if callback != RING_LOGGER]
    if callbacks:
        return hyperparams | {"callback": callbacks}
    return {key: value for key, value in hyperparams.items() if key != "callback"}
