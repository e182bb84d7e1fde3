"""`sb3-ring compare` as users run it, on a user-defined environment with injected faults."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch as th
from stable_baselines3 import A2C

from sb3_ringattractor.checks import UserError
from sb3_ringattractor.studies.compare import run_study
from sb3_ringattractor.studies.job import Job
from sb3_ringattractor.studies.plan import build_run_specs
from sb3_ringattractor.studies.run import train_and_evaluate
from sb3_ringattractor.studies.study import load_study
from sb3_ringattractor.studies.worker import _build_child_environment
from sb3_ringattractor.studies.worker_main import _prepare_imports

SCRIPT_DIRECTORY = Path(sys.executable).parent
COMPARE_COMMAND = "sb3-ring compare project/study.yml --workers 1"
ENV_SOURCE = """
import os, sys, time, pathlib, gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class FaultInjectionEnv(CartPoleEnv):
    def reset(self, *, seed=None, options=None):
        faults = pathlib.Path(os.environ["FAULT_DIRECTORY"])
        if (faults / f"hang{seed}").exists():
            (faults / f"hang{seed}").unlink()
            (faults / "pid").write_text(str(os.getpid()))
            (faults / "pid").rename(faults / "hung")
            time.sleep(200)
        if (faults / f"crash{seed}").exists():
            os._exit(7)
        assert sys.stdin.read() == "", "standard input must not be the job pipe, which deadlocks on Windows"
        if (faults / f"raise{seed}").exists():
            raise RuntimeError("injected fault")
        return super().reset(seed=seed)

