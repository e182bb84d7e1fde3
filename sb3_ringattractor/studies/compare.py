"""Runs the jobs that a study has not yet finished."""

import hmac
import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from sb3_ringattractor.resume.snapshot_file import SnapshotCodec, SnapshotError, load_secret_key
from sb3_ringattractor.studies.earlier_runs import CodeChangeAction
from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.eta import EtaEstimator
from sb3_ringattractor.studies.executors import CompletedJob, run_locally, run_on_dask
from sb3_ringattractor.studies.job import Job
from sb3_ringattractor.studies.plan import build_run_specs
from sb3_ringattractor.studies.store import Store
from sb3_ringattractor.studies.study import Study


def run_study(
    study: Study,
    output_directory: Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    max_runs: int | None = None,
    config_directory: Path = Path(),
    snapshot_seconds: float | None = None,
    on_code_change: CodeChangeAction = "stop",
) -> list[Job]:
    """Train and evaluate the runs of `study` that `output_directory` lacks, in order of seed.

    :param workers: Concurrent runs on this machine. By default one per core, or one in total if any may use a GPU.
    :param scheduler: A Dask scheduler's address, to run on its workers instead.
    :param max_runs: Start at most this many runs.
    :param config_directory: The directory of the user's config files and modules.
    :param snapshot_seconds: The time between the snapshots from which a stopped run resumes.
    :param on_code_change: For finished runs of different code: "stop" raises `StudyError`, "keep" counts them as
        finished, and "retrain" trains them again.
    :return: The jobs that failed.
    """
    if workers is not None and workers < 1:
        raise StudyError(f"workers must be an integer >= 1, got {workers}")
    if max_runs is not None and max_runs < 0:
        raise StudyError(f"max_runs must be an integer >= 0, got {max_runs}")
    specs = build_run_specs(study, config_directory)
    jobs = [Job(spec, seed, snapshot_seconds=snapshot_seconds) for seed in study.seeds for spec in specs]
    store = Store(output_directory, jobs)
    console = Console(markup=False, highlight=False, soft_wrap=True)
    with store.open(study.tuned_on, on_code_change):
        pending_jobs = [job for job in jobs if not store.is_finished(job)]
        _print_store_status(store, pending_jobs, on_code_change, console)
        pending_jobs = pending_jobs[:max_runs]
        if not pending_jobs:
            return []
        secret_key = load_secret_key()
        pending_jobs = [
            _assign_snapshot(job, store.get_snapshot_path(job), secret_key, console) for job in pending_jobs
        ]
        if scheduler:
            completed_jobs = run_on_dask(pending_jobs, scheduler)
        else:
            completed_jobs = run_locally(pending_jobs, workers or _get_default_worker_count(pending_jobs))
        with closing(completed_jobs):
            return _collect_results(completed_jobs, pending_jobs, store, console)


def _get_default_worker_count(jobs: Sequence[Job]) -> int:
    if any(job.spec.device != "cpu" for job in jobs):
        return 1
    return os.process_cpu_count() or 1


def _collect_results(
    completed_jobs: Iterable[CompletedJob], pending_jobs: Sequence[Job], store: Store, console: Console
) -> list[Job]:
    """Save each result as it arrives, and show the progress. Return the jobs that failed."""
    failed_jobs = []
    eta_estimator = EtaEstimator(pending_jobs)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console, transient=True, refresh_per_second=1) as progress:
        task = progress.add_task("", total=len(pending_jobs))
        for completed_count, (job, result, n_workers) in enumerate(completed_jobs, start=1):
            store.save_result(job, result)
            if result.error is None:
                status_message = f"scored {result.record['score']:.5g}"
            else:
                failed_jobs.append(job)
                status_message = f"FAILED: {result.error.strip().splitlines()[-1]} (see {store.get_error_path(job)})"
            eta_estimator.record_result(job, result)
            remaining_time = eta_estimator.estimate_remaining_time(n_workers)
            eta_message = ""
            if remaining_time:
                eta_message = f"about {remaining_time} left"
                status_message += f"; {eta_message}"
            progress.update(task, completed=completed_count, description=eta_message)
            console.print(f"[{completed_count}/{len(pending_jobs)}] {job}: {status_message}")
    return failed_jobs


def _print_store_status(store: Store, pending_jobs: Sequence[Job], action: CodeChangeAction, console: Console) -> None:
    console.print(
        f"{len(store.jobs) - len(pending_jobs)} of {len(store.jobs)} runs are already finished in {store.path}"
    )
    if store.earlier_run_count:
        effect = "are kept in the tables" if action == "keep" else "stay on disk, but leave the tables"
        console.print(f"{store.earlier_run_count} runs of different code ({store.code_changes}) {effect}")
    if changed_agents := sorted({job.spec.agent for job in pending_jobs if store.has_other_config(job)}):
        console.print(f"Changed config: {', '.join(changed_agents)}. Earlier runs stay on disk, but leave the tables")
    if store.backup_directory is not None:
        console.print(f"runs.csv had rows with no run record. The previous tables are in {store.backup_directory}")


def _assign_snapshot(job: Job, default_path: Path, secret_key: bytes, console: Console) -> Job:
    """Return `job` with a snapshot that it can resume, or else an unused path. Other snapshots are left unmodified."""
    job_key = hmac.digest(secret_key, default_path.name.encode(), "sha256")  # derived, because workers receive it
    codec = SnapshotCodec(job_key, job.spec.code.identity)
    for path in [*default_path.parent.glob(default_path.name), *default_path.parent.glob(f"{default_path.stem}-*.pkl")]:
        try:
            codec.verify(path)
        except SnapshotError as error:
            console.print(f"{job}: not resuming from {path}, because {error}. The file is left unmodified")
        else:
            return replace(job, snapshot_path=path, snapshot_codec=codec)
    numbered_paths = (default_path.with_stem(f"{default_path.stem}-{number}") for number in itertools.count(2))
    unused_path = next(path for path in itertools.chain([default_path], numbered_paths) if not path.exists())
    return replace(job, snapshot_path=unused_path, snapshot_codec=codec)
