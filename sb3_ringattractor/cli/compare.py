"""The `sb3-ring compare` command."""

import sys
from pathlib import Path
from typing import Literal

from sb3_ringattractor.cli.report import report


def compare(
    study: Path | None = None,
    /,
    agents: list[str] | None = None,
    envs: list[str] | None = None,
    seeds: list[int] | None = None,
    steps: int | None = None,
    eval_episodes: int | None = None,
    eval_points: int | None = None,
    gym_packages: list[str] | None = None,
    device: str | None = None,
    out: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    max_runs: int | None = None,
    snapshot_seconds: float | None = None,
    on_code_change: Literal["stop", "keep", "retrain"] = "stop",
) -> None:
    """Train agents × environments × seeds, evaluate the final policies and report. Repeat the command to resume.

    Args:
        study: A YAML study file. Flags override its keys, and --agents and --envs can select its items by name.
        agents: Our configs (dqn, dqn_linear, a2c, ...), stock ones (zoo:ppo) or your own (dqn:my_config.yml).
        envs: Gymnasium ids.
        seeds: One number is the count of seeds, from 0 (default 5). Several numbers are the seeds themselves.
        steps: Training steps per run (default: each config's own).
        eval_episodes: Episodes per evaluation (default 30).
        eval_points: Evenly spaced evaluations per run, for evaluations.csv. The last is the final one (default 0).
        gym_packages: Modules to import that register your environments.
        device: cpu, cuda or auto (default: cpu, but auto for efficientzero_full).
        out: The output directory (default: logs/<the study file's name>, or logs/study).
        workers: Concurrent runs (default: one per core, or one on a GPU).
        scheduler: A Dask scheduler's address, to run on that cluster.
        max_runs: Start at most this many runs.
        snapshot_seconds: The time between the snapshots from which a run resumes (default 20, more for large ones).
        on_code_change: If different code finished some runs: stop, keep those runs, or retrain them.
    """
    from sb3_ringattractor.studies.study import load_study

    loaded_study = load_study(
        study,
        agents=_join_names(agents),
        envs=_join_names(envs),
        seeds=seeds[0] if seeds and len(seeds) == 1 else seeds,
        steps=steps,
        eval_episodes=eval_episodes,
        eval_points=eval_points,
        gym_packages=gym_packages,
        device=device,
    )
    # Imported after validation, because it loads torch.
    from sb3_ringattractor.studies.compare import run_study

    output_directory = out or _get_default_output_directory(study.stem if study else "study")
    failed_jobs = run_study(
        loaded_study,
        output_directory,
        workers=workers,
        scheduler=scheduler,
        max_runs=max_runs,
        config_directory=study.parent if study else Path(),
        snapshot_seconds=snapshot_seconds,
        on_code_change=on_code_change,
    )
    report(output_directory)
    if failed_jobs:
        sys.exit(f"{len(failed_jobs)} failed: {'; '.join(map(str, failed_jobs))}. Run the command again to retry.")


def _join_names(names: list[str] | None) -> str | None:
    """Return one comma-separated string, so that a flag may separate its values by spaces, commas or both."""
    return None if names is None else ",".join(names)


def _get_default_output_directory(study_name: str) -> Path:
    output_directory = Path("logs", study_name)
    published_directory = Path("results", study_name)
    if (published_directory / "study.json").exists() and not output_directory.exists():
        print(f"Starting in {output_directory}. To continue {published_directory}, pass --out {published_directory}")
    return output_directory