gym.register("Faulty-v0", entry_point=FaultInjectionEnv, max_episode_steps=50)
"""


@pytest.fixture
def study_directory(tmp_path, monkeypatch):
    for name in ("faults", "project"):
        (tmp_path / name).mkdir()
    (tmp_path / "project/faulty_env.py").write_text(ENV_SOURCE)
    (tmp_path / "project/mine.yml").write_text("default: {policy: MlpPolicy, n_timesteps: 200, normalize: true}")
    (tmp_path / "project/study.yml").write_text(
        "{agents: 'a2c:mine.yml', envs: Faulty-v0, seeds: 3, eval_episodes: 40, gym_packages: faulty_env}"
    )
    # Optional imports of pandas, the Zoo and SB3. Importing one would abort the process.
    for directory, module in itertools.product((".", "project"), ("numexpr", "custom_envs", "tensorboard")):
        (tmp_path / directory / f"{module}.py").write_text("import os; os._exit(99)")
    monkeypatch.setenv("FAULT_DIRECTORY", str(tmp_path / "faults"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def start_process():
    processes = []

    def start_command(command, **options):
        program, *arguments = command.split()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True} | options
        processes.append(subprocess.Popen([SCRIPT_DIRECTORY / program, *arguments], text=True, **options))
        return processes[-1]

    yield start_command
    for process in processes:
        process.kill()
        process.wait()


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def wait_for_hung_process():
    wait_until(Path("faults/hung").exists)
    process = psutil.Process(int(Path("faults/hung").read_text()))
    Path("faults/hung").unlink()
    return process


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def read_runs_table():
    return pd.read_csv("logs/study/runs.csv")


def send_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def test_study_resumes_after_sigkill_and_sigint(study_directory, start_process):
    for seed, stop_process in ((1, subprocess.Popen.kill), (2, send_ctrl_c)):
        Path(f"faults/hang{seed}").touch()
        process = start_process(COMPARE_COMMAND)
        worker = wait_for_hung_process()
        wait_until(lambda seed=seed: len(read_runs_table()) == seed)
        stop_process(process)
        assert "Traceback" not in process.communicate(timeout=60)[0]
        wait_until(lambda worker=worker: has_exited(worker), timeout=20)
        assert read_runs_table().seed.tolist() == list(range(seed))
    earlier_rows = read_runs_table()

    process = start_process(COMPARE_COMMAND)
    assert "2 of 3 runs are already finished" in process.communicate()[0]
    assert process.returncode == 0
    pd.testing.assert_frame_equal(read_runs_table()[:2], earlier_rows)
    (run_directory,) = Path("logs/study/runs/mine/Faulty-v0").glob("*/seed2")
    result = json.loads((run_directory / "result.json").read_text())
    assert len(result["episode_scores"]) == 40
    assert read_runs_table().score[2] == pytest.approx(sum(result["episode_scores"]) / 40)
    assert result["curve"]
    assert "torch" in result["versions"]
    assert result["cpu_model"] == read_runs_table().cpu_model[2] != ""
    assert A2C.load(run_directory / "a2c/Faulty-v0_1/Faulty-v0.zip").num_timesteps == result["steps"] == 200
    assert Path("logs/study/report.html").exists()


@pytest.mark.parametrize("device", [None, "cuda"])
def test_run_uses_requested_device_or_fails(tmp_path, device):
    study = load_study(agents="a2c", envs="CartPole-v1", steps=100, eval_episodes=1, device=device)
    job = Job(*build_run_specs(study), seed=0)
    if device and not th.cuda.is_available():
        with pytest.raises(RuntimeError, match="no CUDA GPU"):
            train_and_evaluate(job, tmp_path)
    else:
        assert train_and_evaluate(job, tmp_path)["device"] == (device or "cpu")


def test_failed_runs_are_reported_and_remaining_runs_finish(study_directory, start_process):
    Path("faults/crash0").touch()
    Path("faults/raise1").touch()
    process = start_process(COMPARE_COMMAND)
    output = process.communicate()[0]
    assert process.returncode == 1
    assert "seed 0: FAILED: The process exited with code 7" in output
    assert "seed 1: FAILED: RuntimeError: injected fault" in output
    assert read_runs_table().seed.tolist() == [2]
    assert "injected fault" in next(study_directory.rglob("seed1.error.txt")).read_text()


def test_cluster_without_user_files_recovers_from_lost_worker(study_directory, start_process):
    discard_output = {"stdout": subprocess.DEVNULL}
    start_process(
        "dask scheduler --host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0 --scheduler-file dask.json",
        **discard_output,
    )
    wait_until(lambda: Path("dask.json").exists() and Path("dask.json").read_text().strip().endswith("}"))
    address = json.loads(Path("dask.json").read_text())["address"]
    workers = {}
    for name in ("first", "second"):
        Path(name).mkdir()
        options = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
        worker = start_process(f"dask worker {address} {options}", cwd=name, **discard_output)
        workers[worker.pid] = worker

    Path("faults/hang1").touch()
    process = start_process(f"sb3-ring compare project/study.yml --scheduler {address}")
    wait_until(Path("logs/study/study.json").exists)
    shutil.move("project", "moved_project")
    workers[wait_for_hung_process().ppid()].kill()
    output = process.communicate(timeout=150)[0]
    assert process.returncode == 0, output
    assert " left" in output
    assert read_runs_table().seed.tolist() == [0, 1, 2]
    assert len(list(Path("logs").rglob("Faulty-v0.zip"))) == 3


def test_run_is_independent_of_earlier_runs_in_same_worker(tmp_path):
    def get_scores(name, seeds):
        study = load_study(agents="dqn", envs="Compass-v0", seeds=seeds, steps=1500, eval_episodes=3)
        assert run_study(study, tmp_path / name, workers=1) == []
        record = json.loads(next((tmp_path / name).rglob("seed1/result.json")).read_text())
        return record["episode_scores"], record["curve"]

    assert get_scores("after", [0, 1]) == get_scores("alone", [1])


def test_worker_with_different_packages_rejects_job(tmp_path):
    (spec,) = build_run_specs(load_study(agents="a2c", envs="CartPole-v1", steps=10))
    code = replace(spec.code, packages=spec.code.packages | {"numpy": "1.0"})
    with pytest.raises(UserError, match=r"numpy is [\d.]+ instead of 1\.0"):
        _prepare_imports(replace(spec, code=code), tmp_path)


def test_child_environment_omits_dask_allocator_setting(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    assert "MALLOC_TRIM_THRESHOLD_" not in _build_child_environment()
