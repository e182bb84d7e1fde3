import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ringattractor import EfficientZero, inspect_agent, load_checkpoint, save_checkpoint
from sb3_ringattractor.policies import PartialResets, ResidualEncoder
from sb3_ringattractor.wrappers import Atari100KWrapper
from sb3_ringattractor.zoo_configs import efficientzero_full

SMALL_SETTINGS = {"learning_starts": 12, "batch_size": 4, "buffer_size": 100, "n_simulations": 4, "seed": 0}
RESIDUAL_ENCODER = {"features_extractor_class": ResidualEncoder, "features_extractor_kwargs": {"channels": 8}}


def assert_trains_all_parameters_and_reloads(model, obs, directory):
    assert all(parameter.grad is not None for parameter in model.policy.parameters())
    model.save(directory / "model")
    save_checkpoint(model, directory / "checkpoint")
    for loaded_model in (EfficientZero.load(directory / "model"), load_checkpoint(directory / "checkpoint")):
        assert np.array_equal(loaded_model.search(obs).policy, model.search(obs).policy)
    assert model.predict(obs)[0] in model.action_space


def test_efficientzero_learns_cartpole():
    model = EfficientZero("MlpPolicy", make_vec_env("CartPole-v1", 4, seed=0), train_freq=1, seed=0).learn(3200)
    assert evaluate_policy(model, model.get_env(), 4)[0] > 150  # random actions give 22
    assert evaluate_policy(model.policy, model.get_env(), 4)[0] > 100


def test_vector_model_trains_all_parameters_and_reloads(tmp_path):
    model = EfficientZero("HexSSPPolicy", "CartPole-v1", policy_kwargs={"head_class": "linear"}, **SMALL_SETTINGS)
    model.learn(24)
    assert_trains_all_parameters_and_reloads(model, model.get_env().reset()[0], tmp_path)


@pytest.mark.parametrize(
    ("wrapper_kwargs", "policy_kwargs"), [({}, {}), ({"screen_size": 96, "colour": True}, RESIDUAL_ENCODER)]
)
def test_atari_model_trains_all_parameters_and_reloads(wrapper_kwargs, policy_kwargs, tmp_path):
    env = Atari100KWrapper(gym.make("ale_py:BoxingNoFrameskip-v4"), **wrapper_kwargs)
    model = EfficientZero("CnnPolicy", env, policy_kwargs=policy_kwargs, **SMALL_SETTINGS).learn(24)
    obs, _ = env.reset(seed=0)
    assert_trains_all_parameters_and_reloads(model, obs, tmp_path)
    assert model.policy.head.cell.layout.n_rings == 2
    assert inspect_agent(model, obs).activity.argmax() == model.predict(obs, deterministic=True, search=False)[0]


def test_partial_reset_replaces_weights_and_training_continues():
    model = EfficientZero("MlpPolicy", "CartPole-v1", learning_rate=0, **SMALL_SETTINGS)
    initial_weights = model.policy.lstm.weight_ih.detach().clone()
    model.learn(24, callback=PartialResets(at=[0.75]))
    assert (model.policy.lstm.weight_ih != initial_weights).all()
    assert model._n_updates == 3
    assert model.policy.optimizer.state[model.policy.lstm.weight_ih]["step"] == 2  # the updates after the reset


@pytest.mark.parametrize(("reanalyse_ratio", "n_search_transfers"), [(0, 0), (0.5, 1 + 4)])
def test_update_synchronizes_only_for_search_priorities_and_log(
    reanalyse_ratio, n_search_transfers, binary_cartpole, count_host_synchronizations
):
    settings = SMALL_SETTINGS | {"reanalyse_ratio": reanalyse_ratio, "policy_kwargs": {"head_class": "linear"}}
    model = EfficientZero("MlpPolicy", binary_cartpole, **settings).learn(12)
    counts = count_host_synchronizations(lambda: model.train(gradient_steps=2, batch_size=4))
    # Each gradient step copies the root and the 4 simulations of its search, and its priorities. The log is one copy.
    assert counts == {"transfers": 2 * (n_search_transfers + 1) + 1}


def test_full_size_optimizer_keeps_policy_logits_in_range_of_search():
    env = Atari100KWrapper(gym.make("ale_py:BoxingNoFrameskip-v4"), screen_size=48)
    policy_kwargs = {"features_extractor_kwargs": {"channels": 16}, "lstm_width": 32, "projection_width": 64}
    learning_rate = float(efficientzero_full.hyperparams["atari"]["learning_rate"].removeprefix("lin_"))
    settings = {"buffer_size": 600, "learning_starts": 600, "n_simulations": 16, "reanalyse_ratio": 1.0, "seed": 0}
    model = EfficientZero(efficientzero_full.AtariPolicy, env, learning_rate, policy_kwargs=policy_kwargs, **settings)
    model.learn(600)
    model.train(gradient_steps=80, batch_size=16)
    latent = model.policy.encode_observation(model.replay_buffer.sample(16).observations)
    logits = model.policy.compute_policy_logits(latent)
    assert (logits.amax(dim=1) - logits.amin(dim=1)).mean() < 30


def test_return_beyond_support_raises_value_error():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: 1e4)
    with pytest.raises(ValueError, match="max_value"):
        EfficientZero("MlpPolicy", env, **SMALL_SETTINGS).learn(20)


@pytest.mark.skipif(not th.cuda.is_available(), reason="needs CUDA")
def test_efficientzero_trains_on_cuda():
    model = EfficientZero("MlpPolicy", "CartPole-v1", device="cuda", **SMALL_SETTINGS).learn(40)
    assert model.policy.head.log_beta.grad.is_cuda
