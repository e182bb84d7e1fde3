"""Registers the environments that other packages provide."""

import importlib
import importlib.util
from typing import NamedTuple

from sb3_ringattractor.checks import UserError


class _OptionalPackage(NamedTuple):
    module_name: str
    extra_name: str
    requirement: str


_PACKAGE_BY_ID_PREFIX = {
    "highway": _OptionalPackage("highway_env", "highway", "highway-env"),
    "SuperMarioBros": _OptionalPackage("gym_super_mario_bros", "mario", '"gym-super-mario-bros>=9.1"'),
}


class MissingExtraError(UserError, ImportError):
    """An environment needs an optional package that is not installed."""


def import_env_package(env_id: str) -> None:
    """Import the package that registers `env_id`, if that is ALE or one of this package's extras.

    :param env_id: A Gymnasium id. The ids of other packages are ignored.
    :raises MissingExtraError: The package is not installed. The message gives the installation command.
    """
    if env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        importlib.import_module("ale_py")
    for id_prefix, package in _PACKAGE_BY_ID_PREFIX.items():
        if not env_id.startswith(id_prefix):
            continue
        if importlib.util.find_spec(package.module_name) is None:
            raise MissingExtraError(
                f'{env_id} needs {package.module_name}: pip install ".[{package.extra_name}]" in a clone, '
                f"or pip install {package.requirement}"
            )
        importlib.import_module(package.module_name)
