"""Files that a release wrote give the same outputs today, and their models continue training."""

import pkgutil
import runpy
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.save_util import load_from_pkl

from sb3_ringattractor import load_checkpoint, save_checkpoint

FIXTURE_WRITER = runpy.run_path(str(Path(__file__).with_name("write_fixtures.py")))
FIXTURES = Path(__file__).with_name("fixtures")

STORED_CLASSES = {
    "buffers.frames": ["FrameStore"],
    "buffers.replay": ["FrameReplayBuffer"],
    "buffers.sequences": ["SequenceReplayBuffer"],
    "buffers": ["FrameReplayBuffer", "ReturnSchedule"],
    "policies": ["BayesianPolicy", "PartialResets", "RingActorCriticPolicy", "RingDQNPolicy", "RingLogger"],
    "policies.actor_critic": ["RingActorCriticPolicy"],
    "policies.adam": ["FastAdam"],
    "policies.bayesian": ["BayesianMlpPolicy", "BayesianPolicy"],
    "policies.cnn": ["FastCNN", "FastNatureCNN"],
    "policies.dqn": ["RingDQNPolicy"],
    "policies.efficientzero": ["EfficientZeroMlpPolicy", "EfficientZeroPolicy"],
    "policies.hexssp": ["HexSSPExtractor"],
    "policies.latent_networks": ["ResidualEncoder"],
    "policies.online": ["GridCellPolicy", "HexSSPPolicy", "TabularPolicy"],
    "policies.qrdqn": ["RingQRDQNPolicy"],
    "policies.recurrent": ["RingRecurrentPolicy"],
    "policies.tabular": ["TabularExtractor"],
    "ring.heads": ["LinearHead", "RNNHead", "RingHead"],
    "ring.layout": ["RingLayout"],
    "ssp.grid_cells": ["GridCells"],
    "wrappers": ["Atari100KWrapper", "HighwayWrapper", "MarioWrapper"],
    "zoo_configs.a2c": ["Policy"],
    "zoo_configs.bdqn_shuffled": ["Policy"],
    "zoo_configs.dqn": ["AtariPolicy"],
    "zoo_configs.dqn_linear": ["AtariPolicy", "Policy"],
    "zoo_configs.dqn_nature": ["AtariPolicy"],
    "zoo_configs.dqn_rnn": ["AtariPolicy", "Policy"],
    "zoo_configs.dqn_shuffled": ["AtariPolicy", "Policy"],
    "zoo_configs.efficientzero": ["AtariPolicy"],
    "zoo_configs.efficientzero_full": ["AtariPolicy"],
    "zoo_configs.efficientzero_linear": ["AtariPolicy", "Policy"],
    "zoo_configs.qrdqn": ["AtariPolicy"],
}


def parametrize_files(*patterns):
    paths = sorted(path for pattern in patterns for path in FIXTURES.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def load_model(path, env=None):
    if path.suffix == ".zip":
        return FIXTURE_WRITER["FAMILIES"][path.stem].algorithm_class.load(path, env, device="cpu")
    return load_checkpoint(path, env, device="cpu")


def assert_expected_outputs(model, path):
    expected = np.load(path.with_suffix(".npz"))
    observations_by_key = {
        key.removeprefix("observations_"): expected[key] for key in expected if key.startswith("observations_")
    }
    actual = FIXTURE_WRITER["compute_outputs"](model, observations_by_key or expected["observations"])
    output_keys = [key for key in expected if not key.startswith(("observations", "buffer"))]
    assert output_keys
    for key in output_keys:
        np.testing.assert_allclose(actual[key], expected[key], rtol=1e-3, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("module", STORED_CLASSES)
def test_stored_class_paths_import(module):
    for name in STORED_CLASSES[module]:
        assert pkgutil.resolve_name(f"sb3_ringattractor.{module}:{name}").__name__ == name


@parametrize_files("*.zip", "*.safetensors")
def test_stored_model_keeps_its_outputs_when_loaded_and_saved_again(path, tmp_path):
    model = load_model(path)
    assert_expected_outputs(model, path)
    copy_path = tmp_path / path.name
    if path.suffix == ".zip":
        model.save(copy_path)
    else:
        save_checkpoint(model, copy_path)
    assert_expected_outputs(load_model(copy_path), path)


@parametrize_files("*.zip")
def test_stored_model_trains_every_parameter_in_its_optimizer(path):
    model = load_model(path, FIXTURE_WRITER["make_env"](path.stem))
    initial_parameters = model.policy.parameters_to_vector()
    model.learn(32, reset_num_timesteps=False)
    trained_parameters = model.policy.parameters_to_vector()
    assert np.isfinite(trained_parameters).all()
    assert (trained_parameters != initial_parameters).any()
    optimizer = getattr(model.policy, "optimizer", None)
    if optimizer is not None:
        optimized_ids = [id(parameter) for parameter in optimizer.param_groups[0]["params"]]
        assert optimized_ids == [id(value) for name, value in model.policy.named_parameters() if "_target" not in name]


@parametrize_files("*.pkl")
def test_stored_replay_buffer_gives_the_same_samples_and_accepts_more(path):
    expected = np.load(path.with_suffix(".npz"))
    for key, value in FIXTURE_WRITER["sample_buffer"](load_from_pkl(path)).items():
        np.testing.assert_array_equal(value, expected[key])
    model = load_model(path.with_suffix(".zip"), FIXTURE_WRITER["make_env"](path.stem))
    model.load_replay_buffer(path)
    position = model.replay_buffer.pos
    assert model.learn(8, reset_num_timesteps=False).replay_buffer.pos == position + 8


@pytest.mark.parametrize(("name", "is_double"), [("dqn", True), ("qrdqn", True), ("dqn_image", False)])
def test_stored_value_policy_keeps_its_learning_rule(name, is_double, tmp_path):
    load_model(FIXTURES / "4c504f5" / f"{name}.zip").save(tmp_path / name)
    _, target = load_model(tmp_path / f"{name}.zip").policy.children()
    assert (target.choose_action is not None) == is_double
    assert not target.hold_scale
