"""The setup that `sb3-ring train` and `sb3-ring enjoy` share."""

import argparse
import sys

from sb3_ringattractor.envs.extras import import_env_package
from sb3_ringattractor.zoo.local_modules import allow_modules, import_gym_packages
from sb3_ringattractor.zoo.sources import find_referenced_modules


def parse_zoo_flags() -> argparse.Namespace:
    """Return the Zoo's flags that are needed before it starts. They stay in `sys.argv`, for the Zoo to validate."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--algo")
    parser.add_argument("--env")
    parser.add_argument("--seed")
    parser.add_argument("--conf-file", "-conf")
    parser.add_argument("--trained-agent", "-i")
    parser.add_argument("--vec-env")
    parser.add_argument("--gym-packages", nargs="+", default=[])
    zoo_args, _ = parser.parse_known_args()
    return zoo_args


def import_named_modules(zoo_args: argparse.Namespace) -> None:
    """Register the environments that `zoo_args` needs, and allow the local modules that the command line names."""
    import_env_package(zoo_args.env or "")
    allow_modules(find_referenced_modules(sys.argv[1:]))  # the Zoo evaluates the values of -params
    import_gym_packages(zoo_args.gym_packages)
