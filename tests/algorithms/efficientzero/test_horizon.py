import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_ringattractor import EfficientZero, load_checkpoint, save_checkpoint
from sb3_ringattractor.buffers import ReturnSchedule

GAMMA = 0.9
TD_STEPS = 3
STEP_COUNT = 640


class PeriodicRewardEnv(gym.Env):
    """Never ends, and gives a reward of 1 on every `period`-th step."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, period):
        self.period = period
        self.step_count = 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        phase = self.step_count % self.period
        return np.float32([phase / self.period]), float(phase == 0), False, False, {}


def make_model(period, **settings):
    settings = {"gamma": GAMMA, "td_steps": TD_STEPS, "max_horizon_factor": 3, "seed": 0} | settings
    model = EfficientZero("MlpPolicy", PeriodicRewardEnv(period), learning_starts=STEP_COUNT, **settings)
    return model.learn(STEP_COUNT)


@pytest.mark.parametrize(
    ("period", "max_horizon_factor", "expected_factor"), [(10, 3, 1), (200, 3, 2), (1000, 3, 3), (1000, 1, 1)]
)
def test_the_horizon_factor_follows_the_density_of_rewards(period, max_horizon_factor, expected_factor):
    assert make_model(period, max_horizon_factor=max_horizon_factor).horizon_factor == expected_factor


def test_value_targets_use_the_longer_return_and_the_higher_discount(monkeypatch):
    model = make_model(period=200, reanalyse_ratio=0)
    model._total_timesteps = 10**9  # no sample is old enough for a shorter return
    buffer = model.replay_buffer
    buffer.next_values[:] = np.random.random(buffer.next_values.shape)
    calls = []

    def record_targets(batch):
        calls.append((batch, EfficientZero._compute_targets(model, batch)))
        return calls[-1][1]

    monkeypatch.setattr(model, "_compute_targets", record_targets)
    model.train(gradient_steps=1, batch_size=256)

    [(batch, targets)] = calls
    n_steps, gamma = 6, 0.95
    last_unrolled_rows = batch.rows[0] + model.unroll_steps
    is_complete = last_unrolled_rows + n_steps <= STEP_COUNT
    expected = [
        sum(gamma**offset * buffer.rewards[row + offset, 0] for offset in range(n_steps))
        + gamma**n_steps * buffer.next_values[row + n_steps - 1, 0]
        for row in last_unrolled_rows[is_complete]
    ]
    assert max(expected) > 1  # some returns include a reward
    np.testing.assert_allclose(targets.values[-1][is_complete], expected, rtol=1e-5)


def test_the_search_uses_the_higher_discount():
    models = [make_model(200), make_model(200, gamma=0.95, max_horizon_factor=1), make_model(200, max_horizon_factor=1)]
    for model in models:
        with th.no_grad():
            model.policy.value_output.bias[70] = 20  # a large value, which the discount changes
    scaled, equivalent, unscaled = (model.search(np.zeros(1, np.float32)).value for model in models)
    assert scaled == pytest.approx(equivalent)
    assert scaled > 1.05 * unscaled


def test_a_loaded_model_keeps_its_horizon_and_further_training_does_not_compound_it(tmp_path):
    model = make_model(period=200)
    model.save(tmp_path / "model")
    save_checkpoint(model, tmp_path / "checkpoint")
    for loaded_model in (
        EfficientZero.load(tmp_path / "model", PeriodicRewardEnv(200)),
        load_checkpoint(tmp_path / "checkpoint", PeriodicRewardEnv(200)),
    ):
        assert loaded_model.horizon_factor == 2
        loaded_model.learn(8)
        assert loaded_model.horizon_factor == pytest.approx(2, rel=0.01)
        assert (loaded_model.gamma, loaded_model.td_steps) == (GAMMA, TD_STEPS)


@pytest.mark.parametrize("max_horizon_factor", [0.5, np.inf, np.nan])
def test_an_invalid_limit_is_rejected(max_horizon_factor):
    with pytest.raises(ValueError, match="max_horizon_factor"):
        make_model(period=10, max_horizon_factor=max_horizon_factor)


def test_a_return_schedule_is_rejected_because_it_would_have_no_effect():
    with pytest.raises(TypeError, match="td_steps and max_horizon_factor"):
        EfficientZero("MlpPolicy", "CartPole-v1").learn(1, ReturnSchedule(initial_n_steps=10))
