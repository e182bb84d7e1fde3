"""Locks a study's output directory, and writes its files atomically.

study.json                                          the runs that the latest `compare` requested
runs.csv, curves.csv, evaluations.csv               the finished ones among them, rebuilt from the run records
runs/<agent>/<env>/<fingerprint>-<code id>/seed<n>/ result.json, and a Zoo log directory with the weights
provenance.jsonl                                    every run record, if `export` wrote the directory
backups/<digest>/                                   tables that had a row without a run record
.snapshots/                                         of unfinished runs
.incomplete/                                        files that are being written
"""

import csv
import hashlib
import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from sb3_ringattractor.files import open_atomic_writer
from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.records import MANIFEST_FILE, Record, get_run_id, read_versioned_json

RUN_COLUMNS = (
    "env",
    "agent",
    "seed",
    "steps",
    "score",
    "cpu_seconds",
    "commit",
    "eval_cpu_seconds",
    "fingerprint",
    "terminal_reward",
    "steps_to_solve",
    "code_id",
    "capped_episodes",
    "cpu_model",
)
CURVE_COLUMNS = ("env", "agent", "seed", "step", "score")

_TABLE_FILES = ("runs.csv", "curves.csv", "evaluations.csv", MANIFEST_FILE)


class RowKey(NamedTuple):
    """The columns of `runs.csv` that identify a row's run record, as text."""

    env: str
    agent: str
    seed: str
    fingerprint: str
    code_id: str


def get_row_key(record: Record) -> RowKey:
    """Return the key of a run record, or of a row of `runs.csv`. Release 0.1.0 recorded no `code_id`."""
    return RowKey(*(str(record.get(column, "")) for column in RowKey._fields))


class OutputDirectory:
    """The methods that write must be called within `lock`.

    :param path: The directory, which need not exist.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.staging_path = path / ".incomplete"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory if necessary, and exclude other writers.

        :raises StudyError: If it is locked, or has files from another program or a newer release.
        """
        if (self.path / MANIFEST_FILE).exists():
            read_versioned_json(self.path / MANIFEST_FILE)
        elif (self.path / "runs.csv").exists():
            raise StudyError(f"{self.path} has a runs.csv that compare did not write: choose another directory")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise StudyError(f"Another compare is running in {self.path}") from error
        with lock:
            shutil.rmtree(self.staging_path, ignore_errors=True)  # left by a killed process
            self.staging_path.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.staging_path, ignore_errors=True)

    def read_row_keys(self) -> set[RowKey]:
        """Return the key of each row of `runs.csv`, or an empty set if there is no such file."""
        table_path = self.path / "runs.csv"
        if not table_path.exists():
            return set()
        with table_path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return set(map(get_row_key, csv.DictReader(file, restval="")))

    def write_file(self, path: Path, content: bytes) -> None:
        """Atomically create or replace the file `path`, which is within this directory."""
        with open_atomic_writer(path, self.staging_path / "file") as file:
            file.write(content)

    def write_tables(self, records: Iterable[Record]) -> None:
        """Replace the CSV files with the runs of `records`. `evaluations.csv` exists only if it has rows."""
        records = sorted(records, key=get_run_id)
        self._write_csv("curves.csv", CURVE_COLUMNS, _list_points(records, "curve"))
        if evaluation_points := _list_points(records, "evaluations"):
            self._write_csv("evaluations.csv", CURVE_COLUMNS, evaluation_points)
        else:
            (self.path / "evaluations.csv").unlink(missing_ok=True)
        self._write_csv("runs.csv", RUN_COLUMNS, ([record.get(key) for key in RUN_COLUMNS] for record in records))

    def back_up_tables(self) -> Path:
        """Copy the tables and the manifest to a directory that is named after their content, and return it."""
        contents = {name: (self.path / name).read_bytes() for name in _TABLE_FILES if (self.path / name).exists()}
        backup_directory = self.path / "backups" / hashlib.sha256(b"".join(contents.values())).hexdigest()[:12]
        for name, content in contents.items():
            self.write_file(backup_directory / name, content)
        return backup_directory

    def _write_csv(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([header, *rows])
        self.write_file(self.path / name, text.getvalue().encode())


def _list_points(records: Iterable[Record], field_name: str) -> list[tuple[object, ...]]:
    """Return a row of `CURVE_COLUMNS` for each (step, score) pair in the field `field_name` of `records`."""
    return [(*get_run_id(record), step, score) for record in records for step, score in record.get(field_name, ())]
