import math

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise

from sb3_ringattractor import DecoupledDQN
from sb3_ringattractor.algorithms.bump_exploration import BumpExploration
from sb3_ringattractor.policies import DecoupledPolicy, RingActorCriticPolicy, RingDQNPolicy, RingMaskablePolicy
from sb3_ringattractor.policies.action_bins import ActionBins
from sb3_ringattractor.policies.queries import find_ring

VECTOR = spaces.Box(-1, 1, (2,))
IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
SHORT_RUN = {"learning_starts": 8, "batch_size": 8, "buffer_size": 200, "seed": 0}


class TargetEnv(gym.Env):
    """Episodes of one step, whose reward is the negative squared distance from the action to `target`."""

    def __init__(self, action_space, target=0, observation_space=VECTOR, reward_scale=1.0):
        self.action_space = action_space
        self.observation_space = observation_space
        self.target = target
        self.reward_scale = reward_scale

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action))
        reward = -self.reward_scale * np.square(np.asarray(action, float) - self.target).sum()
        return self.observation_space.sample(), reward, True, False, {}


def make_small_model(env, **options):
    policy_kwargs = {"net_arch": [16]} | options.pop("policy_kwargs", {})
    return DecoupledDQN(DecoupledPolicy, env, policy_kwargs=policy_kwargs, **SHORT_RUN | options)


def predict_action(model):
    return model.predict(np.zeros(2, np.float32), deterministic=True)[0]


def test_learns_pendulum():
    env = make_vec_env("Pendulum-v1", 4)
    model = DecoupledDQN("MlpPolicy", env, train_freq=2, policy_kwargs={"net_arch": [64, 64]}, seed=0).learn(5000)
    assert evaluate_policy(model, env, 8)[0] > -400  # random play scores about -1,200


@pytest.mark.parametrize("reward_scale", [1e-4, 1e4])
def test_learns_an_action_between_bins_for_any_reward_scale(reward_scale):
    env = TargetEnv(spaces.Box(0, 4, (2,)), target=[1.4, 2.6], reward_scale=reward_scale)
    options = {"batch_size": 64, "learning_starts": 200, "learning_rate": lambda remaining: 0.02 * remaining}
    model = make_small_model(env, policy_kwargs={"n_bins": 5}, **options).learn(600)
    np.testing.assert_allclose(predict_action(model), [1.4, 2.6], atol=0.25)
    best_value = model.policy.q_net(th.zeros(1, 2)).amax(dim=2).mean().item()
    assert abs(best_value) < reward_scale


def test_learns_multi_discrete_actions_with_unequal_sizes():
    env = TargetEnv(spaces.MultiDiscrete([5, 2, 5], start=[-2, 0, 0]), target=[-1, 1, 4])
    options = {"batch_size": 64, "learning_starts": 200, "learning_rate": lambda remaining: 0.02 * remaining}
    assert predict_action(make_small_model(env, **options).learn(600)).tolist() == [-1, 1, 4]


def test_target_is_the_double_q_value_of_the_best_joint_action():
    model = make_small_model("Pendulum-v1", gamma=0.9, tau=0.0, learning_rate=0.05).learn(40)
    samples = model.replay_buffer.sample(16)
    online_values = model.policy.q_net(samples.next_observations)[:, 0]
    target_values = model.policy.q_net_target.compute_normalized_values(samples.next_observations)[:, 0]
    next_values = target_values[range(16), online_values.argmax(dim=1)]
    expected = samples.rewards[:, 0] / model.policy.q_net.reward_scale + samples.discounts[:, 0] * next_values
    th.testing.assert_close(model._compute_targets(samples), expected)
    assert samples.discounts.min() == pytest.approx(0.9**3)


@pytest.mark.parametrize(
    ("action_space", "observation_space", "policy_kwargs"),
    [
        (spaces.Box(np.float32([[0, 1], [2, 3]]), np.float32([[1, 1], [5, 4]])), spaces.Discrete(3), {}),
        (spaces.Box(-math.pi, math.pi, (2,), np.float64), VECTOR, {"periodic": [True, False], "layout": "shuffled"}),
        (spaces.Box(0, 100, (2,), np.int32), IMAGE, {"head_class": "linear"}),
        (spaces.MultiDiscrete([3, 4]), spaces.Dict({"image": IMAGE, "vector": VECTOR}), {"head_class": "rnn"}),
        (spaces.MultiBinary(3), VECTOR, {}),
    ],
    ids=["matrix", "periodic", "integer", "multi_discrete", "multi_binary"],
)
def test_save_and_load_preserve_predictions_and_training_resumes(
    action_space, observation_space, policy_kwargs, tmp_path
):
    def make_env():
        return TargetEnv(action_space, observation_space=observation_space)

    model = make_small_model(make_vec_env(make_env, 2), policy_kwargs=policy_kwargs).learn(16)
    observations = model.env.reset()
    expected = model.predict(observations, deterministic=True)[0]
    assert expected.shape == (2, *action_space.shape)
    assert action_space.contains(model.predict(observation_space.sample())[0])

    model.save(tmp_path / "model")
    loaded = DecoupledDQN.load(tmp_path / "model", make_env())
    copies = [loaded]
    for index, module in enumerate([model.policy, model.policy.q_net]):
        module.save(tmp_path / f"{index}.pt")
        copies.append(type(module).load(tmp_path / f"{index}.pt"))
    np.testing.assert_array_equal(copies[0].predict(observations, deterministic=True)[0], expected)
    np.testing.assert_array_equal(copies[1].predict(observations)[0], expected)
    assert copies[2].reward_scale == model.policy.q_net.reward_scale
    assert loaded.learn(16, reset_num_timesteps=False)._n_updates > model._n_updates
    assert loaded.replay_buffer.n_steps == 3


