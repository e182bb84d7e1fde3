import random

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.save_util import load_from_zip_file

from sb3_ringattractor.resume.snapshot_file import SnapshotCodec
from sb3_ringattractor.studies.episodes import EpisodeLog
from sb3_ringattractor.studies.job import Job
from sb3_ringattractor.studies.plan import build_run_specs
from sb3_ringattractor.studies.run import train_and_evaluate
from sb3_ringattractor.studies.study import load_study

OFF_POLICY = {
    "n_envs": 2,
    "learning_starts": 60,
    "buffer_size": 200,
    "batch_size": 4,
    "train_freq": 5,
    "gradient_steps": 1,
}
ON_POLICY = {"n_envs": 2, "n_steps": 5}


class GlobalRandomEnv(CartPoleEnv):
    """Its rewards use every global generator, and its instances share one action space."""

    shared_action_space = gym.spaces.Discrete(2)

    def __init__(self):
        super().__init__()
        self.action_space = self.shared_action_space

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + random.random() + np.random.random() + th.rand(()).item(), *rest


@pytest.fixture(autouse=True)
def register_global_random_env(monkeypatch):
    spec = EnvSpec("GlobalRandom-v0", GlobalRandomEnv, max_episode_steps=12)
    monkeypatch.setitem(gym.registry, spec.id, spec)


def run_job(directory, config, hyperparams, steps, eval_points, snapshot_seconds=None):
    """Return the run's record and its final weights. A run in the same `directory` resumes from the last snapshot."""
    agent = {"config": config, "hyperparams": hyperparams}
    study = load_study(agents=[agent], envs="GlobalRandom-v0", steps=steps, eval_episodes=2, eval_points=eval_points)
    directory.mkdir(exist_ok=True)
    job = Job(*build_run_specs(study), 0, directory / "snapshot.pkl", SnapshotCodec(b"test key", {}), snapshot_seconds)
    record = train_and_evaluate(job, directory)
    _, state_dicts, _ = load_from_zip_file(next(directory.rglob("*.zip")))
    return record, state_dicts["policy"]


@pytest.mark.parametrize(
    ("config", "hyperparams", "steps"),
    [
        ("dqn", OFF_POLICY, 120),
        ("bdqn_ctrnn", OFF_POLICY, 120),
        ("efficientzero", OFF_POLICY | {"n_simulations": 2}, 120),
        ("a2c", ON_POLICY, 120),
        ("ppo_recurrent", ON_POLICY | {"batch_size": 10, "n_epochs": 1}, 60),
        ("online", {}, 300),
    ],
)
def test_periodic_evaluation_does_not_change_training(tmp_path, config, hyperparams, steps):
    expected, expected_weights = run_job(tmp_path / "expected", config, hyperparams, steps, eval_points=0)
    actual, actual_weights = run_job(tmp_path / "actual", config, hyperparams, steps, eval_points=3)
    th.testing.assert_close(actual_weights, expected_weights, rtol=0, atol=0)
    for key in ("curve", "episode_scores"):
        assert actual[key] == expected[key]
    assert "evaluations" not in expected
    assert [step for step, _ in actual["evaluations"]] == [steps // 3, 2 * steps // 3, steps]
    assert actual["evaluations"][-1] == (steps, actual["score"])


def test_points_within_one_rollout_give_one_evaluation(tmp_path):
    record, _ = run_job(tmp_path, "a2c", ON_POLICY, steps=25, eval_points=20)
    assert [step for step, _ in record["evaluations"]] == [10, 20, 30]


def test_resumed_run_has_same_evaluations(tmp_path, monkeypatch, capsys):
    def raise_at_step_76(callback):
        if callback.model.num_timesteps == 76:
            raise RuntimeError("injected fault")
        return record_episodes(callback)

    record_episodes = EpisodeLog._on_step
    expected, _ = run_job(tmp_path / "expected", "a2c", ON_POLICY, steps=120, eval_points=4)
    with monkeypatch.context() as patch:
        patch.setattr(EpisodeLog, "_on_step", raise_at_step_76)
        with pytest.raises(RuntimeError, match="injected fault"):
            run_job(tmp_path / "actual", "a2c", ON_POLICY, steps=120, eval_points=4, snapshot_seconds=0)
    actual, _ = run_job(tmp_path / "actual", "a2c", ON_POLICY, steps=120, eval_points=4)
    assert "Resuming from step 70" in capsys.readouterr().out
    assert actual["evaluations"] == expected["evaluations"]
    assert len(actual["evaluations"]) == 4
