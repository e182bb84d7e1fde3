import pickle

import ale_py  # noqa: F401
import cv2
import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor

from sb3_ringattractor.wrappers import Atari100KWrapper, NamedActions


def resize_frame(frame):
    return cv2.resize(frame, (84, 84), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("env_id", ["BoxingNoFrameskip-v4", "ALE/Boxing-v5", "Boxing-v0"])
def test_every_id_matches_reference_preprocessing(env_id):
    env = Atari100KWrapper(gym.make(env_id), noop_max=0)
    reference_env = gym.make("BoxingNoFrameskip-v4", obs_type="grayscale")
    frames = [resize_frame(reference_env.reset(seed=3)[0])] * 4
    np.testing.assert_array_equal(env.reset(seed=3)[0], frames)
    for action in np.random.default_rng(0).integers(18, size=150):
        raw_frames, raw_rewards, *_ = zip(*(reference_env.step(action) for _ in range(4)), strict=True)
        frames.append(resize_frame(np.maximum(raw_frames[2], raw_frames[3])))
        observation, reward, *_ = env.step(action)
        np.testing.assert_array_equal(observation, frames[-4:])
        assert reward == sum(raw_rewards)
    assert env.unwrapped.ale.getInt("max_num_frames_per_episode") == 108_000


def test_reset_takes_1_to_30_noops_and_never_fires():
    env = Atari100KWrapper(gym.make("ALE/Breakout-v5"))
    env.reset(seed=0)
    noop_counts = [env.reset()[1]["episode_frame_number"] for _ in range(30)]
    assert len(set(noop_counts)) > 10
    assert 1 <= min(noop_counts) <= max(noop_counts) <= 30
    assert not any(env.step(0)[4]["life_lost"] for _ in range(150))  # no ball is in play


@pytest.mark.parametrize("clip_reward", [False, True])
def test_episode_spans_all_lives_and_monitor_records_raw_score(clip_reward):
    env = Atari100KWrapper(Monitor(gym.make("ALE/MsPacman-v5")), clip_reward=clip_reward)
    env.reset(seed=0)
    rewards = []
    life_lost_flags = []
    terminated = False
    while not terminated:
        _, reward, terminated, _, info = env.step(3)
        rewards.append(reward)
        life_lost_flags.append(info["life_lost"])
    assert life_lost_flags.count(True) == 3
    assert info["episode"]["r"] == sum(rewards) * (10 if clip_reward else 1) > 0


def test_frame_limit_truncates_episode():
    env = Atari100KWrapper(gym.make("ALE/Pong-v5", max_num_frames_per_episode=38), noop_max=0)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(10)] == [(False, False)] * 9 + [(False, True)]


def test_spec_rebuilds_wrapper_and_pickle_preserves_action_names():
    env = gym.make(Atari100KWrapper(gym.make("ALE/Freeway-v5"), noop_max=7).spec)
    assert env.noop_max == 7
    assert pickle.loads(pickle.dumps(env.action_space)).action_names == ("NOOP", "UP", "DOWN")


def test_unsupported_env_raises_descriptive_error():
    with pytest.raises(TypeError, match="needs an ALE game"):
        Atari100KWrapper(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="plain result"):
        Atari100KWrapper(Atari100KWrapper(gym.make("ALE/Pong-v5")))
    with pytest.raises(ValueError, match='obs_type="ram"'):
        Atari100KWrapper(gym.make("ALE/Pong-v5", obs_type="ram"))
    with pytest.raises(ValueError, match="3 action names for 2"):
        NamedActions(gym.make("CartPole-v1"), ["LEFT", "RIGHT", "UP"])
