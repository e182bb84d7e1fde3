"""The final evaluation of a run, and its environment seeds."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_util import make_vec_env

from sb3_ringattractor import BayesianDQN
from sb3_ringattractor.resume.snapshot_file import SnapshotCodec
from sb3_ringattractor.studies import evaluation
from sb3_ringattractor.studies.episodes import EpisodeEndWrapper
from sb3_ringattractor.studies.evaluation import evaluate_model
from sb3_ringattractor.studies.job import Job
from sb3_ringattractor.studies.plan import build_run_specs
from sb3_ringattractor.studies.run import train_and_evaluate
from sb3_ringattractor.studies.seeds import get_evaluation_seeds, get_training_seeds
from sb3_ringattractor.studies.study import load_study

FIRST_EVALUATION_SEED = get_evaluation_seeds(0, 1).start


class EndlessEnv(gym.Env):
    """Gives a reward of 1 per step, never terminates, and records its seeds and actions."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    instances = []  # noqa: RUF012
    interrupt_evaluation = False

    def __init__(self):
        self.action_space = gym.spaces.Discrete(8)
        self.seed = None
        self.actions = []
        self.instances.append(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed = self.seed if seed is None else seed
        if self.interrupt_evaluation and self.seed >= FIRST_EVALUATION_SEED:
            raise KeyboardInterrupt
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.actions.append(int(action))
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), 1.0, False, False, {}


@pytest.fixture(autouse=True)
def register_endless_env(monkeypatch):
    monkeypatch.setitem(gym.registry, "Endless-v0", gym.envs.registration.EnvSpec("Endless-v0", EndlessEnv))
    monkeypatch.setattr(EndlessEnv, "instances", [])
    monkeypatch.setattr(evaluation, "MAX_EPISODE_STEPS", 50)


def run_job(directory, seed=0, env="Endless-v0", snapshot_path=None, **hyperparams):
    agent = {"config": "zoo:a2c", "hyperparams": {"n_envs": 2} | hyperparams}
    (spec,) = build_run_specs(load_study(agents=[agent], envs=[env], steps=200, eval_episodes=3))
    return train_and_evaluate(Job(spec, seed, snapshot_path, SnapshotCodec(b"test key", {})), directory)


def make_time_limit(steps):
    return [{"gymnasium.wrappers.TimeLimit": {"max_episode_steps": steps}}]


def make_endless_envs(seeds, wrapper):
    EndlessEnv.instances.clear()
    return make_vec_env(EndlessEnv, len(seeds), wrapper_class=wrapper)


def record_actions(model, seeds):
    evaluate_model(model, make_endless_envs, seeds, deterministic=False)
    return np.array([env.actions for env in EndlessEnv.instances])


def test_evaluation_caps_episodes_without_time_limit(tmp_path):
    result = run_job(tmp_path)
    assert result["episode_scores"] == [50] * 3
    assert result["capped_episodes"] == 3


def test_time_limit_above_cap_is_not_shortened(tmp_path):
    result = run_job(tmp_path, env={"id": "Endless-v0", "kwargs": {"max_episode_steps": 70}})
    assert result["episode_scores"] == [70] * 3
    assert result["capped_episodes"] == 0


def test_episodes_ended_by_wrapper_count_with_raw_returns(tmp_path):
    clip_reward = {"gymnasium.wrappers.ClipReward": {"max_reward": 0.5}}
    result = run_job(tmp_path, env_wrapper=[*make_time_limit(20), clip_reward])
    assert result["episode_scores"] == [20] * 3
    assert result["curve"] == [(step, 20) for step in range(20, 200, 40)]


def test_episode_terminated_by_custom_wrapper_counts():
    class TerminateWrapper(gym.Wrapper):
        def step(self, action):
            observation, reward, *_ = self.env.step(action)
            return observation, reward, len(self.unwrapped.actions) == 7, False, {}

    def make_envs(seeds, wrapper):
        return make_endless_envs(seeds, lambda env: wrapper(TerminateWrapper(env)))

    assert evaluate_model(A2C("MlpPolicy", EndlessEnv()), make_envs, range(2), True) == [(7, False)] * 2


def test_time_limit_wrapper_and_kwarg_give_equal_results(tmp_path):
    from_wrapper = run_job(tmp_path, env="CartPole-v1", env_wrapper=make_time_limit(15))
    from_kwarg = run_job(tmp_path, env={"id": "CartPole-v1", "kwargs": {"max_episode_steps": 15}})
    for key in ("episode_scores", "curve", "terminal_reward"):
        assert from_wrapper[key] == from_kwarg[key]


