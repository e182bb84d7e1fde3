import numpy as np
import pytest
from gymnasium import spaces

from sb3_ringattractor.buffers.sequences import SequenceReplayBuffer


@pytest.fixture
def buffer():
    """Observations and values equal the step index. Every fifth step terminates env 0 and truncates env 1."""
    np.random.seed(0)
    buffer = SequenceReplayBuffer(24, spaces.Box(0, 99, (1,)), spaces.Discrete(2), "cpu", n_envs=2)
    for step in range(18):
        obs = np.full((2, 1), step)
        dones = np.full(2, step % 5 == 4)
        buffer.add(obs, obs + 1, np.zeros(2), np.ones(2), dones, [{}, {"TimeLimit.truncated": True}])
        buffer.add_search_targets(np.full((2, 2), 0.5), np.full(2, step))
    return buffer


def get_first_steps(buffer, batch):
    return buffer.get_first_observations(batch, None).numpy()[:, 0].astype(int)


def test_sequences_end_with_episode_or_at_newest_step(buffer):
    batch = buffer.sample_sequences(500, 4)
    first_steps = get_first_steps(buffer, batch)
    assert set(first_steps) == set(range(6, 18))
    remaining_steps = np.minimum(5 - first_steps % 5, 18 - first_steps)
    assert np.array_equal(batch.step_mask.sum(axis=0), np.minimum(remaining_steps, 4))
    assert np.array_equal(batch.terminal_mask[-1], (batch.envs == 0) & (first_steps % 5 > 0) & (first_steps < 15))
    assert np.array_equal(buffer.get_rewards(batch, None), batch.step_mask)
    assert np.array_equal(buffer.get_sample_ages(batch), 2 * (17 - first_steps))


def test_search_values_are_stored_at_preceding_step(buffer):
    batch = buffer.sample_sequences(500, 4)
    first_steps = get_first_steps(buffer, batch)
    next_steps = buffer.get_next_observations(batch, 4, None).view(4, -1).numpy()
    assert np.array_equal(next_steps, first_steps + batch.step_mask.cumsum(axis=0))
    has_successor = buffer.has_successor[batch.rows, batch.envs]
    assert (buffer.get_next_values(batch) == next_steps)[has_successor].all()

    buffer.update_search_targets(batch, np.zeros((4, 500, 2)), -(first_steps + np.arange(4.0)[:, None]))
    expected_values = np.where(batch.terminal_mask, 0, -next_steps)
    assert (buffer.get_next_values(batch) == expected_values)[batch.step_mask].all()
    assert not buffer.policies.any()


def test_sequences_are_sampled_in_proportion_to_priority(buffer):
    batch = buffer.sample_sequences(500, 2)
    buffer.set_priorities(batch, 1.0 + 3 * batch.envs)
    batch = buffer.sample_sequences(5000, 2)
    assert batch.envs.mean() == pytest.approx(0.8, abs=0.02)
    assert np.allclose(batch.probabilities, (1 + 3 * batch.envs) / 60)


def test_sampling_empty_buffer_raises_value_error(buffer):
    buffer.reset()
    with pytest.raises(ValueError, match="empty"):
        buffer.sample_sequences(1, 2)
