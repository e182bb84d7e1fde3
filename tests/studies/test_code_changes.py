"""Finished runs and snapshots of `compare`, after the code has changed. No test here trains."""

import json
import pickle
import shutil
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec, WrapperSpec

import sb3_ringattractor
from sb3_ringattractor.studies.compare import run_study
from sb3_ringattractor.studies.job import RunResult
from sb3_ringattractor.studies.study import StudyError, load_study
from sb3_ringattractor.zoo.fingerprint import identify_local_code, identify_packages
from sb3_ringattractor.zoo_configs import a2c

OUTPUT_DIRECTORY = Path("out")
REGISTRATION_SOURCE = """
import gymnasium as gym
gym.register("Local-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=9)
"""


@pytest.fixture
def library_copy(tmp_path, monkeypatch):
    """The package's sources as a wheel installs them: no git metadata, and here with CRLF line endings."""
    package = Path(sb3_ringattractor.__file__).parent
    copy = tmp_path / "site-packages" / "sb3_ringattractor"
    for source in package.rglob("*.py"):
        target = copy / source.relative_to(package)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    checkout_identity = identify_packages()
    monkeypatch.setattr(sb3_ringattractor, "__file__", str(copy / "__init__.py"))
    assert identify_packages() == checkout_identity
    return copy


def append_statement(path):
    path.write_bytes(path.read_bytes() + b"\nEDITED = True\n")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.name != ".lock"}


def test_library_change_stops_study_until_runs_are_kept_or_retrained(run_stub_study, library_copy):
    assert run_stub_study(1) == [1]
    files = read_files(OUTPUT_DIRECTORY)
    append_statement(library_copy / "tensors.py")
    with pytest.raises(StudyError, match=r"1 of 2 runs .* different code \(changed: sb3_ringattractor\)"):
        run_stub_study(2, seeds=2)
    assert read_files(OUTPUT_DIRECTORY) == files

    assert run_stub_study(2, "keep", seeds=2) == [1, 2]
    assert pd.read_csv("out/runs.csv").code_id.nunique() == 2
    assert json.loads(Path("out/study.json").read_text())["kept_runs"] == 1

    assert run_stub_study(3, "retrain", seeds=2) == [3, 2]
    assert run_stub_study(4, seeds=2) == [3, 2]
    stored_scores = [json.loads(path.read_text())["score"] for path in OUTPUT_DIRECTORY.rglob("result.json")]
    assert sorted(stored_scores) == [1, 2, 3]


@pytest.mark.parametrize("directory", [".", "site-packages"])
def test_gym_package_change_stops_study(run_stub_study, directory):
    Path(directory).mkdir(exist_ok=True)
    sys.path.append(str(Path("site-packages").resolve()))
    Path(directory, "local_envs.py").write_text(REGISTRATION_SOURCE)
    settings = {"envs": "Local-v0", "gym_packages": "local_envs"}
    assert run_stub_study(1, **settings) == run_stub_study(2, **settings) == [1]
    append_statement(Path(directory, "local_envs.py"))
    with pytest.raises(StudyError, match="changed: local_envs"):
        run_stub_study(2, **settings)


def test_registration_change_stops_study(run_stub_study, monkeypatch):
    run_stub_study(1)
    wrapper = WrapperSpec("ClipReward", "gymnasium.wrappers:ClipReward", {"max_reward": 0.5})
    monkeypatch.setitem(gym.registry, "CartPole-v1", replace(gym.spec("CartPole-v1"), additional_wrappers=(wrapper,)))
    with pytest.raises(StudyError, match="changed: registration"):
        run_stub_study(2)


def test_registration_identity_is_independent_of_memory_addresses():
    specs = [
        EnvSpec("Local-v0", lambda: None, kwargs={"table": pd.DataFrame([1]), "walls": {(0, 1): object()}})
        for _ in range(2)
    ]
    assert identify_local_code(specs[0], {}) == identify_local_code(specs[1], {})


