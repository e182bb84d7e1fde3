"""Every SB3 and sb3-contrib algorithm is restored with its settings and state."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch as th
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.her import GoalSelectionStrategy

from sb3_ringattractor import DecoupledDQN, load_checkpoint
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checks import get_constructor_parameters
from sb3_ringattractor.policies import RingActorCriticPolicy

OFF_POLICY = {"learning_starts": 12, "batch_size": 8, "buffer_size": 99}
ON_POLICY = {"n_steps": 8, "batch_size": 8}
HER = {
    "replay_buffer_class": sb3.HerReplayBuffer,
    "replay_buffer_kwargs": {"goal_selection_strategy": GoalSelectionStrategy.FINAL},
}
NORMAL_NOISE = NormalActionNoise(np.zeros(1), np.full(1, 0.3))
OU_NOISE = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.3), theta=0.4, dt=0.5, initial_noise=np.ones(1))


def make_pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=4)


def make_cartpole():
    return gym.make("CartPole-v1")


CASES = {
    "a2c": (sb3.A2C, make_cartpole, {"rms_prop_eps": 0.01, "stats_window_size": 7}),
    "a2c_adam": (sb3.A2C, make_cartpole, {"use_rms_prop": False}),
    "ars": (sb3_contrib.ARS, make_pendulum, {"n_delta": 2, "delta_std": LinearSchedule(0.3, 0.1, 0.5)}),
    "crossq": (sb3_contrib.CrossQ, make_pendulum, OFF_POLICY),
    "ddpg": (sb3.DDPG, make_pendulum, OFF_POLICY | {"action_noise": OU_NOISE}),
    "decoupled_dqn": (DecoupledDQN, make_pendulum, OFF_POLICY | {"n_steps": 2, "learning_rate": 1e-3}),
    "dqn_her": (sb3.DQN, lambda: BitFlippingEnv(3, max_steps=3), OFF_POLICY | HER),
    "maskable_ppo": (sb3_contrib.MaskablePPO, lambda: InvalidActionEnvDiscrete(4, n_invalid_actions=1), ON_POLICY),
    "ppo": (sb3.PPO, make_pendulum, ON_POLICY | {"use_sde": True, "clip_range": lambda progress: 0.2 * progress}),
    "qrdqn": (sb3_contrib.QRDQN, make_cartpole, OFF_POLICY | {"n_steps": 3}),
    "recurrent_ppo": (sb3_contrib.RecurrentPPO, make_cartpole, ON_POLICY | {"n_epochs": 1}),
    "sac": (sb3.SAC, make_pendulum, OFF_POLICY | {"ent_coef": "auto_0.5"}),
    "sac_fixed": (sb3.SAC, make_pendulum, OFF_POLICY | {"ent_coef": 0.3, "use_sde": True}),
    "td3": (sb3.TD3, make_pendulum, OFF_POLICY | {"action_noise": NORMAL_NOISE}),
    "tqc": (sb3_contrib.TQC, make_pendulum, OFF_POLICY),
    "trpo": (sb3_contrib.TRPO, make_cartpole, ON_POLICY),
}


def train_model(case):
    algorithm_class, make_env, settings = CASES[case]
    policy = {"dqn_her": "MultiInputPolicy", "recurrent_ppo": "MlpLstmPolicy"}.get(case, "MlpPolicy")
    model = algorithm_class(policy, make_env(), policy_kwargs={"net_arch": [8]}, seed=0, **copy.deepcopy(settings))
    return model.learn(16)


def get_comparable_state(model):
    """Return every numeric attribute, constructor argument and schedule, and SB3's own list of parameters."""
    transient_names = {"start_time", "seed", "_total_timesteps", "_current_progress_remaining", "n_envs"}
    parameter_names = get_constructor_parameters(type(model)).keys() & {"policy_kwargs", "train_freq", "ent_coef"}
    state = {}
    for name, value in vars(model).items():
        if name in transient_names or name.startswith(("_resume", "_progress")):
            continue
        if isinstance(value, int | float | np.number | type) or name in parameter_names:
            state[name] = value
        elif isinstance(value, th.Tensor):
            state[name] = value.tolist()
        elif name.endswith("_schedule") or name == "clip_range":
            state[name] = [round(value(progress), 12) for progress in (0, 0.3, 0.75, 1)]
    for name, value in model.get_parameters().items():
        is_optimizer = "param_groups" in value
        state[name] = value["param_groups"] if is_optimizer else {key: item.tolist() for key, item in value.items()}
    return state


def test_cases_cover_every_algorithm():
    exported = [getattr(package, name) for package in (sb3, sb3_contrib) for name in package.__all__]
    algorithms = {item for item in exported if isinstance(item, type) and issubclass(item, BaseAlgorithm)}
    assert algorithms <= {algorithm_class for algorithm_class, _, _ in CASES.values()}


