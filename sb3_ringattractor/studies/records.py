"""The JSON files of an output directory: `study.json`, each run's `result.json`, and `provenance.jsonl`.

A run record is the content of a `result.json`. The provenance file has one run record per line, and replaces the
`runs/` directory where that is absent.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sb3_ringattractor.studies.errors import StudyError

FORMAT = 1
MANIFEST_FILE = "study.json"
RESULT_FILE = "result.json"
PROVENANCE_FILE = "provenance.jsonl"

type Record = dict[str, Any]  # a JSON object, as `json.loads` returns it

_REQUIRED_RUN_FIELDS = ("env", "agent", "seed", "fingerprint", "curve")


class RunId(NamedTuple):
    """Identifies a row of a study's tables. Runs with other settings or code may have the same id."""

    env: str
    agent: str
    seed: int


def get_run_id(record: Record) -> RunId:
    """Return the id of a run record."""
    return RunId(record["env"], record["agent"], record["seed"])


def read_versioned_json(path: Path, required_fields: Sequence[str] = ()) -> Record:
    """Return the content of a `study.json` or a `result.json`.

    :raises StudyError: If the file is corrupt, lacks one of `required_fields`, or has a newer format.
    """
    return _parse_record(path.read_bytes(), str(path), required_fields)


def load_run_records(directory: Path) -> list[Record]:
    """Return every run record in the output directory `directory`. Those with one `RunId` are oldest first.

    A run that is both in the provenance file and in `runs/` is returned twice.
    """
    records = []
    provenance_path = directory / PROVENANCE_FILE
    if provenance_path.exists():
        for line_number, line in enumerate(provenance_path.read_bytes().splitlines(), start=1):
            if line.strip():
                records.append(_parse_record(line, f"{provenance_path}, line {line_number},", _REQUIRED_RUN_FIELDS))
    result_paths = sorted(directory.glob(f"runs/*/*/*/seed*/{RESULT_FILE}"), key=lambda path: path.stat().st_mtime)
    return records + [read_versioned_json(path, _REQUIRED_RUN_FIELDS) for path in result_paths]


def encode_record(record: Record) -> bytes:
    """Return `record` as JSON with one field per line."""
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def encode_provenance(records: Iterable[Record]) -> bytes:
    """Return a provenance file, sorted by `RunId` so that version control can merge it.

    Records with the same id keep their order. Of identical records, only the last is written.
    """
    lines = [json.dumps(record) + "\n" for record in sorted(records, key=get_run_id)]
    unique_lines = reversed(dict.fromkeys(reversed(lines)))
    return "".join(unique_lines).encode()


def _parse_record(content: bytes, location: str, required_fields: Sequence[str]) -> Record:
    try:
        record = json.loads(content)
        is_newer_format = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise StudyError(f"{location} is corrupt, or not from sb3-ring compare ({error!r})") from error
    if is_newer_format:
        raise StudyError(
            f"{location} has format {record['format']}, from a newer release; this one reads up to {FORMAT}"
        )
    if missing_fields := [name for name in required_fields if name not in record]:
        raise StudyError(f"{location} lacks the fields {', '.join(missing_fields)}")
    return record
