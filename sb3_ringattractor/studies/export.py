"""Writes the compact form of a study: its manifest, its tables and one provenance file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.output_directory import OutputDirectory, get_row_key
from sb3_ringattractor.studies.records import (
    FORMAT,
    MANIFEST_FILE,
    PROVENANCE_FILE,
    Record,
    encode_provenance,
    encode_record,
    get_run_id,
    load_run_records,
    read_versioned_json,
)


class _StoredStudy(NamedTuple):
    path: Path
    manifest: Record
    records: list[Record]  # of every run, oldest first
    table_records: list[Record]  # of the rows of runs.csv


def export_studies(sources: Sequence[Path], destination: Path) -> int:
    """Merge the output directories `sources` into `destination`, without their weights.

    The tables get the rows of the sources' tables; for a run that several list, the last source takes precedence.
    The provenance file gets every run record of the sources, and keeps those that `destination` already has.

    :return: The number of runs in the tables.
    :raises StudyError: If a row has no run record, or if sources ran the same agent with different settings.
    """
    if not sources:
        raise StudyError("export needs at least one source directory")
    for source in sources:
        if not (source / MANIFEST_FILE).is_file():
            raise StudyError(f"{source} is not an output directory of compare: it has no {MANIFEST_FILE}")
    directory = OutputDirectory(destination)
    with directory.lock():
        studies = [_load_stored_study(source) for source in sources]
        _check_same_settings(studies)
        records = _load_stored_study(destination).records if (destination / MANIFEST_FILE).exists() else []
        records += [record for study in studies for record in study.records]
        records_by_id = {get_run_id(record): record for study in studies for record in study.table_records}
        table_records = list(records_by_id.values())
        # The tables' records go last, because `compare` prefers the newest of equivalent records.
        directory.write_file(destination / PROVENANCE_FILE, encode_provenance(records + table_records))
        directory.write_file(destination / MANIFEST_FILE, encode_record(_merge_manifests(studies, table_records)))
        directory.write_tables(table_records)
    return len(table_records)


def _load_stored_study(path: Path) -> _StoredStudy:
    manifest = read_versioned_json(path / MANIFEST_FILE, ("cells", "seeds", "tuned_on"))
    # The rows are read first: a running `compare` writes a run's record before its row.
    row_keys = OutputDirectory(path).read_row_keys()
    records = load_run_records(path)
    records_by_key = {get_row_key(record): record for record in records}
    if unmatched_keys := row_keys - records_by_key.keys():
        example = min(unmatched_keys)
        raise StudyError(
            f"{len(unmatched_keys)} rows of {path / 'runs.csv'} have no run record in runs/ or {PROVENANCE_FILE}, "
            f"such as {example.agent} on {example.env}, seed {example.seed}. Nothing was modified"
        )
    return _StoredStudy(path, manifest, records, [records_by_key[key] for key in sorted(row_keys)])


def _check_same_settings(studies: Sequence[_StoredStudy]) -> None:
    """Reject sources that have no fingerprint in common for an agent and environment that both have run."""
    known_fingerprints: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for study in studies:
        study_fingerprints = defaultdict(set)
        for record in study.table_records:
            study_fingerprints[record["agent"], record["env"]].add(record["fingerprint"])
        for (agent, env), fingerprints in study_fingerprints.items():
            if known_fingerprints[agent, env] and known_fingerprints[agent, env].isdisjoint(fingerprints):
                raise StudyError(
                    f"{study.path} ran {agent} on {env} with other settings than an earlier source: "
                    "export them to separate directories"
                )
            known_fingerprints[agent, env] |= fingerprints


def _merge_manifests(studies: Sequence[_StoredStudy], table_records: Sequence[Record]) -> Record:
    manifests = [study.manifest for study in studies]
    cells = {(cell["env"], cell["agent"]): cell for manifest in manifests for cell in manifest["cells"]}
    # Sources may differ in their code although none of them kept a run.
    run_counts_by_code = Counter(record.get("code", {}).get("sb3_ringattractor") for record in table_records)
    other_code_count = len(table_records) - max(run_counts_by_code.values(), default=0)
    return {
        "format": FORMAT,
        "cells": list(cells.values()),
        "seeds": list(dict.fromkeys(seed for manifest in manifests for seed in manifest["seeds"])),
        "tuned_on": list(dict.fromkeys(env for manifest in manifests for env in manifest["tuned_on"])),
        "kept_runs": max(other_code_count, *(manifest.get("kept_runs", 0) for manifest in manifests)),
    }
