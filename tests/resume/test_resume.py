"""An interrupted run resumes from its snapshot, and ends with the same weights as an uninterrupted run."""

import multiprocessing
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import load_from_zip_file

from sb3_ringattractor import cli

# Sends a signal to its own process at a timestep, or while the first snapshot after that timestep is being written.
KILL_CALLBACK_SOURCE = """
import os
from stable_baselines3.common.callbacks import BaseCallback
from sb3_ringattractor.resume import sparse_pickle

def send_signal():
    os.kill(os.getpid(), int(os.environ["KILL_SIGNAL"]))

def write_partial_snapshot(value, writer, external_objects):
    writer.write(b"partial")
    writer.file.flush()
    send_signal()

class KillCallback(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == int(os.environ["KILL_TIMESTEP"]):
            sparse_pickle.dump = write_partial_snapshot
            if os.environ["KILL_DURING_WRITE"] == "False":
                send_signal()
        return True
"""
CONFIG_SOURCE = """
from sb3_ringattractor.zoo_configs.dqn import hyperparams
hyperparams["default"] |= {"n_envs": 4, "learning_starts": 100, "batch_size": 16, "buffer_size": 800}
hyperparams["default"]["n_timesteps"] = 800
hyperparams["default"]["callback"] += ["kill_callback.KillCallback", "sb3_ringattractor.policies.PartialResets"]
"""
LAUNCHER_SOURCE = """
import os, sys
from sb3_ringattractor import cli

sys.stdout = sys.stderr = open("output.txt", "w", buffering=1)
sys.argv = argv
os.environ.update(environment)
cli.main()
"""
NORMALIZING_WRAPPERS = ["gymnasium.wrappers.NormalizeReward", "gymnasium.wrappers.NormalizeObservation"]


class CommandResult(NamedTuple):
    exit_code: int
    output: str


def load_final_weights(directory):
    (zip_path,) = (path for path in Path(directory).rglob("*.zip") if path.stem != "best_model")
    _, state_dicts, _ = load_from_zip_file(zip_path)
    return state_dicts["policy"]


def assert_same_weights(actual_directory, expected_directory):
    actual = load_final_weights(actual_directory)
    th.testing.assert_close(actual, load_final_weights(expected_directory), rtol=0, atol=0)


def read_monitor_rows(directory):
    """Return the rows of each Monitor file, without the wall-clock time in the last column."""
    paths = sorted(Path(directory).rglob("*monitor.csv"))
    return [[line.rsplit(",", 1)[0] for line in path.read_text().splitlines()[1:]] for path in paths]


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    """Return a function that runs `sb3-ring` in a new process, in a directory with the config and the callback."""
    monkeypatch.chdir(tmp_path)
    Path("kill_callback.py").write_text(KILL_CALLBACK_SOURCE)
    Path("kill_config.py").write_text(CONFIG_SOURCE)
    # The fork server imports the slow modules once for all the processes.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "rl_zoo3", "scipy.stats"])

    def run_command(*arguments, kill_timestep=0, kill_signal=signal.SIGKILL, during_write=False):
        variables = {
            "argv": ["sb3-ring", *map(str, arguments), "--snapshot-seconds", "0.02"],
            "environment": {
                "KILL_TIMESTEP": str(kill_timestep),
                "KILL_SIGNAL": str(kill_signal),
                "KILL_DURING_WRITE": str(during_write),
            },
        }
        process = context.Process(target=exec, args=(LAUNCHER_SOURCE, variables))
        process.start()
        process.join()
        return CommandResult(process.exitcode, Path("output.txt").read_text())

    return run_command


