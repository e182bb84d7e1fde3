import subprocess
import sys
from copy import deepcopy

import ale_py  # noqa: F401
import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor

from sb3_ringattractor.buffers import FrameReplayBuffer, ReturnSchedule
from sb3_ringattractor.policies import PartialResets, RingActorCriticPolicy, RingDQNPolicy, RingQRDQNPolicy
from sb3_ringattractor.ring import LinearHead, RingLayout
from sb3_ringattractor.wrappers import Atari100KWrapper

OFF_POLICY_KWARGS = {
    "learning_starts": 8,
    "buffer_size": 5000,
    "target_update_interval": 10,
    "train_freq": 2,
    "exploration_final_eps": 0.5,
}
AGENTS = {
    DQN: (RingDQNPolicy, OFF_POLICY_KWARGS),
    QRDQN: (RingQRDQNPolicy, OFF_POLICY_KWARGS),
    A2C: (RingActorCriticPolicy, {}),
    PPO: (RingActorCriticPolicy, {"n_steps": 32, "batch_size": 32, "n_epochs": 2}),
}
parametrize_algorithms = pytest.mark.parametrize("algorithm", AGENTS)


def make_model(algorithm, env, policy_kwargs=None, **kwargs):
    policy, settings = AGENTS[algorithm]
    return algorithm(policy, env, policy_kwargs=policy_kwargs, **({"seed": 0} | settings | kwargs))


class RandomObservationEnv(gym.Env):
    def __init__(self, observation_space):
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), bool(action == 0), False, {}


class QuadrantEnv(gym.Env):
    """A contextual bandit whose correct action is the quadrant of the observation."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(4)
    corners = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]], np.float32) / 2

    def __init__(self, low_reward=0.0, high_reward=1.0):
        self.rewards = low_reward, high_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if seed is None else seed + 999)  # decorrelates it from the action sampler
        self.correct_action = self.np_random.integers(4)
        return self.corners[self.correct_action], {}

    def step(self, action):
        return self.corners[0], self.rewards[int(action == self.correct_action)], True, False, {}


def solves_quadrants(model):
    return model.predict(QuadrantEnv.corners, deterministic=True)[0].tolist() == [0, 1, 2, 3]


@parametrize_algorithms
@pytest.mark.parametrize("head", ["ring", "rnn", "linear"])
def test_learns_with_each_head(algorithm, head):
    assert solves_quadrants(make_model(algorithm, QuadrantEnv(), {"head_class": head}, learning_rate=1e-3).learn(1000))


@pytest.mark.parametrize(
    ("low_reward", "high_reward", "dueling"), [(0, 1e-3, True), (0, 1e4, True), (-1000, -500, True), (0, 1e4, False)]
)
def test_dqn_learns_values_of_any_scale(low_reward, high_reward, dueling):
    options = {"learning_rate": lambda remaining: 1e-3 * min(1, 3 * remaining), "train_freq": 1}
    model = make_model(DQN, QuadrantEnv(low_reward, high_reward), {"dueling": dueling}, **options).learn(2000)
    assert solves_quadrants(model)
    values = model.q_net(th.tensor(QuadrantEnv.corners)).detach()
    assert np.abs(values.numpy() - np.where(np.eye(4), high_reward, low_reward)).mean() < 0.05 * (
        high_reward - low_reward
    )


@parametrize_algorithms
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
        spaces.Box(0, 255, (40, 44, 3), np.uint8),
        spaces.Box(0, 255, (7, 7, 3), np.uint8),
        spaces.Box(0, 1, (2000,)),
        spaces.Box(0, 1, (2, 36, 36)),
        spaces.Discrete(6),
        spaces.MultiDiscrete([2, 3]),
        spaces.Dict(x=spaces.Box(0, 1, (2,)), n=spaces.Discrete(3), image=spaces.Box(0, 255, (1, 8, 8), np.uint8)),
        spaces.Dict(n=spaces.Discrete(3), bits=spaces.MultiBinary(2)),
    ],
    ids=lambda space: f"{type(space).__name__}{space.shape}",
)
def test_trains_every_parameter_on_each_kind_of_observation(algorithm, space):
    model = make_model(algorithm, make_vec_env(lambda: RandomObservationEnv(space), n_envs=2))
    before = deepcopy(dict(model.policy.named_parameters()))
    model.learn(64)
    assert [name for name, value in model.policy.named_parameters() if value.equal(before[name])] == []
    assert model.predict(space.sample(), deterministic=True)[0].shape == ()


@parametrize_algorithms
def test_training_leaves_fixed_buffers_unchanged(algorithm):
    model = make_model(algorithm, RandomObservationEnv(spaces.Box(-1, 1, (3,))), {"layout": "shuffled"})

    def get_fixed_buffers():
        return {name: value for name, value in model.policy.named_buffers() if ".scaler." not in name}

    before = deepcopy(get_fixed_buffers())
    model.learn(64)
    after = get_fixed_buffers()
    kernels = [value for name, value in after.items() if name.endswith("input_kernel")]
    assert kernels
    assert all((kernel > 0).all() for kernel in kernels)  # an orthogonal matrix would have both signs
    th.testing.assert_close(after, before, atol=0, rtol=0)
    for name, value in after.items():
        assert value.equal(after[name.replace("_target", "")])


def test_load_in_new_process_with_other_seed_gives_same_outputs(tmp_path):
    get_outputs = """
