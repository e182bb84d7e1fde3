import os
import sys

import pandas as pd
import pytest

from sb3_ringattractor.studies.job import Job, RunResult
from sb3_ringattractor.studies.plan import build_run_specs
from sb3_ringattractor.studies.store import Store
from sb3_ringattractor.studies.study import StudyError, load_study


def make_store(directory, **settings):
    (spec,) = build_run_specs(load_study(agents="a2c", envs="CartPole-v1", **settings))
    return Store(directory, [Job(spec, 0)])


def make_result(score):
    return RunResult({"score": score, "curve": [[1, score]]}, {"a2c/model.zip": b"weights"})


def test_runs_of_other_config_leave_tables_but_stay_on_disk(tmp_path):
    for steps, expected_scores in ((100, []), (200, []), (100, [100])):
        store = make_store(tmp_path, steps=steps)
        with store.open([]):
            assert pd.read_csv(tmp_path / "runs.csv").score.tolist() == expected_scores
            assert store.is_finished(store.jobs[0]) == bool(expected_scores)
            store.save_result(store.jobs[0], make_result(steps))


@pytest.mark.parametrize("completed_write_count", range(4))
def test_exit_during_any_write_leaves_complete_run_or_none(tmp_path, monkeypatch, completed_write_count):
    synced_descriptors = []

    def sync_or_exit(descriptor):
        if len(synced_descriptors) == completed_write_count:
            sys.exit()
        synced_descriptors.append(descriptor)

    store = make_store(tmp_path)
    with store.open([]), monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_or_exit)
        with pytest.raises(SystemExit):
            store.save_result(store.jobs[0], make_result(5))
    with make_store(tmp_path).open([]):
        file_names = [path.name for path in sorted(tmp_path.glob("runs/**/*.*"))]
        scores = pd.read_csv(tmp_path / "runs.csv").score.tolist()
    expected = (["model.zip", "result.json"], [5]) if completed_write_count >= 2 else ([], [])
    assert (file_names, scores) == expected


def test_locked_or_foreign_directory_is_rejected(tmp_path):
    with make_store(tmp_path).open([]), pytest.raises(StudyError, match="Another compare"):
        make_store(tmp_path).open([]).__enter__()
    (tmp_path / "study.json").write_text('{"format": 99}')
    with pytest.raises(StudyError, match="newer release"):
        make_store(tmp_path).open([]).__enter__()
    (tmp_path / "study.json").unlink()
    with pytest.raises(StudyError, match="did not write"):
        make_store(tmp_path).open([]).__enter__()


def test_evaluations_table_exists_only_for_study_with_eval_points(run_stub_study, project_directory):
    table_path = project_directory / "out/evaluations.csv"
    run_stub_study(7, eval_points=2)
    expected = "env,agent,seed,step,score\nCartPole-v1,a2c,0,50,0\nCartPole-v1,a2c,0,100,7\n"
    assert table_path.read_text() == expected
    assert run_stub_study(8) == [8]
    assert not table_path.exists()
    assert run_stub_study(9, eval_points=2) == [7]
    assert table_path.read_text() == expected