def test_train_resumes_exactly_after_sigkill_and_sigint(run_cli, tmp_path):
    command = ["train", "--algo", "dqn", "--env", "CartPole-v1", "--conf-file", "kill_config.py", "--eval-freq", "200"]
    assert run_cli(*command, kill_timestep=300).exit_code == -signal.SIGKILL
    assert "Resuming from step" in run_cli(*command, kill_timestep=500, during_write=True).output
    assert "run the same command" in run_cli(*command, kill_timestep=700, kill_signal=signal.SIGINT).output
    assert "Resuming from step 6" in run_cli(*command).output
    (run_directory,) = (tmp_path / "logs" / "dqn").iterdir()
    assert not list(run_directory.glob("snapshot*"))
    seed = (run_directory / "CartPole-v1" / "args.yml").read_text().split("- seed\n")[1].split()[1]
    assert run_cli(*command, "--seed", seed, "-f", "uninterrupted").exit_code == 0
    assert_same_weights(run_directory, tmp_path / "uninterrupted")
    assert read_monitor_rows(run_directory) == read_monitor_rows(tmp_path / "uninterrupted")


def test_compare_resumes_exactly_after_sigkill(run_cli, tmp_path):
    command = ["compare", "--agents", "dqn:kill_config.py", "--envs", "CartPole-v1", "--seeds", "1"]
    command += ["--eval-episodes", "2"]
    resumed_directory = tmp_path / "resumed"
    uninterrupted_directory = tmp_path / "uninterrupted"
    assert run_cli(*command, "--out", resumed_directory, kill_timestep=600).exit_code == 1
    # A run that restarted from scratch would be killed at timestep 200.
    assert run_cli(*command, "--out", resumed_directory, kill_timestep=200).exit_code == 0
    assert run_cli(*command, "--out", uninterrupted_directory).exit_code == 0
    assert_same_weights(resumed_directory, uninterrupted_directory)
    assert (resumed_directory / "curves.csv").read_text() == (uninterrupted_directory / "curves.csv").read_text()
    assert not (resumed_directory / ".snapshots").exists()


@pytest.mark.parametrize(
    ("algo", "env_id", "step_count", "hyperparams"),
    [
        ("online", "RatBox-v0", 600, []),
        ("a2c", "CartPole-v1", 800, ["frame_stack:2", "normalize:True"]),
        ("online", "CartPole-v1", 300, [f"env_wrapper:{NORMALIZING_WRAPPERS}"]),
        ("ppo_recurrent", "CueRecall-v0", 800, []),
        ("bdqn_ctrnn", "Compass-v0", 400, ["learning_starts:100", "posterior_interval:96"]),
        ("dqn", "MsPacmanNoFrameskip-v4", 100, ["learning_starts:20", "batch_size:4", "buffer_size:500"]),
        ("decqn", "Pendulum-v1", 160, ["learning_starts:20", "batch_size:4", "exploration_persistence:0.9"]),
        ("efficientzero", "CartPole-v1", 80, ["learning_starts:20", "batch_size:4"]),
    ],
)
def test_each_algorithm_resumes_exactly(algo, env_id, step_count, hyperparams, tmp_path, monkeypatch, capsys):
    original_on_step = BaseCallback.on_step
    arguments = ["--algo", algo, "--env", env_id, "-n", str(step_count), "--seed", "1"]
    arguments += ["--eval-freq", "-1", "--snapshot-seconds", "0", "--verbose", "0"]
    if hyperparams:
        arguments += ["-params", *hyperparams]

    def run_training(directory_name, interrupt_timestep=np.inf):
        def on_step(callback):
            if callback.model.num_timesteps > interrupt_timestep:
                raise KeyboardInterrupt
            return original_on_step(callback)

        monkeypatch.setattr(BaseCallback, "on_step", on_step)
        monkeypatch.setattr(sys, "argv", ["train", "-f", str(tmp_path / directory_name), *arguments])
        cli.train()

    with pytest.raises(SystemExit):
        run_training("resumed", interrupt_timestep=0.7 * step_count)
    run_training("resumed")
    run_training("uninterrupted")
    output = capsys.readouterr().out
    assert output.count("Resuming from step") == 1
    assert "did not repeat" not in output
    assert_same_weights(tmp_path / "resumed", tmp_path / "uninterrupted")