def test_dependency_upgrade_stops_study_but_another_build_does_not(run_stub_study, monkeypatch):
    run_stub_study(1)
    get_version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: get_version(name) + "+cu999")
    assert run_stub_study(2) == [1]
    monkeypatch.setattr(metadata, "version", lambda name: "99" if name == "gymnasium" else get_version(name))
    with pytest.raises(StudyError, match=r"\(changed: gymnasium\)"):
        run_stub_study(2)


def test_keep_accepts_changed_defaults_but_not_changed_user_settings(run_stub_study, library_copy, monkeypatch):
    agents = [{"config": "a2c", "hyperparams": {"gamma": 0.5}}]
    run_stub_study(1, agents=agents)
    append_statement(library_copy / "tensors.py")
    monkeypatch.setitem(vars(a2c), "hyperparams", {"default": a2c.hyperparams["default"] | {"ent_coef": 0.123}})
    with pytest.raises(StudyError, match="defaults of a2c"):
        run_stub_study(2, agents=agents)
    assert run_stub_study(2, "keep", agents=agents, steps=200) == [2]
    assert run_stub_study(3, "keep") == [3]
    assert run_stub_study(4, "keep", agents=agents) == [1]


def test_published_study_is_continued_with_all_its_runs(project_directory):
    root = Path(__file__).parents[2]
    shutil.copytree(root / "results" / "online_classic", OUTPUT_DIRECTORY)
    expected_runs = pd.read_csv("out/runs.csv")
    expected_curves = Path("out/curves.csv").read_text()
    study = load_study(root / "benchmarks" / "online_classic.yml")
    run_study(study, OUTPUT_DIRECTORY, max_runs=0, on_code_change="keep")
    columns = ["env", "agent", "seed", "score", "commit"]
    pd.testing.assert_frame_equal(pd.read_csv("out/runs.csv")[columns], expected_runs[columns])
    assert Path("out/curves.csv").read_text() == expected_curves


def test_tables_without_run_directories_are_left_unmodified(run_stub_study):
    run_stub_study(1)
    shutil.rmtree("out/runs")
    files = read_files(OUTPUT_DIRECTORY)
    with pytest.raises(StudyError, match="would erase them"):
        run_stub_study(2)
    assert read_files(OUTPUT_DIRECTORY) == files


def test_table_row_without_run_record_is_backed_up(run_stub_study):
    run_stub_study(1, seeds=2)
    run_stub_study(1, seeds=2)
    assert not Path("out/backups").exists()
    next(OUTPUT_DIRECTORY.rglob("seed1/result.json")).unlink()
    assert run_stub_study(2, seeds=2) == [1, 2]
    (backup,) = Path("out/backups").iterdir()
    assert (
        pd.read_csv(backup / "runs.csv").score.tolist() == pd.read_csv(backup / "curves.csv").score.tolist() == [1, 1]
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [("code", "changed: sb3_ringattractor"), ("key", "key of another user"), ("file", "no format version")],
)
def test_foreign_snapshot_is_reported_and_left_unmodified(
    run_stub_study, library_copy, monkeypatch, capsys, change, reason
):
    jobs = []

    def write_snapshot_and_fail(job):
        jobs.append(job)
        job.snapshot_codec.write(job.snapshot_path, "state", [])
        return RunResult(error="interrupted")

    run_stub_study(1, worker=write_snapshot_and_fail)
    run_stub_study(1, worker=write_snapshot_and_fail)
    path = jobs[0].snapshot_path
    assert jobs[1].snapshot_path == path
    if change == "code":
        append_statement(library_copy / "tensors.py")
    elif change == "key":
        monkeypatch.setenv("SB3_RING_SNAPSHOT_KEY", "another key")
    else:
        path.write_bytes(pickle.dumps("state"))
    content = path.read_bytes()
    capsys.readouterr()

    run_stub_study(1, worker=write_snapshot_and_fail)
    assert reason in capsys.readouterr().out
    run_stub_study(1, worker=write_snapshot_and_fail)
    assert jobs[2].snapshot_path == jobs[3].snapshot_path != path
    assert run_stub_study(1) == [1]
    assert read_files(path.parent) == {path: content}