@pytest.mark.filterwarnings("error:.*n_steps")
@pytest.mark.parametrize("case", CASES)
def test_round_trip_restores_state_and_resumes_training(case, write_checkpoint):
    model = train_model(case)
    loaded = load_checkpoint(write_checkpoint(model))
    assert get_comparable_state(loaded) == get_comparable_state(model)
    _, make_env, _ = CASES[case]
    loaded.set_env(make_env())
    loaded.learn(20, reset_num_timesteps=False)
    assert loaded._n_updates > model._n_updates


@pytest.mark.parametrize("case", ["ddpg", "td3"])
def test_action_noise_produces_same_samples(case, write_checkpoint):
    model = train_model(case)
    model.action_noise.reset()
    samples = []
    for noise in (model.action_noise, load_checkpoint(write_checkpoint(model)).action_noise):
        np.random.seed(0)
        samples.append([noise(), noise()])
    np.testing.assert_array_equal(*samples, strict=True)


def test_vectorized_noise_loads_with_another_env_count(write_checkpoint):
    model = sb3.TD3("MlpPolicy", make_vec_env(make_pendulum, 2), action_noise=NORMAL_NOISE, buffer_size=9).learn(2)
    loaded = load_checkpoint(write_checkpoint(model), make_vec_env(make_pendulum, 3)).learn(3)
    assert loaded.action_noise().shape == (3, 1)


def test_entropy_coefficient_keeps_training(write_checkpoint):
    model = train_model("sac")
    loaded = load_checkpoint(write_checkpoint(model), make_pendulum()).learn(14)
    assert 0 < abs(loaded.log_ent_coef.item() - model.log_ent_coef.item()) < 1e-3


def test_caller_settings_replace_stored_state(write_checkpoint):
    path = write_checkpoint(train_model("sac_fixed"))
    assert load_checkpoint(path, ent_coef=0.5).ent_coef_tensor == 0.5
    assert load_checkpoint(path, make_pendulum(), n_steps=2).learn(1).replay_buffer.n_steps == 2


@pytest.mark.parametrize(
    ("case", "env_id", "hidden_key", "output_key"),
    [
        ("sac", "Pendulum-v1", "actor.latent_pi.0.weight", "actor.mu.weight"),
        ("td3", "Pendulum-v1", "actor.mu.0.weight", "actor.mu.2.weight"),
        ("qrdqn", "CartPole-v1", "quantile_net.quantile_net.0.weight", "quantile_net.quantile_net.2.weight"),
        ("recurrent_ppo", "CartPole-v1", "lstm_actor.weight_hh_l0", "action_net.weight"),
        ("ars", "Pendulum-v1", "action_net.0.weight", "action_net.2.weight"),
    ],
)
def test_new_head_keeps_only_hidden_layers(case, env_id, hidden_key, output_key, write_checkpoint):
    model = train_model(case)
    for parameter in model.policy.parameters():
        th.nn.init.uniform_(parameter)
    expected = model.policy.state_dict()
    actual = load_checkpoint(write_checkpoint(model), env_id, new_head=True).policy.state_dict()
    assert th.equal(actual[hidden_key], expected[hidden_key])
    assert not th.equal(actual[output_key], expected[output_key])


def test_new_head_adapts_settings_to_action_shape(write_checkpoint):
    env = make_pendulum()
    env.action_space = gym.spaces.Box(-1, 1, (3,))
    assert load_checkpoint(write_checkpoint(train_model("sac")), env, new_head=True).target_entropy == -3
    with pytest.raises(CheckpointError, match="action_noise"):
        load_checkpoint(write_checkpoint(train_model("td3")), env, new_head=True)


class CuriousA2C(sb3.A2C):
    def __init__(self, *args, bonus_scale=1.0, **kwargs):
        self.bonus_scale = bonus_scale
        self.visit_counts = {}
        self.predictor = th.nn.Linear(4, 2)
        super().__init__(*args, **kwargs)

    def _get_torch_save_params(self):
        return ["policy", "policy.optimizer", "predictor"], []


def test_subclass_state_is_restored(write_checkpoint):
    model = CuriousA2C(RingActorCriticPolicy, "CartPole-v1", bonus_scale=0.2)
    model.visit_counts[1, 2] = 3
    loaded = load_checkpoint(write_checkpoint(model), classes=[CuriousA2C])
    assert loaded.bonus_scale == 0.2
    assert loaded.visit_counts == {(1, 2): 3}
    assert th.equal(loaded.predictor.weight, model.predictor.weight)


def test_unstorable_subclass_state_is_rejected(write_checkpoint):
    model = CuriousA2C("MlpPolicy", "CartPole-v1")
    model.visit_counts = object()
    with pytest.raises(CheckpointError, match="visit_counts"):
        write_checkpoint(model)
    del model.bonus_scale
    with pytest.raises(CheckpointError, match="bonus_scale"):
        write_checkpoint(model)
