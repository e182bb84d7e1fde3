"""Finds the modules behind a run: the source files of local ones, which workers need, and the installed ones."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.zoo.local_modules import find_module_spec

MAX_SOURCE_BYTES = 16 * 2**20

# The top-level module of "module.Class" or "module:Class", also quoted inside an expression that the Zoo evaluates.
_DOTTED_NAME = re.compile(r"""(?:^|['"])(\w+)[.:]|(?:__import__|import_module)\(.(\w+)""")


@dataclass(frozen=True)
class Dependencies:
    """The modules that a run imports.

    :param sources: The files of local modules, by path relative to their import directory.
    :param installed_modules: Top-level names. Their own imports are not followed.
    """

    sources: dict[str, bytes]
    installed_modules: set[str]


def find_dependencies(module_names: Iterable[str]) -> Dependencies:
    """Resolve the top-level modules `module_names`, and recursively the imports of those that are not installed.

    :raises UserError: If the local modules exceed `MAX_SOURCE_BYTES`.
    """
    visited = {"__main__", "sb3_ringattractor", *sys.stdlib_module_names}
    sources: dict[str, bytes] = {}
    installed_modules = set()
    pending = set(module_names) - visited
    while pending:
        name = pending.pop()
        visited.add(name)
        location = find_module_location(name)
        if location is None:
            continue
        if {"site-packages", "dist-packages"} & set(location.parts):
            installed_modules.add(name)
            continue
        for path, file in list_source_files(name, location).items():
            sources[path] = file.read_bytes()
            pending |= set(find_imported_modules(sources[path])) - visited
        if sum(map(len, sources.values())) > MAX_SOURCE_BYTES:
            raise UserError(f"Local modules exceed {MAX_SOURCE_BYTES} bytes at {name!r}: install that package instead")
    return Dependencies(dict(sorted(sources.items())), installed_modules)


def find_referenced_modules(value: object) -> Iterator[str]:
    """Yield the top-level modules of the dotted names, classes, functions and instances nested in `value`."""
    if isinstance(value, str):
        yield from (dotted or imported for dotted, imported in _DOTTED_NAME.findall(value))
    elif isinstance(value, dict):
        yield from find_referenced_modules([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_referenced_modules(item)
    elif isinstance(value, partial):
        yield from find_referenced_modules([value.func, value.args, value.keywords])
    elif module := getattr(value, "__module__", None):
        yield module.partition(".")[0]


def find_imported_modules(source: bytes) -> Iterator[str]:
    """Yield the top-level modules of the absolute `import` statements in `source`."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the run cannot be importing this file
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def find_module_location(name: str) -> Path | None:
    """Return the directory of the top-level package `name`, the file of the module, or None if it is not found."""
    spec = find_module_spec(name)
    if spec is None:
        return None
    locations = list(spec.submodule_search_locations or [spec.origin or ""])
    return Path(locations[0]).resolve() if locations[0] else None


def list_source_files(name: str, location: Path) -> dict[str, Path]:
    """Return the `.py` files of the module `name` at `location`, by path relative to its import directory."""
    if location.is_dir():
        return {f"{name}/{file.relative_to(location).as_posix()}": file for file in location.rglob("*.py")}
    return {f"{name}.py": location} if location.suffix == ".py" else {}
