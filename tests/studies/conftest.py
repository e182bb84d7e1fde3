from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from sb3_ringattractor.studies import executors
from sb3_ringattractor.studies.compare import run_study
from sb3_ringattractor.studies.job import RunResult
from sb3_ringattractor.studies.study import load_study


@pytest.fixture
def run_stub_study(project_directory, monkeypatch):
    """Runs a study with a stub worker that gives each run `score`, and returns the scores in runs.csv."""
    monkeypatch.setattr(executors, "open_local_executor", ThreadPoolExecutor)

    def run_with_stub(score, on_code_change="stop", worker=None, directory="out", **settings):
        def return_score(job):
            record = {"steps": 100, "score": score, "curve": [[1, score]], "config": job.spec.description}
            if "eval_points" in job.spec.description:
                record["evaluations"] = [[50, 0], [100, score]]
            return RunResult(record, {"a2c/model.zip": b"weights"})

        monkeypatch.setattr(executors, "run_isolated", worker or return_score)
        study = load_study(**{"agents": "a2c", "envs": "CartPole-v1", "seeds": 1, "steps": 100} | settings)
        run_study(study, Path(directory), on_code_change=on_code_change)
        return pd.read_csv(Path(directory, "runs.csv")).score.tolist()

    return run_with_stub
