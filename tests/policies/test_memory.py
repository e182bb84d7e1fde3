import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import FrameStackObservation
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

from sb3_ringattractor.policies import RingActorCriticPolicy, RingDQNPolicy, RingQRDQNPolicy, RingRecurrentPolicy
from sb3_ringattractor.policies.frame_stack import get_frame_space
from sb3_ringattractor.ring import RingCell, RingLayout

PPO_SETTINGS = {"n_steps": 32, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3, "ent_coef": 0.03, "seed": 0}


def evaluate_recall_rate(model):
    return evaluate_policy(model, model.get_env(), 200)[0]


def test_cue_recall_passes_gymnasium_env_checker():
    check_env(gym.make("CueRecall-v0").unwrapped)


def test_unroll_matches_single_steps_with_resets():
    cell = RingCell(16, RingLayout.single(8), persistence=0.8)
    inputs = th.randn(5, 3, 16)
    state = th.randn(3, 8)
    starts = th.rand(5, 3) < 0.3
    unrolled = cell.unroll(inputs, state, starts)
    for step in range(5):
        state = cell(inputs[step], th.where(starts[step, :, None], 0, state))
        assert th.allclose(unrolled[step], state, atol=1e-6)


def test_recurrent_policy_learns_cue_recall():
    model = RecurrentPPO(RingRecurrentPolicy, make_vec_env("CueRecall-v0", 8, seed=0), **PPO_SETTINGS)
    assert evaluate_recall_rate(model.learn(24_000)) >= 0.8  # chance is 0.125


def test_feedforward_policy_stays_at_chance_on_cue_recall():
    model = PPO(RingActorCriticPolicy, make_vec_env("CueRecall-v0", 8, seed=0), **PPO_SETTINGS)
    assert evaluate_recall_rate(model.learn(5000)) < 0.25


def test_ring_unrolled_over_frame_stack_learns_cue_recall():
    env = VecFrameStack(make_vec_env("CueRecall-v0", 16, 0), 6)
    settings = {"n_steps": 8, "learning_rate": 2e-3, "use_rms_prop": False, "ent_coef": 0.02, "seed": 0}
    model = A2C(RingActorCriticPolicy, env, policy_kwargs={"unroll": 6}, **settings)
    assert evaluate_recall_rate(model.learn(50_000)) > 0.8


@pytest.mark.parametrize("head", ["ring", "rnn"])
def test_rollout_training_and_predict_use_same_recurrent_states(head, tmp_path):
    env = make_vec_env("CartPole-v1", 3, 0)
    # Calibration is off, because it would change the policy even at a learning rate of 0.
    policy_kwargs = {"head_class": head, "features_extractor_kwargs": {"calibrate": False}}
    model = RecurrentPPO(RingRecurrentPolicy, env, policy_kwargs=policy_kwargs, n_steps=64, batch_size=64, seed=0)
    model.learn(192)
    model.learning_rate = 0
    model._setup_lr_schedule()
    model.learn(192)
    for batch in model.rollout_buffer.get(50):
        values, log_prob, _ = model.policy.evaluate_actions(
            batch.observations, batch.actions.long().flatten(), batch.lstm_states, batch.episode_starts
        )
        assert th.allclose(log_prob[batch.mask > 0], batch.old_log_prob[batch.mask > 0], atol=1e-5)
        assert th.allclose(values.flatten()[batch.mask > 0], batch.old_values[batch.mask > 0], atol=1e-4)
    model.save(tmp_path / "model")
    obs = env.reset()
    episode_starts = np.array([True, False, True])
    _, first_state = model.predict(obs)
    _, second_state = RecurrentPPO.load(tmp_path / "model").predict(obs, first_state, episode_starts)
    is_state_repeated = np.isclose(second_state[0], first_state[0], rtol=1e-4, atol=0).all(axis=2)
    assert np.array_equal(is_state_repeated[0], episode_starts)


@pytest.mark.parametrize(("algorithm", "policy"), [(DQN, RingDQNPolicy), (QRDQN, RingQRDQNPolicy)])
def test_unrolled_values_depend_on_frame_order_and_reload(algorithm, policy, tmp_path):
    env = FrameStackObservation(gym.make("CartPole-v1"), 3)
    model = algorithm(policy, env, policy_kwargs={"unroll": 3}, seed=0).learn(200)
    model.policy.save(tmp_path / "policy")
    stacks = th.randn(4, 3, 4)
    network = next(model.policy.children())
    loaded_network = next(policy.load(tmp_path / "policy").children())
    assert th.equal(network(stacks), loaded_network(stacks))
    activity = network.head.compute_activity(network.compute_latent(stacks))
    reordered_activity = network.head.compute_activity(network.compute_latent(stacks[:, [1, 0, 2]]))
    assert not th.allclose(activity, reordered_activity)
    assert th.allclose(network(stacks[:1]), network(stacks)[:1], atol=1e-6)


def test_get_frame_space_recovers_bounds_from_gymnasium_and_sb3_stacks():
    env = gym.make("CartPole-v1")
    for stacked_env in (FrameStackObservation(env, 4), VecFrameStack(make_vec_env("CartPole-v1"), 4)):
        assert np.array_equal(
            get_frame_space(stacked_env.observation_space, 4).high.ravel(), env.observation_space.high
        )
    with pytest.raises(ValueError, match="stacks that many"):
        A2C(RingActorCriticPolicy, env, policy_kwargs={"unroll": 3})