def get_outputs(model):
    policy = model.policy
    obs = th.linspace(-1, 1, 30).view(10, 3)
    net = getattr(policy, "q_net_target", None) or getattr(policy, "quantile_net_target", None)
    output = net(obs) if net else policy.get_distribution(obs).distribution.logits
    return output.tolist(), (net.head if net else policy.action_net).cell.layout.angles
"""
    namespace = {"th": th}
    exec(get_outputs, namespace)
    script = f"import torch as th\nfrom rl_zoo3 import ALGOS\n{get_outputs}"
    for algorithm in AGENTS:
        name = algorithm.__name__.lower()
        model = make_model(algorithm, RandomObservationEnv(spaces.Box(-1, 1, (3,))), {"layout": "shuffled"}).learn(64)
        model.save(tmp_path / name)
        script += f"\nassert get_outputs(ALGOS[{name!r}].load({name!r}, seed=77)) == {namespace['get_outputs'](model)}"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@parametrize_algorithms
def test_policy_save_keeps_constructor_arguments(algorithm, tmp_path):
    options = {"head_kwargs": {"steps": 5}, "layout": [0.0, 1.0, 2.0, None], "net_arch": [7]}
    options |= {"dueling": False, "double": False} if algorithm in (DQN, QRDQN) else {"share_features_extractor": False}
    policy = make_model(algorithm, QuadrantEnv(), options).policy
    policy.save(tmp_path / "policy")
    loaded = type(policy).load(tmp_path / "policy")
    assert options.items() <= loaded._get_constructor_parameters().items()
    th.testing.assert_close(loaded.state_dict(), policy.state_dict())


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_double_q_target_evaluates_online_greedy_action(algorithm):
    online, target = make_model(algorithm, QuadrantEnv(), {"double": True}).policy.children()
    th.nn.init.normal_(online.head.projection.weight)
    obs = th.randn(50, 2)

    def compute_q_values(net):
        return net(obs).view(50, -1, 4).mean(dim=1)

    assert online.shares_features
    bootstrapped = compute_q_values(target).max(dim=1).values
    target.choose_action = None
    th.testing.assert_close(bootstrapped, compute_q_values(target)[range(50), compute_q_values(online).argmax(dim=1)])
    assert (bootstrapped < compute_q_values(target).max(dim=1).values).any()


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_partial_reset_halves_convolutions_and_skips_trained_model(algorithm):
    model = make_model(algorithm, RandomObservationEnv(spaces.Box(0, 255, (1, 8, 8), np.uint8)), learning_rate=0.0)
    for _ in range(2):
        layers = [
            (net.features_extractor.convolutions[1], net.features_extractor.linear) for net in model.policy.children()
        ]
        was_trained = model._n_updates > 0
        for convolution, dense in layers:
            convolution.weight.data.fill_(1)
            dense.weight.data.fill_(1)
        model.learn(20, PartialResets(at=[0.5]))
        means = [[layer.weight.mean().item() for layer in pair] for pair in layers]
        np.testing.assert_allclose(means, [[1, 1] if was_trained else [0.5, 0]] * 2, atol=0.01)


def test_return_schedule_restarts_at_each_reset():
    model = make_model(DQN, QuadrantEnv(), replay_buffer_class=FrameReplayBuffer, learning_starts=1000, train_freq=1)
    n_steps_by_step = []
    model.replay_buffer.add = lambda *_: n_steps_by_step.append(model.replay_buffer.n_steps)
    model.learn(100, [ReturnSchedule(n_steps=2, initial_n_steps=8, fraction=0.2), PartialResets(at=[0.5])])
    assert [n_steps_by_step[step] for step in (0, 10, 49, 50, 60, 99)] == [8, 4, 2, 8, 4, 2]


def test_dqn_policy_rejects_box_actions():
    with pytest.raises(TypeError, match="needs a Discrete action space"):
        RingDQNPolicy(spaces.Box(0, 1), spaces.Box(0, 1), lambda _: 0)


@pytest.mark.parametrize(("options", "has_layer_norm"), [({}, True), ({"net_arch": [8]}, False)])
def test_given_net_arch_is_built_as_in_sb3(options, has_layer_norm):
    network, target = make_model(DQN, QuadrantEnv(), options).policy.children()
    assert (target.choose_action is not None) == has_layer_norm
    assert any(isinstance(layer, th.nn.LayerNorm) for layer in network.hidden) == has_layer_norm
    assert (network.head.projection.weight.abs().max() < 0.01) == has_layer_norm


def test_output_scale_is_held_for_moderate_values_after_the_first_updates():
    network = make_model(DQN, QuadrantEnv()).q_net
    points = th.ones(2, 2)

    def is_scale_trained(state_value):
        network.state_value.bias.data.fill_(state_value)
        network.zero_grad()
        network(points.to(network.device)).sum().backward()
        return bool(network.log_scale.grad)

    assert all(is_scale_trained(50) for _ in range(1000))
    assert [is_scale_trained(value) for value in (50, -500)] == [False, True]


def test_partial_reset_keeps_shuffled_layout():
    model = make_model(DQN, "Compass-v0", {"layout": "shuffled"}, learning_starts=100)
    cell = model.q_net.head.cell
    expected = cell.get_effective_weights()[1].detach()
    cell.recurrent_weight.data.normal_()
    th.manual_seed(1)
    model.learn(10, PartialResets(at=[0.5]))
    assert cell.get_effective_weights()[1].equal(expected)


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
@pytest.mark.parametrize("space", [spaces.Box(0, 1, (2000,)), spaces.Box(0, 255, (4, 40, 40), np.uint8)])
def test_update_reads_no_value_back_from_the_device(algorithm, space):
    """A meta tensor has no data, so any host synchronisation raises."""
    online, target = make_model(algorithm, RandomObservationEnv(space), {"double": True}).policy.to("meta").children()
    online.set_training_mode(True)
    online._update_count = 10_000
    observations = th.tensor(space.sample()[None]).to("meta")
    with th.no_grad():
        target_values = target(observations)
    (online(observations) - target_values).sum().backward()
    assert all(parameter.grad is not None for parameter in online.parameters())


@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (4, 40, 40), np.uint8)])
def test_exported_network_matches_original(space):
    network = make_model(DQN, RandomObservationEnv(space)).q_net.eval()
    obs = th.tensor(space.sample()[None])
    with th.no_grad():
        th.testing.assert_close(th.export.export(network, (obs,)).module()(obs), network(obs))


def test_copied_policy_trains_independently():
    model = make_model(DQN, QuadrantEnv(), {"double": True}).learn(20)
    original = model.policy
    model.policy = deepcopy(original)
    model._create_aliases()
    before = original.parameters_to_vector()
    assert (model.learn(20).policy.parameters_to_vector() != before).any()
    assert (original.parameters_to_vector() == before).all()
    assert model.q_net_target.choose_action.__self__ is model.q_net


def test_initial_policy_is_near_uniform():
    policy = make_model(A2C, "CartPole-v1").policy
    assert (policy.get_distribution(th.randn(20, 4)).distribution.probs - 0.5).abs().max() < 0.02


def test_layout_from_atari_action_names_is_restored_without_env(tmp_path):
    env = Atari100KWrapper(gym.make("ALE/Qbert-v5"))
    make_model(DQN, env, buffer_size=10).save(tmp_path / "model")
    net = DQN.load(tmp_path / "model").q_net
    assert net.head.cell.layout == RingLayout.from_names(["NOOP", "FIRE", "UP", "RIGHT", "LEFT", "DOWN"])
    images = th.randint(256, (3, 4, 84, 84), dtype=th.uint8)
    th.testing.assert_close(net.eval()(images)[:1], net(images[:1]))


def test_head_class_accepts_a_class():
    assert type(make_model(QRDQN, QuadrantEnv(), {"head_class": LinearHead}).quantile_net.head) is LinearHead


@pytest.mark.parametrize(
    ("algorithm", "policy", "expected_hint"),
    [
        (A2C, RingDQNPolicy, "RingActorCriticPolicy"),
        (PPO, RingQRDQNPolicy, "RingActorCriticPolicy"),
        (QRDQN, RingDQNPolicy, "RingQRDQNPolicy"),
        (DQN, RingQRDQNPolicy, "RingDQNPolicy"),
        (DQN, RingActorCriticPolicy, "RingDQNPolicy"),
        (RecurrentPPO, RingActorCriticPolicy, "RingRecurrentPolicy"),
    ],
)
def test_mismatched_algorithm_raises_with_hint(algorithm, policy, expected_hint):
    with pytest.raises(TypeError, match=f"{policy.__name__} is not a policy for this algorithm.*{expected_hint}"):
        algorithm(policy, "CartPole-v1")


@pytest.mark.parametrize(
    ("env", "options", "expected_message"),
    [
        ("CartPole-v1", {"layout": RingLayout.single(3)}, "layout has 3 actions, but the action space has 2"),
        ("CartPole-v1", {"layout": "double"}, "layout must be"),
        ("CartPole-v1", {"head_class": "rign"}, "head_class must be"),
        ("CartPole-v1", {"features_extractor_kwargs": {"length_scale": -1}}, "length_scale must be positive"),
    ],
)
def test_invalid_policy_kwargs_raise(env, options, expected_message):
    with pytest.raises((TypeError, ValueError), match=expected_message):
        make_model(A2C, env, options)


@parametrize_algorithms
@pytest.mark.parametrize("extractor", [None, FlattenExtractor])
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_non_finite_observation_raises_value_error(algorithm, extractor, invalid_value):
    model = make_model(algorithm, QuadrantEnv(), {"features_extractor_class": extractor})
    with pytest.raises(ValueError, match="Observations must be finite"):
        model.predict(np.array([0, invalid_value]), deterministic=True)


@pytest.mark.skipif(not th.cuda.is_available(), reason="needs CUDA")
@parametrize_algorithms
@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (4, 40, 40), np.uint8)])
def test_model_trained_on_cuda_predicts_the_same_on_cpu(algorithm, space, tmp_path):
    model = make_model(algorithm, RandomObservationEnv(space), device="cuda").learn(64)
    model.save(tmp_path / "model")
    obs = np.array([space.sample() for _ in range(50)])
    on_cpu = algorithm.load(tmp_path / "model", device="cpu").predict(obs, deterministic=True)[0]
    assert (on_cpu == model.predict(obs, deterministic=True)[0]).mean() > 0.9
