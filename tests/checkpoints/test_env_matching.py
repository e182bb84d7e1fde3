"""An environment, given to `load_checkpoint` or `set_env`, never changes how a loaded agent acts."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import FakeImageEnv, SimpleMultiObsEnv
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor import load_checkpoint
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.policies import RingActorCriticPolicy


def load_then_set_env(path, env):
    model = load_checkpoint(path)
    model.set_env(env)
    return model


@pytest.fixture(params=[load_checkpoint, load_then_set_env])
def load_with_env(request):
    return request.param


def make_env_with_attribute(name, value):
    env = gym.make("CartPole-v1")
    setattr(env.observation_space if name == "periods" else env.action_space, name, value)
    return env


@pytest.mark.parametrize(
    ("name", "stored", "equivalent", "different"),
    [
        ("action_angles", (0.1, None), [np.float32(0.1), None], (None, 0.1)),
        ("action_angles", (0.1, 2), np.array([0.1, 2]), (2, 0.1)),
        ("action_names", ("LEFT", "RIGHT"), np.array(["LEFT", "RIGHT"]), ("RIGHT", "LEFT")),
        ("primitives", ((1,), (-1,)), [[1.0], [-1.0]], ((1,), (0,), (-1,))),
        ("periods", (None, None, 6, None), [None, None, 6.0, None], (None, None, 3, None)),
    ],
)
def test_declared_attribute_must_match(name, stored, equivalent, different, load_with_env, write_checkpoint):
    path = write_checkpoint(A2C("MlpPolicy", make_env_with_attribute(name, stored)))
    with pytest.raises(CheckpointError, match=name):
        load_with_env(path, make_env_with_attribute(name, different))
    for env in (make_env_with_attribute(name, equivalent), gym.make("CartPole-v1")):
        model = load_with_env(path, env)
        assert getattr(model.observation_space if name == "periods" else model.action_space, name) == stored


def test_new_head_follows_new_angles_after_saving_without_env(write_checkpoint):
    original = A2C(
        RingActorCriticPolicy, VecNormalize(make_vec_env(lambda: make_env_with_attribute("action_angles", (0, 1))))
    )
    path = write_checkpoint(load_checkpoint(write_checkpoint(original.learn(5))))
    with pytest.raises(CheckpointError, match="requires env"):
        load_checkpoint(path, new_head=True)
    model = load_checkpoint(path, make_env_with_attribute("action_angles", (2, 3)), new_head=True)
    assert model.policy.make_layout().angles == (2, 3)
    assert model.num_timesteps == 0
    assert np.array_equal(model.get_env().obs_rms.mean, original.get_env().obs_rms.mean)
    with pytest.raises(CheckpointError, match="action_angles"):
        model.set_env(make_env_with_attribute("action_angles", (0, 1)))


def test_caller_vec_normalize_gets_stored_settings_and_is_frozen(load_with_env, write_checkpoint):
    expected = VecNormalize(make_vec_env("CartPole-v1"), clip_obs=1, epsilon=0.1, clip_reward=0.01)
    path = write_checkpoint(A2C("MlpPolicy", expected).learn(20))
    actual = VecNormalize(make_vec_env("CartPole-v1"))
    load_with_env(path, actual).learn(10)
    observation = np.array([0.01, 0.02, 5, -5])
    assert np.array_equal(actual.normalize_obs(observation), expected.normalize_obs(observation))
    assert actual.normalize_reward(np.ones(1)) == expected.normalize_reward(np.ones(1))


@pytest.mark.parametrize(("stored_norm_obs", "caller_norm_obs"), [(None, True), (False, True), (True, False)])
def test_other_observation_normalization_is_rejected(stored_norm_obs, caller_norm_obs, load_with_env, write_checkpoint):
    env = make_vec_env("CartPole-v1")
    path = write_checkpoint(
        A2C("MlpPolicy", env if stored_norm_obs is None else VecNormalize(env, norm_obs=stored_norm_obs))
    )
    caller_env = VecNormalize(make_vec_env("CartPole-v1"), norm_obs=caller_norm_obs)
    with pytest.raises(CheckpointError, match="its VecNormalize"):
        load_with_env(path, caller_env)
    assert caller_env.training


def test_second_vec_normalize_is_rejected(write_checkpoint):
    inner = VecNormalize(make_vec_env("CartPole-v1"))
    with pytest.raises(CheckpointError, match="more than one"):
        load_checkpoint(write_checkpoint(A2C("MlpPolicy", inner)), VecNormalize(inner))
    with pytest.raises(CheckpointError, match="second layer"):
        write_checkpoint(A2C("MlpPolicy", VecNormalize(inner)))


@pytest.mark.parametrize(
    ("make_env", "norm_obs_keys"),
    [(lambda: FakeImageEnv(screen_height=6, screen_width=5), None), (SimpleMultiObsEnv, ["vec"])],
)
def test_image_and_dict_normalization_is_restored(make_env, norm_obs_keys, load_with_env, write_checkpoint):
    env = VecNormalize(make_vec_env(make_env), norm_obs_keys=norm_obs_keys)
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    model = A2C(policy, env, policy_kwargs={"net_arch": [], "ortho_init": False}).learn(5)
    loaded = load_with_env(write_checkpoint(model), make_env()).learn(5)
    observation = env.get_original_obs()
    np.testing.assert_equal(loaded.get_vec_normalize_env().normalize_obs(observation), env.normalize_obs(observation))
