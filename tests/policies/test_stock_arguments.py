"""What works with a stock policy keeps working after the swap, and has its effect."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.envs import SimpleMultiObsEnv
from stable_baselines3.common.monitor import Monitor

from sb3_ringattractor import BayesianDQN, EfficientZero, OnlineActorCritic
from sb3_ringattractor.policies import (
    RingActorCriticPolicy,
    RingDQNPolicy,
    RingMaskablePolicy,
    RingQRDQNPolicy,
    RingRecurrentPolicy,
    TabularExtractor,
)
from sb3_ringattractor.ring import RingHead, RNNHead
from sb3_ringattractor.ssp import GridCells


def test_cnn_output_dim_sets_the_width_of_a_dict_image():
    def get_width(cnn_output_dim):
        options = {"features_extractor_kwargs": {"cnn_output_dim": cnn_output_dim}}
        return PPO(RingActorCriticPolicy, SimpleMultiObsEnv(), policy_kwargs=options).policy.features_dim

    assert get_width(48) - get_width(32) == 16


def test_nature_cnn_arguments_reach_the_fast_cnn():
    options = {"normalize_images": False, "features_extractor_kwargs": {"features_dim": 24, "normalized_image": True}}
    policy = RingActorCriticPolicy(spaces.Box(0, 1, (1, 36, 36)), spaces.Discrete(2), lambda _: 1e-3, **options)
    assert policy.extract_features(th.rand(2, 1, 36, 36)).shape == (2, 24)


def test_option_that_only_torch_adam_has_selects_that_optimizer():
    model = DQN(RingDQNPolicy, "CartPole-v1", policy_kwargs={"optimizer_kwargs": {"amsgrad": True}}).learn(110)
    assert all("max_exp_avg_sq" in state for state in model.policy.optimizer.state.values())
    assert model.policy.optimizer.state


def test_lstm_settings_are_accepted_only_where_they_describe_the_ring():
    model = RecurrentPPO(RingRecurrentPolicy, "CartPole-v1", policy_kwargs={"enable_critic_lstm": True})
    assert model.policy.lstm_critic is not model.policy.lstm_actor
    with pytest.raises(TypeError, match="takes no shared_lstm"):
        RecurrentPPO(RingRecurrentPolicy, "CartPole-v1", policy_kwargs={"shared_lstm": True})


def test_efficientzero_rejects_n_steps():
    with pytest.raises(ValueError, match="td_steps"):
        EfficientZero("MlpPolicy", "CartPole-v1", n_steps=3)


def test_classes_can_be_named_by_dotted_path():
    options = {
        "features_extractor_class": "sb3_ringattractor.policies.TabularExtractor",
        "head_class": "sb3_ringattractor.ring.RNNHead",
        "optimizer_class": "torch.optim.SGD",
        "activation_fn": "torch.nn.ELU",
    }
    policy = DQN(RingDQNPolicy, "Compass-v0", policy_kwargs=options).policy
    parts = (policy.q_net.features_extractor, policy.q_net.head, policy.optimizer, policy.q_net.hidden[-1])
    assert list(map(type, parts)) == [TabularExtractor, RNNHead, th.optim.SGD, th.nn.ELU]


@pytest.mark.parametrize("argument", ["features_extractor_class", "head_class", "optimizer_class", "activation_fn"])
@pytest.mark.parametrize("path", ["torch.nn.Missing", "missing.Class", "math.pi"])
def test_invalid_dotted_path_names_its_argument(argument, path):
    with pytest.raises(ValueError, match=f"{argument} must be a class"):
        A2C(RingActorCriticPolicy, "CartPole-v1", policy_kwargs={argument: path})


@pytest.mark.parametrize(("algorithm", "policy"), [(DQN, RingDQNPolicy), (QRDQN, RingQRDQNPolicy)])
def test_value_network_save_round_trip(algorithm, policy, tmp_path):
    network = next(algorithm(policy, "Compass-v0").learn(120).policy.children())
    network.save(tmp_path / "network")
    points = th.rand(3, 2, device=network.device)
    assert type(network).load(tmp_path / "network")(points).equal(network(points))


def test_online_policy_can_be_called():
    model = OnlineActorCritic("HexSSPPolicy", "CartPole-v1", warm_up=0, seed=0).learn(500)
    points = th.randn(20, 4)
    assert (
        model.policy(points, deterministic=True).tolist()
        == model.predict(points.numpy(), deterministic=True)[0].tolist()
    )


def test_maskable_policy_learns_among_the_allowed_actions():
    allowed = np.arange(8) % 2 == 0

    class RejectMaskedActions(gym.ActionWrapper):
        def action(self, action):
            assert allowed[action]
            return action

    env = RejectMaskedActions(gym.make("Compass-v0", n_headings=8, goal_radius=0.15))
    env = ActionMasker(Monitor(env), lambda _: allowed)
    model = MaskablePPO(RingMaskablePolicy, env, n_steps=256, n_epochs=4, learning_rate=2e-3, gamma=0.9, seed=0)
    assert type(model.policy.action_net) is RingHead
    assert evaluate_policy(model.learn(1500), env, 10)[0] > 1.2  # never reaching the goal gives at most 0.85


@pytest.mark.parametrize("extractor_class", [TabularExtractor, GridCells])
@pytest.mark.parametrize(
    "space",
    [spaces.MultiDiscrete([2, 3]), spaces.Dict(bit=spaces.MultiBinary(1), mode=spaces.Discrete(3))],
    ids=["MultiDiscrete", "Dict"],
)
def test_extractors_distinguish_all_discrete_observations(extractor_class, space):
    policy = RingActorCriticPolicy(space, spaces.Discrete(2), lambda _: 0, features_extractor_class=extractor_class)
    pairs = np.array([[bit, mode] for bit in range(2) for mode in range(3)])
    observations = {"mode": pairs[:, 1], "bit": pairs[:, :1]} if isinstance(space, spaces.Dict) else pairs
    features = policy.extract_features(policy.obs_to_tensor(observations)[0])
    assert th.linalg.matrix_rank(features) == 6


def test_unroll_takes_a_stack_of_discrete_observations():
    env = gym.wrappers.FrameStackObservation(gym.make("FrozenLake-v1"), 3)
    policy = A2C(RingActorCriticPolicy, env, policy_kwargs={"unroll": 3}).learn(10).policy
    features = policy.extract_features(th.tensor([[0, 5, 15]], device=policy.device))
    assert features.view(3, 16).argmax(dim=1).tolist() == [0, 5, 15]


@pytest.mark.parametrize(
    "make_model",
    [
        lambda: DQN(RingDQNPolicy, "Compass-v0"),
        lambda: BayesianDQN("HexSSPPolicy", "Compass-v0"),
        lambda: A2C(RingActorCriticPolicy, "Compass-v0", policy_kwargs={"features_extractor_class": TabularExtractor}),
    ],
)
def test_policy_holds_no_float64_tensor(make_model):
    """Apple's MPS backend rejects them."""
    assert th.float64 not in {tensor.dtype for tensor in make_model().policy.state_dict().values()}
