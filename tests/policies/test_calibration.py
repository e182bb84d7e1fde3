"""The encoders fit the training observations under every algorithm, and rarely synchronise with the host."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor import BayesianDQN, EfficientZero, OnlineActorCritic
from sb3_ringattractor.policies import (
    HexSSPExtractor,
    RingActorCriticPolicy,
    RingDQNPolicy,
    RingQRDQNPolicy,
    RingRecurrentPolicy,
    StandardizedExtractor,
)
from sb3_ringattractor.ssp import GridCells
from sb3_ringattractor.ssp.scaler import ObservationScaler

MEAN = np.array([5000, -1e-3])
DEVIATION = np.array([200, 1e-5])
REPLAY = {"learning_starts": 64, "batch_size": 64, "buffer_size": 200, "train_freq": 4}
ROLLOUT = {"n_steps": 64, "batch_size": 64}


def make_extractor_kwargs(extractor_class=HexSSPExtractor):
    return {"policy_kwargs": {"features_extractor_class": extractor_class, "net_arch": [8]}}


MODELS = {
    "ring dqn": (DQN, RingDQNPolicy, REPLAY),
    "ring qrdqn": (QRDQN, RingQRDQNPolicy, REPLAY),
    "ring a2c": (A2C, RingActorCriticPolicy, {}),
    "ring ppo": (PPO, RingActorCriticPolicy, ROLLOUT | {"policy_kwargs": {"share_features_extractor": False}}),
    "ring trpo": (TRPO, RingActorCriticPolicy, ROLLOUT),
    "ring recurrent": (RecurrentPPO, RingRecurrentPolicy, ROLLOUT),
    "bayesian": (BayesianDQN, "HexSSPPolicy", REPLAY),
    "efficientzero": (EfficientZero, "HexSSPPolicy", REPLAY | {"train_freq": 16}),
    "online": (OnlineActorCritic, "HexSSPPolicy", {}),
    "online grid cells": (OnlineActorCritic, "GridCellPolicy", {}),
    "dqn": (DQN, "MlpPolicy", REPLAY | make_extractor_kwargs() | {"target_update_interval": 1, "train_freq": 5}),
    "sac": (SAC, "MlpPolicy", REPLAY | make_extractor_kwargs()),
    "tqc": (TQC, "MlpPolicy", REPLAY | make_extractor_kwargs()),
    "ddpg": (DDPG, "MlpPolicy", REPLAY | make_extractor_kwargs()),
    "crossq": (CrossQ, "MlpPolicy", REPLAY | make_extractor_kwargs() | {"policy_delay": 1}),
    "ppo grid cells": (PPO, "MlpPolicy", ROLLOUT | make_extractor_kwargs(GridCells)),
    "ppo standardized": (PPO, "MlpPolicy", ROLLOUT | make_extractor_kwargs(StandardizedExtractor)),
}


class GaussianEnv(gym.Env):
    """Returns normally distributed observations that are unrelated to the declared bounds."""

    observation_space = spaces.Box(-1e9, 1e9, (2,))

    def __init__(self, continuous=False):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        return np.float32(self.np_random.normal(MEAN, DEVIATION)), 1.0, self.np_random.random() < 0.1, False, {}


@pytest.mark.parametrize("name", MODELS)
def test_only_training_fits_every_scaler(name, tmp_path):
    algorithm, policy, kwargs = MODELS[name]
    env = GaussianEnv(continuous=algorithm in (SAC, TQC, DDPG, CrossQ))
    model = algorithm(policy, env, seed=0, **deepcopy(kwargs)).learn(128)
    scalers = [module for module in model.policy.modules() if isinstance(module, ObservationScaler)]
    assert scalers
    for scaler in scalers:
        assert (np.abs(scaler.running_centre.cpu().numpy() - MEAN) < DEVIATION).all()
        np.testing.assert_allclose(scaler.running_scale.cpu(), DEVIATION, rtol=0.45)

    trained_state = deepcopy(model.policy.state_dict())
    model.save(tmp_path / "model")
    for candidate in (model, algorithm.load(tmp_path / "model")):
        for module in candidate.policy.modules():
            if isinstance(module, ObservationScaler):
                module(th.ones(5, 2, device=candidate.device))
        candidate.predict(np.ones((5, 2), np.float32))
        evaluate_policy(candidate, model.get_env(), 1)
        th.testing.assert_close(candidate.policy.state_dict(), trained_state, atol=0, rtol=0)


def test_target_network_has_the_online_encoding_between_target_updates():
    model = DQN(RingDQNPolicy, GaussianEnv(), target_update_interval=10_000, **REPLAY).learn(100)
    points = th.tensor(np.float32([MEAN, MEAN + DEVIATION]), device=model.device)
    assert model.q_net.features_extractor(points).equal(model.q_net_target.features_extractor(points))


def test_explicit_length_scale_is_never_fitted():
    space = spaces.Dict(given=spaces.Box(-1, 1, (1,)), fitted=spaces.Box(-1, 1, (1,)))
    extractor = HexSSPExtractor(space, length_scale={"given": 0.25}).train()
    th.manual_seed(0)
    extractor({key: 100 * th.randn(500, 1) for key in space})
    length_scales = dict(zip(space, extractor.copy_ssp_in_observation_units().length_scale.tolist(), strict=True))
    assert length_scales == {"given": pytest.approx(0.25), "fitted": pytest.approx(100, rel=0.15)}


@pytest.mark.parametrize("high", [np.iinfo(np.int32).max, 10**9])
def test_placeholder_bounds_preserve_resolution_of_explicit_length_scale(high):
    points = th.tensor([[0.0, 0.0], [5.0, 3.0]])
    tight, loose = (
        HexSSPExtractor(spaces.Box(0, bound, (2,), np.int32), length_scale=1.0)(points) for bound in (10, high)
    )
    th.testing.assert_close(loose @ loose.T, tight @ tight.T, atol=1e-3, rtol=0)


def test_periodic_dimension_still_wraps_after_fitting():
    extractor = HexSSPExtractor(spaces.Box(-np.inf, np.inf, (2,)), periods=[None, 360]).train()
    extractor(th.rand(100, 2) * 20)
    first, wrapped, opposite = extractor(th.tensor([[3.0, 10.0], [3.0, 370.0], [3.0, 190.0]]))
    th.testing.assert_close(wrapped, first, atol=1e-4, rtol=0)
    assert (opposite - first).norm() > 0.5


def test_standardized_observation_is_added_to_the_ssp():
    box = spaces.Box(-1, 1, (3,))
    points = 50 * th.randn(200, 3)
    combined, ssp_only = (HexSSPExtractor(box, observation_gain=gain).train()(points) for gain in (1, 0))
    th.testing.assert_close((combined - ssp_only)[:, :3], StandardizedExtractor(box).train()(points))
    assert combined[:, 3:].equal(ssp_only[:, 3:])


def fit_and_move_to_meta_device(extractor):
    """Meta tensors have no data, so every host synchronisation on them raises an error."""
    extractor.train()(th.randn(1600, 2))
    return extractor.to("meta")


@pytest.mark.parametrize(
    ("extractor_class", "kwargs"),
    [
        (HexSSPExtractor, {}),
        (HexSSPExtractor, {"learn_length_scale": True, "periods": [None, 1], "robust": False}),
        (HexSSPExtractor, {"calibrate": False}),
        (GridCells, {"n_cells": 8}),
        (StandardizedExtractor, {}),
    ],
)
def test_training_passes_between_fits_make_no_host_synchronization(extractor_class, kwargs):
    extractor = fit_and_move_to_meta_device(extractor_class(GaussianEnv.observation_space, **kwargs))
    batch = th.empty(32, 2, device="meta")
    for _ in range(3):
        assert extractor.train()(batch).shape == (32, extractor.features_dim)
    with pytest.raises(RuntimeError, match="meta"):  # action selection reads the result of the finite check
        extractor.eval()(batch)


def test_target_network_makes_no_host_synchronization():
    model = DQN(RingDQNPolicy, GaussianEnv(), device="cpu", **REPLAY).learn(68)
    extractor = model.q_net_target.features_extractor.to("meta")
    assert not extractor.training
    assert extractor(th.empty(32, 2, device="meta")).shape == (32, extractor.features_dim)


@pytest.mark.parametrize("extractor_class", [HexSSPExtractor, GridCells, StandardizedExtractor])
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("is_training", [False, True])
def test_non_finite_observation_raises_immediately_on_cpu(extractor_class, requires_grad, is_training):
    extractor = extractor_class(GaussianEnv.observation_space).train(is_training)
    with pytest.raises(ValueError, match="Observations must be finite"):
        extractor(th.tensor([[0, np.inf]], requires_grad=requires_grad))


@pytest.mark.parametrize(("high", "normalize"), [(np.inf, False), (5000, True)])
def test_ppo_learns_cartpole_in_millimetres(high, normalize):
    def make_env():
        space = spaces.Box(-high, high, (4,))
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda obs: 1000 * obs + 300, space)

    env = make_vec_env(make_env, 8, seed=0)
    env = VecNormalize(env, norm_reward=False) if normalize else env
    model = PPO(RingActorCriticPolicy, env, n_steps=64, batch_size=256, n_epochs=8, learning_rate=2e-3, seed=0)
    assert evaluate_policy(model.learn(5000), env, 8)[0] > 120  # a random policy scores 22
