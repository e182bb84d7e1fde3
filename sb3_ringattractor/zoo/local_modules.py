"""Imports the user's modules from directories that are not on `sys.path`.

On `sys.path`, a directory also satisfies the optional imports of installed packages (pandas tries `numexpr`, the Zoo
`custom_envs`), so a file in someone else's results directory would run. Here a module is importable only if the user
named it, or if another of the user's modules imports it.
"""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Collection, Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import gymnasium as gym

from sb3_ringattractor.checks import UserError


class _LocalModuleFinder:
    """The last finder on `sys.meta_path`, so installed modules take precedence."""

    def __init__(self) -> None:
        self.directories: list[str] = []
        self.allowed_names: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is None and (name in self.allowed_names or self._is_importer_local()):
            return PathFinder.find_spec(name, self.directories)
        return None

    def _is_importer_local(self) -> bool:
        """Return whether the module that executes the current `import` is in one of `directories`."""
        frame = inspect.currentframe()
        while frame is not None and str(frame.f_globals.get("__name__")).startswith((__name__, "importlib")):
            frame = frame.f_back
        if frame is None:
            return False
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        file = Path(frame.f_code.co_filename)
        locations = (Path(directory, name) for directory in self.directories for name in (package, f"{package}.py"))
        return any(map(file.is_relative_to, locations))


class _OverrideFinder:
    """The first finder on `sys.meta_path`, for a fixed set of top-level modules."""

    def __init__(self, directories: list[str], names: Collection[str]) -> None:
        self.directories = directories
        self.names = names

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self.directories) if name in self.names else None


def _get_finder() -> _LocalModuleFinder:
    for finder in sys.meta_path:
        if isinstance(finder, _LocalModuleFinder):
            return finder
    new_finder = _LocalModuleFinder()
    sys.meta_path.append(new_finder)
    return new_finder


def get_module_directories() -> list[str]:
    """Return the absolute paths that `add_module_directory` has added."""
    return list(_get_finder().directories)


def add_module_directory(directory: Path | str) -> None:
    """Search `directory` for allowed modules, and for the modules that they import."""
    directories = _get_finder().directories
    absolute_path = str(Path(directory).resolve())
    if absolute_path not in directories:
        directories.append(absolute_path)


def add_working_directory_to_sys_path() -> None:
    """Allow every module in the working directory, for commands that load pickles or start subprocesses."""
    sys.path.append(str(Path.cwd()))


def allow_modules(names: Iterable[str]) -> None:
    """Let any code import the top-level modules of `names` from the module directories."""
    _get_finder().allowed_names.update(name.partition(".")[0] for name in names)


def override_modules(directories: list[str], names: Collection[str]) -> None:
    """Import the top-level modules `names` from `directories`, even if they are also installed."""
    sys.meta_path.insert(0, _OverrideFinder(directories, names))


def find_module_spec(name: str) -> ModuleSpec | None:
    """Locate a top-level module, installed or in a module directory, without allowing or importing it."""
    return importlib.util.find_spec(name) or PathFinder.find_spec(name, get_module_directories())


def import_gym_packages(packages: Iterable[str]) -> None:
    """Import `packages`, and allow the modules that their registrations name as entry points.

    :raises UserError: If a package cannot be imported.
    """
    previous_ids = set(gym.registry)
    for package in packages:
        allow_modules([package])
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise UserError(f"Cannot import the gym package {package!r}: {error}") from error
    for env_id in gym.registry.keys() - previous_ids:
        spec = gym.registry[env_id]
        entry_points = [spec.entry_point, *(wrapper.entry_point for wrapper in spec.additional_wrappers)]
        allow_modules(entry.partition(":")[0] for entry in entry_points if isinstance(entry, str))
