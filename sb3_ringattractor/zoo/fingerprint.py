"""Identifies the code behind a run by content and version, so a wheel and a checkout of it have the same identity."""

import hashlib
import inspect
import json
import pprint
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path

import numpy as np
from gymnasium.envs.registration import EnvSpec

import sb3_ringattractor
from sb3_ringattractor.zoo.sources import (
    find_dependencies,
    find_module_location,
    find_referenced_modules,
    list_source_files,
)

# Component name to its version or digest.
type CodeIdentity = dict[str, str]

# Every run depends on these. They are identified by version only.
_CORE_MODULES = ("stable_baselines3", "sb3_contrib", "rl_zoo3", "gymnasium", "torch", "numpy", "numba", "scipy")
# The simulators that Gymnasium's own entry points import.
_SIMULATOR_BY_PACKAGE = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "Box2D"}
_DIGEST_LENGTH = 12
_MEMORY_ADDRESS = re.compile(r" at 0x\w+")


@dataclass(frozen=True)
class RunCode:
    """The code that a run depends on.

    :param identity: Of every component.
    :param packages: The part of `identity` that must be installed on a worker.
    :param sources: The user's local modules, by path relative to their import directory.
    """

    identity: CodeIdentity
    packages: CodeIdentity
    sources: dict[str, bytes]


def to_canonical_json(value: object) -> object:
    """Return a replacement for `value` that is equal in every process. It is the `default` of `json.dumps`."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.isclass(value) or inspect.isroutine(value):
        return f"{value.__module__}.{value.__qualname__}"
    return [type(value), vars(value) if hasattr(value, "__dict__") else repr(value)]


def compute_digest(value: object) -> str:
    """Return a short hash of the canonical JSON of `value`."""
    normalized = json.loads(json.dumps(value, default=to_canonical_json))  # keys of mixed types cannot be sorted
    return hashlib.sha256(json.dumps(normalized, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]


def hash_source(source: bytes) -> str:
    """Return a short hash of `source`. Line endings are normalized, because git converts them on Windows."""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()[:_DIGEST_LENGTH]


def identify_packages(installed_modules: Iterable[str] = ()) -> CodeIdentity:
    """Identify Python, this package, its core dependencies and `installed_modules`, as they are on disk now."""
    identity = {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "sb3_ringattractor": _hash_module("sb3_ringattractor", Path(sb3_ringattractor.__file__).parent),
    }
    identity |= {name: _get_version(name) for name in _CORE_MODULES}
    for name in sorted(set(installed_modules) - identity.keys()):
        location = find_module_location(name)
        if location is not None:
            # A user's wheel is often rebuilt under the same version, and a version covers compiled extensions.
            versions = map(_get_version, _get_distributions_by_module().get(name, ()))
            identity[name] = " ".join([*sorted(set(versions)), _hash_module(name, location)])
    return identity


def identify_local_code(spec: EnvSpec, sources: dict[str, bytes]) -> CodeIdentity:
    """Identify the environment's registration `spec`, and the user's `sources`."""
    registration = [
        spec.entry_point,
        spec.kwargs,
        spec.max_episode_steps,
        spec.reward_threshold,
        [(wrapper.entry_point, wrapper.kwargs) for wrapper in spec.additional_wrappers],
    ]
    # `kwargs` may hold any object, such as a DataFrame. With a width of 1, `pformat` sorts every set.
    registration_text = _MEMORY_ADDRESS.sub("", pprint.pformat(registration, width=1))
    identity = {"registration": compute_digest(registration_text)}
    return identity | {path: hash_source(source) for path, source in sources.items()}


def identify_run_code(
    spec: EnvSpec,
    module_names: Iterable[str],
    identify_installed: Callable[[frozenset[str]], CodeIdentity] = identify_packages,
) -> RunCode:
    """Identify all the code of a run.

    :param spec: The environment's registration.
    :param module_names: The top-level modules that the run's command, config and registration name.
    :param identify_installed: `identify_packages`, or a cached version of it when there are many runs.
    """
    dependencies = find_dependencies(module_names)
    packages = identify_installed(frozenset(dependencies.installed_modules))
    return RunCode(packages | identify_local_code(spec, dependencies.sources), packages, dependencies.sources)


def find_env_modules(spec: EnvSpec) -> set[str]:
    """Return the top-level modules of the entry point, arguments, wrappers and simulator of the registration `spec`."""
    wrappers = [(wrapper.entry_point, wrapper.kwargs) for wrapper in spec.additional_wrappers]
    modules = set(find_referenced_modules([spec.entry_point, spec.kwargs, wrappers]))
    for package, simulator in _SIMULATOR_BY_PACKAGE.items():
        if str(spec.entry_point).startswith(package):
            modules.add(simulator)
    return modules


def _hash_module(name: str, location: Path) -> str:
    files = list_source_files(name, location)
    return compute_digest({path: hash_source(file.read_bytes()) for path, file in files.items()})


def _get_version(distribution: str) -> str:
    return metadata.version(distribution).partition("+")[0]  # without the build, as in torch's 2.13.0+cpu


@cache
def _get_distributions_by_module() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
