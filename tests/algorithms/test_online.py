import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import FlattenExtractor

from sb3_ringattractor import OnlineActorCritic
from sb3_ringattractor.algorithms.online.td_lambda import TDLambdaParams, apply_td_lambda_update, make_traces
from sb3_ringattractor.policies import TabularExtractor
from sb3_ringattractor.policies.online.features import Features
from sb3_ringattractor.policies.online.kernels import compute_probabilities, sample_categorical

PAPER_HYPERPARAMS = {"rule": "paper", "gamma": 0.858, "actor_rate": 0.821, "learning_rate": 0.206, "epsilon": 0.36}


def evaluate_model(model, n_episodes=5):
    return evaluate_policy(model, model.get_env(), n_episodes)[0]


class ThreeStepEnv(gym.Env):
    """Gives a reward of 1 per step, and terminates or truncates after three steps."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2, start=5)

    def __init__(self, truncate):
        self.truncate = truncate

    def reset(self, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        assert action in (5, 6)
        self.steps += 1
        is_done = self.steps == 3
        return 1, 1.0, is_done and not self.truncate, is_done and self.truncate, {}


@given(st.sampled_from([1, 40]), st.integers(0, 99))
def test_sparse_update_matches_dense_traces(n_blocks, seed):
    rng = np.random.default_rng(seed)
    weight = np.zeros((n_blocks, 3, 4), np.float32)
    traces = make_traces(weight, 1, 0.5)
    params = TDLambdaParams(
        0.1, 0.2, 0.9, trace_decay=0.5, logit_decay=0.05, value_offset=2.0, normalize_advantage=True
    )
    error_statistics = (0, 0.0)
    sparse = [Features(rng.integers(n_blocks, size=1), np.float32(rng.uniform(0.5, 1, (1, 4)))) for _ in range(31)]
    dense = [np.kron(np.eye(n_blocks)[block_indices[0]], values[0]) for block_indices, values in sparse]
    expected = np.zeros((3, n_blocks * 4))
    dense_trace = 0
    squared_errors = []
    for t in range(30):
        eligibility = rng.normal(size=(1, 2)).astype(np.float32)
        rewards = rng.normal(size=1).astype(np.float32)
        terminated = rng.random(1) < 0.2
        error_statistics = apply_td_lambda_update(
            weight, traces, sparse[t], sparse[t + 1], eligibility, rewards, terminated, params, *error_statistics
        )

        next_value = 0 if terminated[0] else 2 + expected[0] @ dense[t + 1]
        td_error = rewards[0] + 0.9 * next_value - (2 + expected[0] @ dense[t])
        squared_errors.append(td_error**2)
        advantage = td_error / np.sqrt(np.mean(squared_errors))
        normalized = dense[t] / (dense[t] @ dense[t])
        dense_trace = 0.5 * dense_trace + np.outer([1, *eligibility[0]], normalized)
        expected[1:] += 0.2 * (advantage * dense_trace[1:] - 0.05 * np.outer(expected[1:] @ dense[t], normalized))
        expected[0] += 0.1 * td_error * dense_trace[0]
        if terminated[0]:
            traces.insertion_counts[0] = 0
            dense_trace = 0
    assert np.allclose(weight.transpose(1, 0, 2).reshape(3, -1), expected, atol=2e-3)
    assert error_statistics == (30, pytest.approx(np.mean(squared_errors), rel=1e-2))


def test_categorical_samples_and_gradients_match_torch():
    rng = np.random.default_rng(0)
    logits = np.float32(rng.normal(100, 3, (200, 5)))
    uniform_samples = rng.random(200)
    probabilities = th.tensor(logits).softmax(dim=1).numpy()
    action_indices, logit_gradient = sample_categorical(logits, uniform_samples)
    assert (action_indices == (probabilities.cumsum(axis=1) <= uniform_samples[:, None]).sum(axis=1)).all()
    np.testing.assert_allclose(logit_gradient, np.eye(5)[action_indices] - probabilities, atol=1e-6)
    np.testing.assert_allclose(compute_probabilities(logits), probabilities, atol=1e-6)


@pytest.mark.parametrize("policy", ["HexSSPPolicy", "GridCellPolicy", "TabularPolicy"])
def test_numpy_features_match_extractor_output(policy):
    model = OnlineActorCritic(policy, "RatBox-v0", seed=0).learn(300)
    points = np.array([model.observation_space.sample() for _ in range(20)])
    block_indices, values = model.policy.feature_encoder.encode(points)
    dense = model.policy.features_extractor(th.tensor(points)).view(20, -1, values.shape[1])
    assert np.allclose(dense[range(20), block_indices], values, atol=1e-4)


@pytest.mark.parametrize(("truncate", "expected_value"), [(True, 10), (False, 1 / (1 - 0.9 / 2))])
def test_truncation_bootstraps_and_termination_does_not(truncate, expected_value):
    model = OnlineActorCritic("TabularPolicy", ThreeStepEnv(truncate), 0.02, gamma=0.9, trace_decay=0, seed=0).learn(
        9000
    )
    assert model.policy.predict_values(th.tensor([1])).item() == pytest.approx(expected_value, rel=0.03)


@pytest.mark.parametrize(
    ("env", "steps", "min_return"),
    [("CartPole-v1", 20_000, 475), ("MountainCar-v0", 50_000, -150), ("Pendulum-v1", 50_000, -400)],
)
def test_default_hyperparameters_solve_task(env, steps, min_return):
    assert evaluate_model(OnlineActorCritic("HexSSPPolicy", env, seed=0).learn(steps)) > min_return


def test_learning_is_invariant_to_units_offsets_and_constant_dimensions():
    def convert_units(obs):
        return np.r_[obs * [1e4, 1e-4, 57, 0.01] + [0, 1, -300, 0], 0.1]

    env = TransformObservation(gym.make("CartPole-v1"), convert_units, spaces.Box(-np.inf, np.inf, (5,), np.float64))
    model = OnlineActorCritic("HexSSPPolicy", TransformReward(env, lambda reward: reward * 1e3), seed=0)
    assert evaluate_model(model.learn(20_000)) > 475e3


@pytest.mark.parametrize(
    ("policy", "kwargs"),
    [
        ("HexSSPPolicy", {}),
        ("HexSSPPolicy", {"policy_kwargs": {"head_class": "ring"}}),
        (
            "GridCellPolicy",
            PAPER_HYPERPARAMS | {"policy_kwargs": {"features_extractor_kwargs": {"length_scale": 91.8}}},
        ),
    ],
)
def test_policy_solves_ratbox(policy, kwargs):
    model = OnlineActorCritic(policy, "RatBox-v0", seed=0, **kwargs).learn(6000)
    assert evaluate_model(model, 1) > 95


def test_vectorized_env_solves_cartpole():
    model = OnlineActorCritic("HexSSPPolicy", make_vec_env("CartPole-v1", 8, seed=0), seed=0).learn(24_000)
    assert model.num_timesteps == 24_000
    assert evaluate_model(model) > 475


def test_large_table_learns_with_bounded_trace_memory():
    kwargs = {"features_extractor_kwargs": {"bins": 19}}
    model = OnlineActorCritic("TabularPolicy", "CartPole-v1", policy_kwargs=kwargs, seed=0).learn(30_000)
    assert model.policy.features_extractor.features_dim == 130_321
    assert model._traces.values.size < 100
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 40  # a random policy scores 22


def test_cell_indices_match_numpy_digitize():
    box = spaces.Box(np.float32([0, -1]), np.float32([3, 1]))
    points = np.random.default_rng(0).uniform(-2, 4, (99, 2))
    rows = np.digitize(points[:, 0], [1, 2])
    columns = np.digitize(points[:, 1], [-0.5, 0, 0.5])
    assert (TabularExtractor(box, [3, 4]).compute_cell_indices(points) == 4 * rows + columns).all()


@pytest.mark.parametrize(
    ("policy", "env", "kwargs"),
    [
        ("HexSSPPolicy", "Pendulum-v1", {"head_class": "ring", "primitives": [-2, 0, 2]}),
        ("GridCellPolicy", "CartPole-v1", {}),
        ("TabularPolicy", "CartPole-v1", {}),
        ("HexSSPPolicy", "FrozenLake-v1", {}),
        ("HexSSPPolicy", "CartPole-v1", {"features_extractor_class": FlattenExtractor}),
    ],
)
def test_loaded_model_predicts_same_actions_and_resumes_training(policy, env, kwargs, tmp_path):
    model = OnlineActorCritic(policy, env, policy_kwargs=kwargs, warm_up=0, seed=0).learn(600)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    loaded = OnlineActorCritic.load(tmp_path / "model", gym.make(env), seed=7)
    points = np.array([model.get_env().reset()[0] for _ in range(30)])
    expected = model.predict(points, deterministic=True)[0]
    for copy in (loaded, type(model.policy).load(tmp_path / "policy")):
        assert (copy.predict(points, deterministic=True)[0] == expected).all()
    assert model.predict(points[0])[0] in model.action_space
    assert loaded.learn(100, reset_num_timesteps=False)._n_updates == 600


def test_same_seed_gives_same_weights():
    first, second = (OnlineActorCritic("HexSSPPolicy", "CartPole-v1", seed=3).learn(900) for _ in range(2))
    assert first.policy.weight.any()
    assert th.equal(first.policy.weight, second.policy.weight)


def test_learn_supports_callbacks_logger_and_progress_bar(tmp_path):
    model = OnlineActorCritic("HexSSPPolicy", "CartPole-v1", seed=0)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    evaluation = EvalCallback(make_vec_env("CartPole-v1"), eval_freq=100, n_eval_episodes=1, verbose=0)
    model.learn(10_000, [evaluation, StopTrainingOnMaxEpisodes(20)], log_interval=5, progress_bar=True)
    assert model._episode_num == 20
    assert evaluation.last_mean_reward > 0
    assert "rollout/ep_rew_mean" in (tmp_path / "progress.csv").read_text()


@pytest.mark.parametrize(
    ("wrap_env", "message"),
    [
        (lambda env: TransformReward(env, lambda _: np.nan), "reward is NaN"),
        (lambda env: TransformObservation(env, lambda obs: obs * np.nan, None), "Observations must be finite"),
        (lambda env: TransformObservation(env, lambda obs: obs + np.inf, None), "Observations must be finite"),
    ],
)
def test_non_finite_data_raises_value_error(wrap_env, message):
    with pytest.raises(ValueError, match=message):
        OnlineActorCritic("HexSSPPolicy", wrap_env(gym.make("CartPole-v1"))).learn(300)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"rule": "td"}, "rule"),
        ({"gamma": 1.5}, "gamma"),
        ({"policy_kwargs": {"features_extractor_kwargs": {"bins": 100}}}, "number of cells"),
    ],
)
def test_invalid_arguments_raise_value_error(kwargs, message):
    with pytest.raises(ValueError, match=message):
        OnlineActorCritic("TabularPolicy", "CartPole-v1", **kwargs)
