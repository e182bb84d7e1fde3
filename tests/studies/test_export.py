"""`sb3-ring export`, and `compare` on the directories that it writes. No test here trains."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from sb3_ringattractor import cli
from sb3_ringattractor.studies import plan
from sb3_ringattractor.studies.export import export_studies
from sb3_ringattractor.studies.study import StudyError

EXPORT_DIRECTORY = Path("exported")
PROVENANCE_PATH = EXPORT_DIRECTORY / "provenance.jsonl"


def export_directories(*sources):
    return export_studies(list(map(Path, sources)), EXPORT_DIRECTORY)


def read_provenance():
    return [json.loads(line) for line in PROVENANCE_PATH.read_text().splitlines()]


def read_table_scores():
    return pd.read_csv(EXPORT_DIRECTORY / "runs.csv").score.tolist()


def test_export_keeps_tables_and_every_record_but_no_weights(run_stub_study, monkeypatch):
    run_stub_study(1, steps=200)
    run_stub_study(2, seeds=2, eval_points=2)
    monkeypatch.setattr(sys, "argv", ["sb3-ring", "export", "out", "--out", "exported"])
    cli.main()
    table_names = {"runs.csv", "curves.csv", "evaluations.csv", "study.json"}
    assert {path.name for path in EXPORT_DIRECTORY.iterdir()} - {".lock"} == table_names | {"provenance.jsonl"}
    for name in table_names:
        assert (EXPORT_DIRECTORY / name).read_bytes() == Path("out", name).read_bytes()
    expected_records = [json.loads(path.read_text()) for path in Path("out").rglob("result.json")]
    assert sorted(read_provenance(), key=str) == sorted(expected_records, key=str)
    assert len(expected_records) == 3


def test_compare_continues_exported_study_and_updates_provenance(run_stub_study):
    run_stub_study(1, seeds=2)
    export_directories("out")
    assert run_stub_study(2, seeds=3, directory="exported") == [1, 1, 2]
    shutil.rmtree("exported/runs")  # as in a clone of a repository that ignores it
    PROVENANCE_PATH.write_bytes(b"\xef\xbb\xbf" + PROVENANCE_PATH.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert run_stub_study(3, seeds=[0], directory="exported") == [1]
    assert run_stub_study(3, seeds=4, directory="exported") == [1, 1, 2, 3]
    assert [record["score"] for record in read_provenance()] == [1, 1, 2, 3]
    assert not Path("exported/backups").exists()


def test_exported_runs_of_other_code_need_explicit_choice(run_stub_study, monkeypatch):
    run_stub_study(1)
    export_directories("out")
    monkeypatch.setattr(plan, "identify_packages", lambda _: {"sb3_ringattractor": "edited"})
    with pytest.raises(StudyError, match="different code"):
        run_stub_study(2, directory="exported")
    assert run_stub_study(2, "keep", seeds=2, directory="exported") == [1, 2]
    assert run_stub_study(3, "retrain", seeds=2, directory="exported") == [3, 2]
    assert [record["score"] for record in read_provenance()] == [1, 3, 2]


def test_export_merges_parts_of_study(run_stub_study):
    run_stub_study(1, seeds=[0, 1], directory="first")
    run_stub_study(2, seeds=[1, 2], directory="second")
    assert export_directories("first", "second") == 3
    assert read_table_scores() == [1, 2, 2]
    assert [record["score"] for record in read_provenance()] == [1, 1, 2, 2]
    assert json.loads(Path("exported/study.json").read_text())["seeds"] == [0, 1, 2]
    assert run_stub_study(3, seeds=3, directory="exported") == [1, 2, 2]


def test_merge_of_different_code_is_recorded_in_manifest(run_stub_study, monkeypatch):
    run_stub_study(1, seeds=[0, 1], directory="first")
    monkeypatch.setattr(plan, "identify_packages", lambda _: {"sb3_ringattractor": "edited"})
    run_stub_study(2, seeds=[2], directory="second")
    export_directories("first", "second")
    assert json.loads(Path("exported/study.json").read_text())["kept_runs"] == 1


def test_export_keeps_earlier_records_of_destination(run_stub_study):
    run_stub_study(1, directory="exported")
    run_stub_study(2, steps=200)
    export_directories("out")
    assert read_table_scores() == [2]
    assert [record["score"] for record in read_provenance()] == [1, 2]
    assert len(list(EXPORT_DIRECTORY.rglob("model.zip"))) == 1


def test_export_rejects_inconsistent_sources(run_stub_study):
    run_stub_study(1, directory="first")
    run_stub_study(2, seeds=[1], steps=200, directory="second")
    with pytest.raises(StudyError, match=r"missing is not an output directory"):
        export_directories("missing")
    with pytest.raises(StudyError, match="second ran a2c on CartPole-v1 with other settings"):
        export_directories("first", "second")
    next(Path("first").rglob("result.json")).unlink()
    with pytest.raises(StudyError, match=r"no run record .* a2c on CartPole-v1, seed 0"):
        export_directories("first")
    assert not PROVENANCE_PATH.exists()


@pytest.mark.parametrize(
    ("line", "message"), [("<<<<<<< HEAD", "is corrupt"), ('{"format": 1}', "lacks the fields env")]
)
def test_invalid_provenance_line_is_reported_and_left_unmodified(run_stub_study, line, message):
    run_stub_study(1)
    export_directories("out")
    content = PROVENANCE_PATH.read_text() + line
    PROVENANCE_PATH.write_text(content)
    with pytest.raises(StudyError, match=rf"provenance\.jsonl, line 2, {message}"):
        run_stub_study(2, directory="exported")
    assert PROVENANCE_PATH.read_text() == content
