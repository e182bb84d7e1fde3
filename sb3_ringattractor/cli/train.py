"""The `sb3-ring train` command."""

import argparse
import sys

import gymnasium as gym

from sb3_ringattractor.cli.zoo_command import import_named_modules, parse_zoo_flags
from sb3_ringattractor.zoo.local_modules import add_working_directory_to_sys_path
from sb3_ringattractor.zoo_configs import CONFIGS

_ZOO_DEFAULT_ALGORITHM = "ppo"


def train() -> None:
    """Run the Zoo's train. --algo also takes our configs' names. Repeat a command to resume it, or add --fresh."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--fresh", action="store_true")
    parser.add_argument("--snapshot-seconds", type=float)
    resume_args, remaining_argv = parser.parse_known_args()
    sys.argv[1:] = remaining_argv

    zoo_args = parse_zoo_flags()
    if zoo_args.trained_agent or zoo_args.vec_env == "subproc":
        add_working_directory_to_sys_path()
    config = zoo_args.conf_file or zoo_args.algo or _ZOO_DEFAULT_ALGORITHM
    if config in CONFIGS:
        sys.argv += ["--algo", zoo_args.algo or config, "--conf-file", f"sb3_ringattractor.zoo_configs.{config}"]
    import_named_modules(zoo_args)

    from sb3_ringattractor.studies.study import check_known
    from sb3_ringattractor.zoo.commands import run_train
    from sb3_ringattractor.zoo.train_experiment import ResumeOptions

    if zoo_args.env is not None:
        check_known("environment", zoo_args.env, gym.registry)
    # The Zoo replaces a negative seed with a random one.
    has_explicit_seed = zoo_args.seed is not None and not zoo_args.seed.startswith("-")
    run_train(ResumeOptions(resume_args.fresh, resume_args.snapshot_seconds, has_explicit_seed))