@pytest.mark.parametrize("n_envs", [1, 4])
def test_default_is_one_gradient_step_per_two_transitions(n_envs):
    model = make_small_model(make_vec_env("Pendulum-v1", n_envs), learning_starts=0).learn(64)
    assert model._n_updates == 32


def test_accepts_action_noise_and_a_stock_replay_buffer():
    options = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_starts": 0, "learning_rate": 0.0}
    noise = NormalActionNoise(np.array([5.0, -5.0]), np.zeros(2))
    env = TargetEnv(spaces.Box(1, 3, (2,)))
    model = make_small_model(env, action_noise=noise, replay_buffer_class=ReplayBuffer, n_steps=1, **options).learn(8)
    assert model.replay_buffer.actions[:8, 0].tolist() == [[3, 1]] * 8


@pytest.mark.parametrize("persistence", [0.0, 0.8])
def test_exploration_rate_does_not_depend_on_persistence(persistence):
    np.random.seed(0)
    exploration = BumpExploration(ActionBins(VECTOR, 9), n_envs=1000)
    greedy = np.full((1000, 2), -100.0)
    masks = [exploration.perturb_positions(greedy, 0.3, persistence) != greedy for _ in range(30)]
    assert masks[-1].mean() == pytest.approx(0.3, abs=0.04)
    assert masks[-1][masks[-2]].mean() == pytest.approx(persistence + (1 - persistence) * 0.3, abs=0.06)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {}, "only supports"),
        (TargetEnv(spaces.Box(0, np.inf, (1,))), {}, "finite"),
        (TargetEnv(VECTOR, reward_scale=np.nan), {}, "rewards are finite"),
        ("Pendulum-v1", {"exploration_persistence": 2}, "exploration_persistence"),
        ("Pendulum-v1", {"policy_kwargs": {"layout": [0, 1]}}, 'layout must be None or "shuffled"'),
    ],
)
def test_invalid_input_raises_an_error_that_names_it(env, options, message):
    with pytest.raises((AssertionError, ValueError), match=message):
        make_small_model(env, **options).learn(16)


def test_policy_of_another_algorithm_raises_type_error():
    with pytest.raises(TypeError, match="needs a DecoupledPolicy"):
        DecoupledDQN(RingDQNPolicy, "Pendulum-v1")


@pytest.mark.parametrize(
    ("action_space", "target", "policy_kwargs"),
    [
        (spaces.MultiDiscrete([4, 3], start=[-1, 0]), [-1, 2], {}),
        (spaces.MultiBinary(3), [1, 0, 1], {}),
        (spaces.Box(0, 4, (2, 1)), [[1], [4]], {"n_bins": 5}),
        (spaces.Box(-2, 2, (2,)), [1, -1], {}),
    ],
    ids=["multi_discrete", "multi_binary", "binned_box", "gaussian_box"],
)
def test_ppo_learns_multi_dimensional_actions(action_space, target, policy_kwargs, tmp_path):
    env = make_vec_env(lambda: TargetEnv(action_space, target), 16)
    options = {"n_steps": 8, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.02, "seed": 0}
    policy_kwargs = policy_kwargs | {"net_arch": [8], "features_extractor_kwargs": {"n_rotations": 1}}
    model = PPO(RingActorCriticPolicy, env, policy_kwargs=policy_kwargs, **options).learn(1536)
    np.testing.assert_allclose(predict_action(model), target, atol=0.4)
    assert (find_ring(model.policy) is None) == hasattr(model.policy, "log_std")
    model.policy.save(tmp_path / "policy.pt")
    loaded = RingActorCriticPolicy.load(tmp_path / "policy.pt")
    np.testing.assert_array_equal(predict_action(loaded), predict_action(model))


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("Pendulum-v1", {"policy_kwargs": {"layout": "shuffled"}}, "need n_bins"),
        ("Pendulum-v1", {"policy_kwargs": {"n_bins": 5}, "use_sde": True}, "needs a Gaussian policy"),
        ("CartPole-v1", {"policy_kwargs": {"periodic": True}}, "periodic does not apply"),
    ],
)
def test_a2c_rejects_options_that_would_have_no_effect(env, options, message):
    with pytest.raises(ValueError, match=message):
        A2C(RingActorCriticPolicy, env, **options)


@pytest.mark.parametrize(
    ("action_space", "mask", "expected"),
    [
        (spaces.MultiDiscrete([3, 2, 3]), [0, 0, 1, 1, 0, 0, 1, 0], [2, 0, 1]),
        (spaces.MultiBinary(2), [0, 1, 1, 0], [1, 0]),
    ],
)
def test_maskable_ppo_selects_only_valid_values_in_each_dimension(action_space, mask, expected):
    class MaskedEnv(TargetEnv):
        def action_masks(self):
            return np.array(mask, bool)

        def step(self, action):
            assert action.tolist() == expected
            return super().step(action.astype(action_space.dtype))

    model = MaskablePPO(RingMaskablePolicy, MaskedEnv(action_space), n_steps=8, batch_size=8, n_epochs=1).learn(8)
    assert find_ring(model.policy) is not None
