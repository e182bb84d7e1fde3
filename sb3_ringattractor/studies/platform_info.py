"""Describes the software and the processor of this process, for a run's record."""

import json
import platform
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

import torch as th

import sb3_ringattractor

_DISTRIBUTIONS = ("stable-baselines3", "sb3-contrib", "rl-zoo3", "gymnasium", "ale-py", "torch", "numpy", "numba")


def get_cpu_model() -> str:
    """Return the processor's name. CPU times are comparable only between runs on the same model."""
    return str(th.cpu.get_capabilities()["cpu_name"])


def get_versions() -> dict[str, str]:
    """Return the versions of Python, this package and its main dependencies, by distribution name."""
    versions = {"python": platform.python_version(), "sb3-ringattractor": sb3_ringattractor.__version__}
    return versions | {name: metadata.version(name) for name in _DISTRIBUTIONS}


@cache
def get_commit() -> str:
    """Return this package's commit, from its checkout or its git install, or else its version."""
    repository = Path(sb3_ringattractor.__file__).parents[1]
    if (repository / ".git").exists() and shutil.which("git"):
        commit = _run_git(repository, "rev-parse", "--short", "HEAD")
        if commit:
            has_changes = _run_git(repository, "status", "--porcelain", "sb3_ringattractor") != ""
            return f"{commit}-dirty" if has_changes else commit
    origin = json.loads(metadata.distribution("sb3-ringattractor").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", f"v{sb3_ringattractor.__version__}")


def _run_git(repository: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=repository, capture_output=True, text=True).stdout.strip()
