import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor.buffers import FrameReplayBuffer, ReturnSchedule

GAMMA = 0.9


def make_image_space(depth, height=6, width=5):
    return spaces.Box(0, 255, (depth, height, width), np.uint8)


class TransitionStream:
    """Generates one environment's transitions, with every kind of episode end, and is the naive reference buffer."""

    def __init__(self, rng, depth, new_frames, zero_padded):
        self.rng = rng
        self.depth = depth
        self.new_frames = new_frames
        self.zero_padded = zero_padded
        self.steps = []
        self.reset()

    def sample_frames(self):
        return self.rng.integers(256, size=(self.new_frames, 6, 5), dtype=np.uint8)

    def reset(self):
        self.obs = np.tile(self.sample_frames(), (self.depth // self.new_frames, 1, 1))
        if self.zero_padded:
            self.obs[: -self.new_frames] = 0

    def step(self):
        event = self.rng.choice(["none", "still", "end", "truncate", "life", "reset"], p=[0.5, 0.2, *[0.075] * 4])
        new = self.obs[-self.new_frames :] if event == "still" else self.sample_frames()
        step = {
            "obs": self.obs,
            "next_obs": np.concatenate([self.obs[self.new_frames :], new]),
            "action": self.rng.integers(5),
            "reward": self.rng.normal(),
            "done": event in ("end", "truncate"),
            "infos": {"TimeLimit.truncated": event == "truncate", "life_lost": event == "life"},
            "event": event,
        }
        self.steps.append(step)
        self.obs = step["next_obs"]
        if event in ("end", "truncate", "reset"):
            self.reset()
        return step

    def get_transition(self, start, n_steps, atari):
        total = 0
        for count, step in enumerate(self.steps[start : start + n_steps], start=1):
            total += GAMMA ** (count - 1) * (np.sign(step["reward"]) if atari else step["reward"])
            terminal = step["event"] == "end" or (atari and step["event"] == "life")
            if terminal or step["event"] in ("truncate", "reset"):
                break
        return self.steps[start]["obs"], self.steps[start]["action"], step["next_obs"], terminal, total, GAMMA**count


@settings(max_examples=150)
@given(
    rows=st.integers(1, 25),
    n_added=st.integers(1, 80),
    n_envs=st.integers(1, 3),
    n_steps=st.integers(1, 6),
    stacking=st.sampled_from([(4, 1), (1, 1), (2, 1), (3, 3), (6, 3), (4, 4)]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    seed=st.integers(0, 999),
)
def test_samples_match_naive_buffer(rows, n_added, n_envs, n_steps, stacking, flags, seed):
    zero_padded, atari, as_vector = flags
    space = spaces.Box(-1, 256, (stacking[0], 6, 5)) if as_vector else make_image_space(stacking[0])
    options = {"n_steps": n_steps, "gamma": GAMMA, "clip_reward": atari, "terminal_on_life_loss": atari}
    buffer = FrameReplayBuffer(rows * n_envs, space, spaces.Discrete(5), "cpu", n_envs, **options)
    streams = [TransitionStream(np.random.default_rng([seed, env]), *stacking, zero_padded) for env in range(n_envs)]
    for _ in range(n_added):
        steps = [stream.step() for stream in streams]
        buffer.add(**{key: np.array([step[key] for step in steps]) for key in steps[0] if key != "event"})
    buffer = pickle.loads(pickle.dumps(buffer))

    assert buffer.size() == min(rows, n_added)
    for start in range(n_added - buffer.size(), n_added):
        batch = buffer._get_samples(start % rows * n_envs + np.arange(n_envs))
        for env, stream in enumerate(streams):
            for actual, expected in zip(batch, stream.get_transition(start, n_steps, atari), strict=True):
                np.testing.assert_allclose(actual[env], expected, atol=1e-5)


def add_transition(buffer, obs, next_obs, done=False):
    buffer.add(obs, next_obs, np.zeros(1), np.ones(1), np.array([done]), [{}])


@pytest.mark.parametrize("depth", [4, 3])
def test_shifts_are_crops_of_the_edge_padded_image(depth):
    space = make_image_space(depth, 9, 11)
    space.seed(0)
    np.random.seed(0)
    image = space.sample()
    buffer = FrameReplayBuffer(1, space, spaces.Discrete(2), "cpu", max_shift=2)
    add_transition(buffer, image[None], image[None])
    padded = np.pad(image, ((0, 0), (2, 2), (2, 2)), mode="edge")
    crops = {padded[:, y : y + 9, x : x + 11].tobytes() for y in range(5) for x in range(5)}
    batch = buffer.sample(500)
    assert {sample.numpy().tobytes() for sample in batch.observations} == crops
    assert not batch.observations.equal(batch.next_observations)


def test_each_frame_is_stored_once():
    assert FrameReplayBuffer(100_000, make_image_space(4, 84, 84), spaces.Discrete(18)).nbytes < 0.8e9
    buffer = FrameReplayBuffer(1000, make_image_space(4), spaces.Discrete(2))
    before = buffer.nbytes
    frames = np.random.default_rng(0).integers(256, size=(4000, 6, 5), dtype=np.uint8)
    for step in range(3000):
        start = step + step // 100 * 10
        add_transition(
            buffer, frames[None, start : start + 4], frames[None, start + 1 : start + 5], done=step % 100 == 99
        )
    assert buffer.nbytes == before


def test_dict_observations_round_trip():
    space = spaces.Dict(image=make_image_space(2), position=spaces.Box(0, 1, (3,)), room=spaces.Discrete(1000), seed=0)
    buffer = FrameReplayBuffer(10, space, spaces.Discrete(2), "cpu", n_steps=2, gamma=0.5)
    observations = [{key: np.array([value]) for key, value in space.sample().items()} for _ in range(3)]
    add_transition(buffer, observations[0], observations[1])
    add_transition(buffer, observations[1], observations[2])
    batch = buffer._get_samples(np.array([0]))
    assert (batch.rewards.item(), batch.discounts.item()) == (1.5, 0.25)
    for key in space:
        np.testing.assert_array_equal(batch.observations[key].ravel(), observations[0][key].ravel())
        np.testing.assert_array_equal(batch.next_observations[key].ravel(), observations[2][key].ravel())


def test_samples_match_sb3_buffer_under_vec_normalize():
    def collect_batch(buffer_class):
        env = VecNormalize(make_vec_env("CartPole-v1", seed=0))
        model = DQN("MlpPolicy", env, learning_starts=999, replay_buffer_class=buffer_class, seed=0).learn(100)
        return model.replay_buffer._get_samples(np.arange(100), env)

    frame_batch = collect_batch(FrameReplayBuffer)
    stock_batch = collect_batch(None)
    assert frame_batch.discounts is None  # so DQN uses its own gamma
    for actual, expected in zip(frame_batch[:5], stock_batch[:5], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_n_steps_without_gamma_raises_value_error():
    with pytest.raises(ValueError, match="gamma"):
        FrameReplayBuffer(10, make_image_space(4), spaces.Discrete(2), n_steps=3)


def test_schedule_anneals_to_the_models_gamma():
    model = DQN("MlpPolicy", gym.make("CartPole-v1"), gamma=0.9, train_freq=1, replay_buffer_class=FrameReplayBuffer)
    settings_by_step = []
    model.replay_buffer.add = lambda *_: settings_by_step.append(
        (model.replay_buffer.n_steps, model.replay_buffer.gamma)
    )
    model.learn(100, ReturnSchedule(n_steps=2, initial_n_steps=8, initial_gamma=0.6))
    np.testing.assert_allclose(
        [settings_by_step[0], settings_by_step[25], settings_by_step[50], settings_by_step[99]],
        [(8, 0.6), (4, 0.8), (2, 0.9), (2, 0.9)],
    )


@pytest.mark.parametrize(
    ("reward_interval", "expected_n_steps", "expected_gamma"),
    [(1, 4, 0.9), (40, 4, 0.9), (160, 8, 0.95), (10**6, 20, 0.98)],
)
def test_sparse_rewards_lengthen_the_horizon(reward_interval, expected_n_steps, expected_gamma):
    step_indices = itertools.count(1)
    env = make_vec_env(
        "CartPole-v1",
        n_envs=4,
        wrapper_class=gym.wrappers.TransformReward,
        wrapper_kwargs={"func": lambda _: -float(next(step_indices) % reward_interval == 0)},
    )
    model = DQN("MlpPolicy", env, gamma=0.9, learning_starts=10**6, replay_buffer_class=FrameReplayBuffer)
    model.learn(4000, ReturnSchedule(n_steps=4, max_horizon_factor=5))
    assert model.replay_buffer.n_steps == expected_n_steps
    assert model.replay_buffer.gamma == pytest.approx(expected_gamma, abs=0.002)


@pytest.mark.parametrize(("handle_timeout_termination", "expected_done"), [(True, 0), (False, 1)])
def test_truncation_is_terminal_only_if_timeouts_are_not_handled(handle_timeout_termination, expected_done):
    space = spaces.Box(0, 1, (1,))
    buffer = FrameReplayBuffer(4, space, spaces.Discrete(2), handle_timeout_termination=handle_timeout_termination)
    buffer.add(np.zeros((1, 1)), np.ones((1, 1)), np.zeros(1), np.zeros(1), [True], [{"TimeLimit.truncated": True}])
    assert buffer.sample(1).dones.item() == expected_done
