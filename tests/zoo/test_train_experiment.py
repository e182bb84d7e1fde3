"""Which unfinished run `sb3-ring train` resumes."""

import pickle
import sys
from pathlib import Path

import pytest
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ringattractor import cli

CONFIG_SOURCE = """
import local_constants
hyperparams = {"default": {"policy": "MlpPolicy", "n_timesteps": 20, "n_steps": 5}}
"""
REGISTRATION_SOURCE = """
import gymnasium as gym
gym.register("Local-v0", "local_entry_point:CartPoleEnv", max_episode_steps=9)
"""
FIRST_RUN = Path("logs/a2c/Local-v0_1")


@pytest.fixture
def run_train(project_directory, monkeypatch, capsys):
    """Runs the command in this process, and returns its output. With `interrupt`, it stops as on Ctrl-C."""
    Path("config.py").write_text(CONFIG_SOURCE)
    Path("local_constants.py").write_text("")
    Path("local_envs.py").write_text(REGISTRATION_SOURCE)
    Path("local_entry_point.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv")
    command = "train --algo a2c --env Local-v0 --gym-packages local_envs -conf config.py --eval-freq -1 --verbose 0"

    def raise_at_step_12(callback):
        if callback.model.num_timesteps == 12:
            raise KeyboardInterrupt
        return True

    def run_command(*flags, interrupt=False):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", [*command.split(), "--snapshot-seconds", "0", *flags])
            if interrupt:
                patch.setattr(BaseCallback, "on_step", raise_at_step_12)
                with pytest.raises(SystemExit, match="Interrupted"):
                    cli.train()
            else:
                cli.train()
        return capsys.readouterr().out

    return run_command


@pytest.mark.parametrize("file_name", ["config.py", "local_constants.py", "local_envs.py", "local_entry_point.py"])
def test_edit_starts_new_run_and_reverting_it_resumes(run_train, file_name):
    run_train(interrupt=True)
    source = Path(file_name).read_text()
    Path(file_name).write_text(f"{source}\nEDITED = True")
    output = run_train()
    assert f"Not resuming {FIRST_RUN}, because it was written by different code (changed: {file_name})" in output
    assert "Resuming from" not in output
    Path(file_name).write_text(source)
    assert "Resuming from step 10" in run_train()


def test_finished_fresh_run_does_not_revive_abandoned_run(run_train):
    run_train(interrupt=True)
    run_train("--fresh", interrupt=True)
    assert "Resuming from step 10\nSaving to logs/a2c/Local-v0_2" in run_train()
    assert "Resuming" not in run_train()
    assert (FIRST_RUN / "snapshot.pkl").exists()


@pytest.mark.parametrize(
    ("file_name", "modify", "reason"),
    [
        ("snapshot.pkl", lambda content: content[:-1], "it is corrupt"),
        ("snapshot.pkl", lambda content: content.replace(b'"format": 1', b'"format": 2', 1), "it has format 2"),
        ("snapshot.pkl", lambda _: pickle.dumps({}), "it has no format version"),
        ("unfinished.json", lambda _: b'{"key": "0", "seed": 0}', "it was written by an earlier release"),
    ],
)
def test_unloadable_snapshot_is_reported_and_left_unmodified(run_train, file_name, modify, reason):
    run_train(interrupt=True)
    (FIRST_RUN / file_name).write_bytes(modify((FIRST_RUN / file_name).read_bytes()))
    snapshot = (FIRST_RUN / "snapshot.pkl").read_bytes()
    assert f"Not resuming {FIRST_RUN}, because {reason}" in run_train()
    assert (FIRST_RUN / "snapshot.pkl").read_bytes() == snapshot


def test_vecnormalize_pickle_in_working_directory_is_not_loaded(run_train):
    Path("Local-v0").mkdir()
    Path("Local-v0/vecnormalize.pkl").write_bytes(b"not a pickle")
    assert "Saving to" in run_train()
