"""Matches a study's jobs with the finished runs in its output directory, and saves new runs there.

A run's directory is created atomically, by a rename. Another config has another fingerprint, and other code has
another code id, so new runs never replace old ones.
"""

import hashlib
import itertools
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from sb3_ringattractor.resume.snapshot_file import delete_snapshot
from sb3_ringattractor.studies.earlier_runs import CodeChangeAction, describe_code_changes, has_same_settings
from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.job import Job, RunResult
from sb3_ringattractor.studies.output_directory import OutputDirectory, RowKey, get_row_key
from sb3_ringattractor.studies.records import (
    FORMAT,
    MANIFEST_FILE,
    PROVENANCE_FILE,
    RESULT_FILE,
    Record,
    RunId,
    encode_provenance,
    encode_record,
    get_run_id,
    load_run_records,
)


class Store:
    """The finished runs of one `compare` command. Every other method must be called within `open`.

    :param path: The output directory.
    :param jobs: Every run that the study requests.
    """

    def __init__(self, path: Path, jobs: Sequence[Job]) -> None:
        self.path = path
        self.jobs = jobs
        self.earlier_run_count = 0  # of the jobs that only different code has finished
        self.code_changes = ""  # a description of how that code differs
        self.backup_directory: Path | None = None  # set if `open` made a backup of the tables
        self._directory = OutputDirectory(path)
        self._snapshot_directory = path.resolve() / ".snapshots"
        self._stored_records: defaultdict[RunId, list[Record]] = defaultdict(list)  # of any config and code
        self._table_records: dict[RunId, Record] = {}

    @contextmanager
    def open(self, tuned_on: Sequence[str], on_code_change: CodeChangeAction = "stop") -> Iterator[None]:
        """Lock the directory, read the finished runs, and rebuild the tables from them.

        :param tuned_on: The study's key of that name, for the manifest.
        :param on_code_change: As in `run_study`.
        """
        with self._directory.lock():
            row_keys = self._directory.read_row_keys()
            if row_keys and not any((self.path / name).exists() for name in ("runs", PROVENANCE_FILE)):
                raise StudyError(
                    f"{self.path / 'runs.csv'} lists finished runs, but {self.path} has neither runs/ nor "
                    f"{PROVENANCE_FILE}, so compare would erase them. Restore either one or choose another --out; "
                    "report reads the tables as they are"
                )
            records = load_run_records(self.path)
            for record in records:
                self._stored_records[get_run_id(record)].append(record)
            self._select_table_records(row_keys, on_code_change)
            if row_keys - set(map(get_row_key, records)):
                self.backup_directory = self._directory.back_up_tables()
            self._write_manifest(tuned_on, self.earlier_run_count if on_code_change == "keep" else 0)
            self._write_summaries()
            self._snapshot_directory.mkdir(exist_ok=True)
            yield
            if not any(self._snapshot_directory.iterdir()):
                self._snapshot_directory.rmdir()

    def is_finished(self, job: Job) -> bool:
        """Return whether the tables have a run for `job`."""
        return _get_job_id(job) in self._table_records

    def has_other_config(self, job: Job) -> bool:
        """Return whether `job` was finished before, but only with settings that have since changed."""
        records = self._stored_records[_get_job_id(job)]
        return bool(records) and not any(has_same_settings(record, job.spec) for record in records)

    def get_run_directory(self, job: Job) -> Path:
        """Return the directory for the result and the weights of `job`."""
        spec = job.spec
        parts = (spec.agent, spec.env, f"{spec.fingerprint}-{spec.code_id}", f"seed{job.seed}")
        return self.path.joinpath("runs", *(quote(part, safe="") for part in parts))

    def get_snapshot_path(self, job: Job) -> Path:
        """Return the default path of the snapshot of `job`."""
        label_digest = hashlib.sha256(f"{job.spec.agent}\n{job.spec.env}".encode()).hexdigest()[:8]
        return self._snapshot_directory / f"{job.spec.fingerprint}-{label_digest}-seed{job.seed}.pkl"

    def get_error_path(self, job: Job) -> Path:
        """Return the file for the traceback of `job`, if it fails."""
        return self.get_run_directory(job).with_suffix(".error.txt")

    def save_result(self, job: Job, result: RunResult) -> None:
        """Store a finished run and add it to the tables, or store the traceback of a failed run."""
        if result.error is not None:
            self._directory.write_file(self.get_error_path(job), result.error.encode())
            return
        record = {
            "format": FORMAT,
            **_get_job_id(job)._asdict(),
            **result.record,
            "fingerprint": job.spec.fingerprint,
            "user_hyperparams": job.spec.user_hyperparams,
            "code_id": job.spec.code_id,
            "code": job.spec.code.identity,
        }
        self._write_run_directory(self.get_run_directory(job), result.files | {RESULT_FILE: encode_record(record)})
        self.get_error_path(job).unlink(missing_ok=True)
        if job.snapshot_path is not None:
            delete_snapshot(job.snapshot_path)
        self._stored_records[_get_job_id(job)].append(record)
        self._table_records[_get_job_id(job)] = record
        self._write_summaries()

    def _select_table_records(self, row_keys: set[RowKey], on_code_change: CodeChangeAction) -> None:
        earlier_runs = []
        for job in self.jobs:
            record = self._find_best_record(job, row_keys)
            if record is None:
                continue
            is_current = _is_current(record, job)
            if not is_current:
                earlier_runs.append((record, job.spec))
            if is_current or on_code_change == "keep":
                self._table_records[_get_job_id(job)] = record
        self.earlier_run_count = len(earlier_runs)
        self.code_changes = describe_code_changes(earlier_runs)
        if earlier_runs and on_code_change == "stop":
            raise StudyError(
                f"{len(earlier_runs)} of {len(self.jobs)} runs in {self.path} were finished by different code "
                f"({self.code_changes}). Nothing was modified. Choose one of:\n"
                "  --on-code-change keep      count them as finished, together with runs of the current code\n"
                "  --on-code-change retrain   train them again; the earlier runs stay on disk\n"
                "  --out <directory>          start a separate study"
            )

    def _find_best_record(self, job: Job, row_keys: set[RowKey]) -> Record | None:
        """Return a run with the settings of `job`: of the current code, else in the tables, else the newest."""
        newest_first = reversed(self._stored_records[_get_job_id(job)])
        candidates = (record for record in newest_first if has_same_settings(record, job.spec))
        return max(
            candidates, key=lambda record: (_is_current(record, job), get_row_key(record) in row_keys), default=None
        )

    def _write_manifest(self, tuned_on: Sequence[str], kept_run_count: int) -> None:
        env_ids = {(job.spec.env, job.spec.agent): job.spec.description["env_id"] for job in self.jobs}
        manifest = {
            "format": FORMAT,
            "cells": [{"env": env, "agent": agent, "env_id": env_id} for (env, agent), env_id in env_ids.items()],
            "seeds": list(dict.fromkeys(job.seed for job in self.jobs)),
            "tuned_on": tuned_on,
            "kept_runs": kept_run_count,
        }
        self._directory.write_file(self.path / MANIFEST_FILE, encode_record(manifest))

    def _write_summaries(self) -> None:
        """Rewrite the provenance file, if the directory has one, and then the tables."""
        if (self.path / PROVENANCE_FILE).exists():
            records = itertools.chain.from_iterable(self._stored_records.values())
            self._directory.write_file(self.path / PROVENANCE_FILE, encode_provenance(records))
        self._directory.write_tables(self._table_records.values())

    def _write_run_directory(self, run_directory: Path, files: dict[str, bytes]) -> None:
        staged_directory = self._directory.staging_path / "run"
        for name, content in files.items():
            if not (staged_directory / name).resolve().is_relative_to(staged_directory.resolve()):
                raise StudyError(f"A worker sent the file {name!r}, which is outside its run's directory")
            self._directory.write_file(staged_directory / name, content)
        shutil.rmtree(run_directory, ignore_errors=True)  # weights whose result.json was deleted to repeat the run
        run_directory.parent.mkdir(parents=True, exist_ok=True)
        staged_directory.rename(run_directory)


def _get_job_id(job: Job) -> RunId:
    return RunId(job.spec.env, job.spec.agent, job.seed)


def _is_current(record: Record, job: Job) -> bool:
    return record["fingerprint"] == job.spec.fingerprint and record.get("code_id") == job.spec.code_id