def test_lost_life_does_not_end_episode():
    env = make_vec_env("BreakoutNoFrameskip-v4", seed=0, wrapper_class=lambda env: EpisodeEndWrapper(AtariWrapper(env)))
    env.reset()
    episode_ends = []
    while len(episode_ends) < 5:
        _, _, (done,), (info,) = env.step(np.array([1]))
        if done:
            episode_ends.append("episode" in info)
    assert episode_ends == [False] * 4 + [True]


def test_epsilon_is_sampled_independently_per_episode(monkeypatch):
    monkeypatch.setattr(evaluation, "EPSILON", 0.3)
    monkeypatch.setattr(evaluation, "MAX_EPISODE_STEPS", 400)
    model = DQN("MlpPolicy", EndlessEnv(), buffer_size=1)
    model.exploration_rate = 1.0
    model.policy._predict = lambda observations, deterministic: th.zeros(len(observations), dtype=th.long)
    actions = record_actions(model, range(6))
    assert (actions != 0).mean() == pytest.approx(0.3 * 7 / 8, abs=0.03)
    assert np.abs(np.corrcoef(actions != 0)[np.triu_indices(6, 1)]).max() < 0.2
    assert record_actions(model, range(4, 5)).tolist() == [actions[4].tolist()]


def test_bayesian_dqn_evaluation_ignores_posterior_sample():
    model = BayesianDQN("MlpPolicy", EndlessEnv(), buffer_size=1, seed=0)
    expected = record_actions(model, range(2))
    model.policy.draw.normal_(std=100)
    assert record_actions(model, range(2)).tolist() == expected.tolist()


def test_results_follow_seed_order_across_batches(monkeypatch):
    monkeypatch.setattr(evaluation, "_BATCH_SIZE", 3)
    model = A2C("MlpPolicy", "CartPole-v1", seed=0)

    def make_envs(seeds, wrapper):
        return make_vec_env("CartPole-v1", len(seeds), wrapper_class=wrapper)

    evaluate = partial(evaluate_model, model, make_envs, deterministic=True)
    expected = [evaluate(range(seed, seed + 1))[0] for seed in range(5)]
    assert len(set(expected)) > 1
    assert evaluate(range(5)) == expected


@pytest.mark.parametrize("stop_early", [False, True])
def test_interrupted_evaluation_resumes_without_training(tmp_path, monkeypatch, stop_early):
    hyperparams = {"env_wrapper": make_time_limit(20), "normalize": True}
    if stop_early:
        hyperparams["callback"] = [
            {"stable_baselines3.common.callbacks.StopTrainingOnMaxEpisodes": {"max_episodes": 2}}
        ]
    expected = run_job(tmp_path / "expected", **hyperparams)
    with monkeypatch.context() as patch:
        patch.setattr(EndlessEnv, "interrupt_evaluation", True)
        with pytest.raises(KeyboardInterrupt):
            run_job(tmp_path / "interrupted", snapshot_path=tmp_path / "snapshot.pkl", **hyperparams)

    monkeypatch.setattr(A2C, "train", lambda _: pytest.fail("The resumed run called A2C.train"))
    actual = run_job(tmp_path / "actual", snapshot_path=tmp_path / "snapshot.pkl", **hyperparams)
    for key in ("steps", "episode_scores", "curve"):
        assert actual[key] == expected[key]
    weights = [A2C.load(next((tmp_path / name).rglob("*.zip"))).policy.state_dict() for name in ("actual", "expected")]
    th.testing.assert_close(*weights, rtol=0, atol=0)


def test_runs_share_no_environment_seed(tmp_path):
    for seed in range(3):
        run_job(tmp_path, seed, n_envs=4)
    seeds = [env.seed for env in EndlessEnv.instances if env.actions]
    assert len(set(seeds)) == len(seeds) == 3 * (4 + 3)


def test_large_run_seeds_give_disjoint_32_bit_seeds():
    run_seeds = [0, 1, 2**27, 2**30, 2**31 - 1, 1234567890]
    seeds = [seed for run in run_seeds for seed in (*get_training_seeds(run, 16), *get_evaluation_seeds(run, 32))]
    assert len(set(seeds)) == len(run_seeds) * (16 + 32)
    assert max(seeds) < 2**32
