import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ringattractor import BayesianDQN


def test_last_layer_matches_closed_form_posterior():
    model = BayesianDQN("MlpPolicy", "CartPole-v1", n_steps=1, learning_starts=100, noise_std=0.5, prior_std=2, seed=0)
    model.learn(400)
    batch = model.replay_buffer._get_samples(np.arange(400))
    with th.no_grad():
        next_q_values = model.q_net_target(batch.next_observations).amax(1, keepdim=True)
        targets = (batch.rewards + 0.99 * (1 - batch.dones) * next_q_values).double().numpy()[:, 0]
        regressors = model.policy.compute_regressors(batch.observations).double().numpy()
    model.update_posterior()
    q_mean, q_std = model.q_and_sigma(batch.observations.numpy())

    identity = np.eye(regressors.shape[1])
    shared_prior_variance = 100 * np.mean(targets**2) / np.mean((regressors**2).sum(axis=1))
    shared_precision = regressors.T @ regressors / 0.25 + identity / shared_prior_variance
    shared_mean = np.linalg.solve(shared_precision, regressors.T @ targets / 0.25)
    residuals = targets - regressors @ shared_mean
    for action in range(2):
        rows = batch.actions.numpy()[:, 0] == action
        covariance = np.linalg.inv(regressors[rows].T @ regressors[rows] / 0.25 + identity / 4)
        mean = shared_mean + covariance @ regressors[rows].T @ residuals[rows] / 0.25
        expected_variance = np.einsum("ni,ij,nj->n", regressors, covariance, regressors)
        assert np.allclose(q_mean[:, action], regressors @ mean, atol=1e-3)
        assert np.allclose(q_std[:, action] ** 2, expected_variance, rtol=1e-2)

    q_offsets = []
    for _ in range(1000):
        model.policy.resample_weights()
        q_offsets.append(model.policy.draw.numpy() @ regressors[0])
    assert np.allclose(np.std(q_offsets, axis=0), q_std[0], rtol=0.1)


@pytest.mark.parametrize("selection", ["thompson", "ctrnn", "ctrnn_uncertainty"])
def test_bayesian_dqn_learns_compass(selection):
    env = make_vec_env("Compass-v0", 4, seed=0, env_kwargs={"goal_radius": 0.1})
    model = BayesianDQN("HexSSPPolicy", env, selection=selection, train_freq=2, seed=0).learn(4000)
    assert evaluate_policy(model, env, 20)[0] > 1.2  # without reaching the goal, the return is at most 0.7


def test_cnn_posterior_std_halves_with_four_times_the_transitions():
    n_envs = 50
    image_space = gym.spaces.Box(0, 255, (1, 8, 8), np.uint8, seed=0)
    wrapper_kwargs = {"func": lambda _: image_space.sample(), "observation_space": image_space}
    env = make_vec_env(
        "CartPole-v1", n_envs, wrapper_class=gym.wrappers.TransformObservation, wrapper_kwargs=wrapper_kwargs
    )
    model = BayesianDQN("CnnPolicy", env, n_steps=1, noise_std=1, prior_std=10, target_update_interval=n_envs, seed=0)
    model.learn(0)
    images = np.random.default_rng(0).integers(256, size=(401, n_envs, 1, 8, 8), dtype=np.uint8)
    actions = np.arange(n_envs) % 2
    mean_stds = []
    for step in range(400):
        model.replay_buffer.add(
            images[step], images[step + 1], actions, np.ones(n_envs), np.zeros(n_envs), [{}] * n_envs
        )
        if (step + 1) * n_envs in (5000, 20_000):
            model.update_posterior()
            mean_stds.append(model.q_and_sigma(images[0])[1].mean())
    assert mean_stds[1] / mean_stds[0] == pytest.approx(0.5, abs=0.1)


def test_posterior_and_shuffled_layout_survive_save_and_load(tmp_path):
    kwargs = {"selection": "ctrnn_uncertainty", "policy_kwargs": {"layout": "shuffled"}}
    model = BayesianDQN("HexSSPPolicy", "Compass-v0", learning_starts=100, seed=0, **kwargs).learn(200)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    observations = np.random.default_rng(0).uniform(-1, 1, (40, 2)).astype(np.float32)
    for loaded in (BayesianDQN.load(tmp_path / "model", seed=9), type(model.policy).load(tmp_path / "policy")):
        assert np.array_equal(loaded.q_and_sigma(observations), model.q_and_sigma(observations))
        assert np.array_equal(loaded.predict(observations)[0], model.predict(observations)[0])


def test_updates_synchronize_a_fixed_number_of_times(binary_cartpole, count_host_synchronizations):
    model = BayesianDQN("MlpPolicy", binary_cartpole, learning_starts=1000, seed=0).learn(300)  # two chunks
    # Each field of the regression data is copied once. The scalar is the logged noise_std, which is on the CPU.
    assert count_host_synchronizations(model.update_posterior) == {"transfers": 4, "scalar_reads": 1}
    # SB3's DQN.train reads the loss for its log.
    assert count_host_synchronizations(lambda: model.train(gradient_steps=1, batch_size=4)) == {"scalar_reads": 1}


@pytest.mark.parametrize("kwargs", [{"selection": "ring"}, {"posterior_samples": 0}, {"noise_std": 0}])
def test_invalid_argument_raises_value_error(kwargs):
    with pytest.raises(ValueError, match=next(iter(kwargs))):
        BayesianDQN("MlpPolicy", "CartPole-v1", **kwargs)
