"""Exported policies select the same actions as `predict`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO, SAC

from sb3_ringattractor import DecoupledDQN, OnlineActorCritic, load_checkpoint
from sb3_ringattractor.policies import HexSSPExtractor, RingActorCriticPolicy, RingMaskablePolicy
from sb3_ringattractor.policies.export import ExportablePolicy, ExportableRecurrentPolicy

STORED_MODEL_DIRECTORY = Path(__file__).with_name("stored") / "fixtures" / "4c504f5"
BATCH_SIZE = 32


def randomize_weights(model):
    """Give `model` large random weights and zero biases, so that its actions depend on the observation."""
    th.manual_seed(0)
    for name, parameter in model.policy.named_parameters():
        if name.endswith("bias"):
            th.nn.init.zeros_(parameter)
        elif name.endswith("weight") and parameter.ndim > 1:
            th.nn.init.normal_(parameter, std=2 / parameter[0].numel() ** 0.5)
            parameter.data -= parameter.data.mean(dim=1, keepdim=True)
    return model


def load_stored_model(name):
    """Return a stored model, whose encoder is calibrated, with random weights."""
    return randomize_weights(load_checkpoint(STORED_MODEL_DIRECTORY / f"{name}.safetensors", device="cpu"))


def load_bayesian_model():
    model = load_stored_model("bayesian")
    model.policy.selection = "thompson"
    return model


def make_model(algorithm_class, policy, env, **policy_kwargs):
    return randomize_weights(algorithm_class(policy, env, policy_kwargs=policy_kwargs, seed=0, device="cpu"))


STORED_MODEL_NAMES = ["dqn", "dqn_dict", "dqn_image", "dqn_rnn", "qrdqn", "ppo", "a2c_unrolled", "efficientzero"]
STORED_MODEL_NAMES += ["online_ring", "online_grid_cells", "online_tabular"]
MODEL_FACTORIES = {name: lambda name=name: load_stored_model(name) for name in STORED_MODEL_NAMES} | {
    "bayesian": load_bayesian_model,
    "online_primitives": lambda: make_model(OnlineActorCritic, "HexSSPPolicy", "RatBox-v0"),
    "decoupled": lambda: make_model(DecoupledDQN, "MlpPolicy", "RatBox-v0", net_arch=[16], periodic=[True, False]),
    "ppo_box": lambda: make_model(PPO, RingActorCriticPolicy, "RatBox-v0"),
    "sac": lambda: make_model(SAC, "MlpPolicy", "Pendulum-v1", features_extractor_class=HexSSPExtractor, net_arch=[8]),
}


def sample_observations(model, batch_size=BATCH_SIZE, seed=0):
    space = gym.vector.utils.batch_space(model.observation_space, batch_size)
    space.seed(seed)
    return space.sample()


def convert_to_tensor(model, observations):
    tensor, _ = model.policy.obs_to_tensor(observations)
    return tensor


def make_dynamic_shapes(inputs):
    """Mark the batch axis of each tensor in `inputs` as dynamic."""
    if isinstance(inputs, th.Tensor):
        return {0: th.export.Dim.DYNAMIC}
    if isinstance(inputs, dict):
        return {key: make_dynamic_shapes(tensor) for key, tensor in inputs.items()}
    return tuple(map(make_dynamic_shapes, inputs))


def export_with_torch(module, example_inputs):
    return th.export.export(module, example_inputs, dynamic_shapes=make_dynamic_shapes(example_inputs)).module()


def export_with_onnx(module, example_inputs):
    program = th.onnx.export(module, example_inputs, dynamic_shapes=make_dynamic_shapes(example_inputs), verbose=False)

    def run_session(*inputs):
        outputs = program(*inputs)  # runs in ONNX Runtime
        return outputs[0] if len(outputs) == 1 else outputs

    return run_session


@pytest.mark.parametrize(
    ("name", "export_module"),
    [
        *((name, export_with_torch) for name in MODEL_FACTORIES),
        *((name, export_with_onnx) for name in ("dqn_image", "online_primitives")),
    ],
)
def test_exported_policy_matches_predict(name, export_module):
    model = MODEL_FACTORIES[name]()
    observations = sample_observations(model)
    expected, _ = model.policy.predict(observations, deterministic=True)
    example_observations = convert_to_tensor(model, sample_observations(model, batch_size=2, seed=1))
    exported = export_module(ExportablePolicy(model.policy), (example_observations,))
    actual = exported(convert_to_tensor(model, observations)).detach().numpy()
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
    np.testing.assert_array_equal(model.policy.predict(observations, deterministic=True)[0], expected)


def test_exported_maskable_policy_applies_masks():
    model = make_model(MaskablePPO, RingMaskablePolicy, gym.make("Compass-v0", n_headings=8))
    observations = sample_observations(model)
    masks = np.random.default_rng(0).random((BATCH_SIZE, 8)) < 0.5
    example_inputs = (th.zeros(BATCH_SIZE, 2), th.ones(BATCH_SIZE, 8, dtype=th.bool))
    exported = export_with_torch(ExportablePolicy(model.policy), example_inputs)
    expected, _ = model.predict(observations, deterministic=True, action_masks=masks)
    np.testing.assert_array_equal(exported(th.tensor(observations), th.tensor(masks)), expected)
    assert (model.predict(observations, deterministic=True)[0] != expected).any()


@pytest.mark.parametrize("export_module", [export_with_torch, export_with_onnx])
def test_exported_recurrent_policy_carries_state(export_module):
    model = load_stored_model("recurrent")
    state = th.zeros(BATCH_SIZE, model.action_space.n)
    example_inputs = (th.zeros(BATCH_SIZE, 3), state, th.zeros(BATCH_SIZE))
    exported = export_module(ExportableRecurrentPolicy(model.policy), example_inputs)
    expected_state = None
    rng = np.random.default_rng(0)
    for observations in np.split(sample_observations(model, 3 * BATCH_SIZE), 3):
        episode_starts = rng.random(BATCH_SIZE) < 0.3
        expected, expected_state = model.predict(observations, expected_state, episode_starts, deterministic=True)
        actions, state = exported(th.tensor(observations), state.detach(), th.tensor(episode_starts).float())
        np.testing.assert_array_equal(actions, expected)
        np.testing.assert_allclose(state.detach(), expected_state[0][0], atol=1e-4)


def test_unsupported_policy_raises_descriptive_error():
    with pytest.raises(ValueError, match="CTRNN"):
        ExportablePolicy(load_stored_model("bayesian").policy)
    with pytest.raises(TypeError, match="ExportableRecurrentPolicy"):
        ExportablePolicy(load_stored_model("recurrent").policy)
    with pytest.raises(TypeError, match="action_masks"):
        ExportablePolicy(load_stored_model("dqn").policy)(th.zeros(1, 3), th.ones(1, 6, dtype=th.bool))
