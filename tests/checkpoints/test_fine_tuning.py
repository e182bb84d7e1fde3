"""`learn` on a loaded model resumes its schedules and its policy, instead of restarting them."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule

from sb3_ringattractor import BayesianDQN, DecoupledDQN, load_checkpoint, load_pretrained
from sb3_ringattractor.buffers import FrameReplayBuffer, ReturnSchedule


def make_dqn():
    settings = {"learning_starts": 8, "buffer_size": 99, "exploration_fraction": 0.8, "policy_kwargs": {"net_arch": []}}
    return DQN("MlpPolicy", "CartPole-v1", LinearSchedule(0.01, 0, 1), seed=0, **settings)


def train_and_record(model, step_count, stop_timestep=None, **kwargs):
    """Return the learning rate and ε at each step."""
    rows = []

    def record_step(*_):
        progress = 1 - model.num_timesteps / model._total_timesteps
        rows.append((model.lr_schedule(progress), model.exploration_schedule(progress)))
        return model.num_timesteps != stop_timestep

    model.learn(step_count, record_step, **kwargs)
    return np.array(rows)


def test_default_fine_tuning_keeps_pretrained_score():
    model = load_pretrained("a2c/CartPole-v1", make_vec_env("CartPole-v1", 16), seed=0)
    initial_bias = model.policy.value_net.bias.item()
    model.learn(2500)
    assert model.policy.value_net.bias.item() != initial_bias
    assert evaluate_policy(model, make_vec_env("CartPole-v1", 5, seed=1), 5)[0] >= 475


def test_finished_model_repeats_last_tenth_of_schedules(write_checkpoint):
    model = make_dqn().learn(20)
    expected = [(0.001 * (1 - step / 20), 0.05) for step in range(1, 21)]
    for _ in range(2):  # saving a fine-tuned model does not scale its schedules again
        model = load_checkpoint(write_checkpoint(model), "CartPole-v1")
        np.testing.assert_allclose(train_and_record(model, 20), expected, atol=1e-12)
        np.testing.assert_allclose(train_and_record(model, 20), expected, atol=1e-12)


@pytest.mark.parametrize("reset_num_timesteps", [False, True])
def test_interrupted_model_continues_schedules(reset_num_timesteps, write_checkpoint):
    expected = train_and_record(make_dqn(), 40)[16:]
    model = make_dqn()
    train_and_record(model, 40, stop_timestep=16)
    path = write_checkpoint(load_checkpoint(write_checkpoint(model)))
    actual = train_and_record(load_checkpoint(path, "CartPole-v1"), 24, reset_num_timesteps=reset_num_timesteps)
    np.testing.assert_allclose(actual, expected, atol=0.03, rtol=0)
    np.testing.assert_allclose(actual[:, 0], expected[:, 0], atol=0.01 / 40)  # within one step


def test_untrained_model_new_head_and_caller_schedules_start_at_beginning(write_checkpoint):
    expected = train_and_record(make_dqn(), 20)
    untrained = load_checkpoint(write_checkpoint(make_dqn()), "CartPole-v1")
    path = write_checkpoint(make_dqn().learn(20))
    new_head = load_checkpoint(path, "CartPole-v1", new_head=True)
    overridden = load_checkpoint(
        path, "CartPole-v1", learning_rate=LinearSchedule(0.01, 0, 1), exploration_initial_eps=1
    )
    for model in (untrained, new_head, overridden):
        np.testing.assert_allclose(train_and_record(model, 20), expected)


@pytest.mark.parametrize("reset_num_timesteps", [False, True])
def test_replay_buffer_fills_from_policy_before_first_update(reset_num_timesteps, write_checkpoint):
    model = load_pretrained("dqn/CartPole-v1", "CartPole-v1", learning_starts=150, seed=0)
    update_count = model._n_updates
    model.learn(150, reset_num_timesteps=reset_num_timesteps)
    assert model._n_updates == update_count
    assert not model.ep_info_buffer  # random actions end an episode in about 20 steps
    assert model.learn(2, reset_num_timesteps=False)._n_updates == update_count + 2
    assert load_checkpoint(write_checkpoint(model)).learning_starts == 150


def make_unrewarded_env():
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: 0.0)


@pytest.mark.parametrize(("n_steps", "expected_n_steps"), [(0, 6), (5, 10)])
def test_lengthened_horizon_is_restored_and_not_lengthened_again(n_steps, expected_n_steps, write_checkpoint):
    schedule = ReturnSchedule(max_horizon_factor=2)
    settings = {"n_steps": n_steps, "gamma": 0.9, "learning_starts": 999, "buffer_size": 999}
    model = DQN("MlpPolicy", make_unrewarded_env(), replay_buffer_class=FrameReplayBuffer, **settings)
    path = write_checkpoint(model.learn(200, schedule))
    for callback in (None, schedule, schedule):
        model = load_checkpoint(path, make_unrewarded_env()).learn(200, callback)
        assert model.replay_buffer.n_steps == expected_n_steps
        assert model.replay_buffer.gamma == pytest.approx(0.95)
        path = write_checkpoint(model)
    assert load_checkpoint(path, make_unrewarded_env(), n_steps=2).learn(200, schedule).replay_buffer.n_steps == 4


def test_annealing_interrupted_by_a_checkpoint_reaches_the_final_n_steps(write_checkpoint):
    schedule = ReturnSchedule(initial_n_steps=10)
    model = DQN("MlpPolicy", "CartPole-v1", n_steps=0, buffer_size=99, replay_buffer_class=FrameReplayBuffer)
    model.learn(80, [schedule, ConvertCallback(lambda *_: model.num_timesteps < 8)])
    assert model.replay_buffer.n_steps > 3
    loaded = load_checkpoint(write_checkpoint(model), gym.make("CartPole-v1"))
    assert loaded.learn(80, schedule).replay_buffer.n_steps == 3


@pytest.mark.filterwarnings("error:.*n_steps")
@pytest.mark.parametrize("n_steps", [1, 5])
@pytest.mark.parametrize(("algorithm_class", "env_id"), [(BayesianDQN, "CartPole-v1"), (DecoupledDQN, "Pendulum-v1")])
def test_n_steps_argument_replaces_stored_value(algorithm_class, env_id, n_steps, write_checkpoint, tmp_path):
    model = algorithm_class("MlpPolicy", env_id, buffer_size=99)
    model.save(tmp_path / "model.zip")
    for load, path in ((load_checkpoint, write_checkpoint(model)), (algorithm_class.load, tmp_path / "model.zip")):
        assert load(path, gym.make(env_id), n_steps=n_steps).learn(1).replay_buffer.n_steps == n_steps


def test_pretrained_dqn_takes_n_steps_without_a_warning(recwarn):
    model = load_pretrained("dqn/CartPole-v1", gym.make("CartPole-v1"), n_steps=5).learn(1)
    assert model.replay_buffer.n_steps == 5
    assert not [warning for warning in recwarn if "n_steps" in str(warning.message)]
