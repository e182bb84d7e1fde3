import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ringattractor import BayesianDQN, OnlineActorCritic, load_checkpoint, read_record, save_checkpoint
from sb3_ringattractor.checkpoints import container
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.env_spec import get_env_spec
from sb3_ringattractor.checkpoints.load import make_saved_env
from sb3_ringattractor.policies import RingActorCriticPolicy, RingDQNPolicy, RingQRDQNPolicy, RingRecurrentPolicy
from sb3_ringattractor.ring import RingLayout
from sb3_ringattractor.ssp import GridCells
from sb3_ringattractor.studies.results import Results

FIXTURES = Path(__file__).with_name("fixtures")
SHORT_ROLLOUT = {"n_steps": 32, "batch_size": 32, "n_epochs": 1}
LEARNED_LENGTH_SCALES = {"length_scale": np.array([0.3, 0.5]), "learn_length_scale": True}
MODEL_FACTORIES = {
    "dqn": lambda: DQN(
        RingDQNPolicy, "Compass-v0", policy_kwargs={"layout": "shuffled"}, learning_rate=lambda progress: progress / 99
    ),
    "qrdqn": lambda: QRDQN(RingQRDQNPolicy, "CartPole-v1", policy_kwargs={"layout": RingLayout.from_angles([None, 1])}),
    "a2c": lambda: A2C(
        RingActorCriticPolicy, "Compass-v0", policy_kwargs={"features_extractor_kwargs": LEARNED_LENGTH_SCALES}
    ),
    "stock ppo": lambda: PPO(
        "MlpPolicy", "Pendulum-v1", policy_kwargs={"features_extractor_class": GridCells}, **SHORT_ROLLOUT
    ),
    "recurrent": lambda: RecurrentPPO(RingRecurrentPolicy, "CueRecall-v0", **SHORT_ROLLOUT),
    "bayesian": lambda: BayesianDQN("HexSSPPolicy", "Compass-v0", selection="ctrnn_uncertainty", learning_starts=50),
    "online": lambda: OnlineActorCritic("HexSSPPolicy", "RatBox-v0", policy_kwargs={"head_class": "ring"}),
}


@pytest.fixture(scope="module")
def checkpoint_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "agent.safetensors"
    save_checkpoint(
        DQN(RingDQNPolicy, "CartPole-v1", policy_kwargs={"net_arch": [4]}, seed=0), path, {"note": "original"}
    )
    return path


@pytest.fixture
def rewrite_manifest(checkpoint_path, tmp_path):
    """Return a function that copies the checkpoint with a modified manifest, and returns the path of the copy."""

    def write_copy(modify_manifest):
        manifest, arrays = container.read_container(checkpoint_path)
        modify_manifest(manifest)
        container.write_container(tmp_path / "modified", manifest, arrays)
        return tmp_path / "modified"

    return write_copy


@pytest.mark.parametrize("kind", MODEL_FACTORIES)
def test_checkpoint_round_trip_restores_model_and_resumes_training(kind, tmp_path):
    model = MODEL_FACTORIES[kind]().learn(160)
    save_checkpoint(model, tmp_path / "agent")
    th.manual_seed(1234)
    loaded = load_checkpoint(tmp_path / "agent")
    assert isinstance(loaded, type(model))
    assert getattr(loaded, "replay_buffer", None) is None
    assert loaded.num_timesteps == model.num_timesteps
    assert loaded.lr_schedule(0.5) == pytest.approx(model.lr_schedule(0.5))
    th.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict(), rtol=0, atol=0)
    observations = np.array([model.observation_space.sample() for _ in range(20)])
    assert np.array_equal(
        loaded.predict(observations, deterministic=True)[0], model.predict(observations, deterministic=True)[0]
    )
    loaded.set_env(make_saved_env(get_env_spec(loaded)))
    save_checkpoint(loaded.learn(128), tmp_path / "agent")
    loaded.save(tmp_path / "agent.zip")
    assert type(model).load(tmp_path / "agent.zip").num_timesteps == load_checkpoint(tmp_path / "agent").num_timesteps


def test_normalization_statistics_are_restored(tmp_path):
    env = VecNormalize(make_vec_env("CartPole-v1", 2), clip_obs=3)
    save_checkpoint(A2C(RingActorCriticPolicy, env).learn(100), tmp_path / "agent")
    loaded = load_checkpoint(tmp_path / "agent")
    assert np.array_equal(loaded.get_vec_normalize_env().normalize_obs(np.ones(4)), env.normalize_obs(np.ones(4)))
    loaded.set_env(gym.make("CartPole-v1"))
    for model in (loaded, load_checkpoint(tmp_path / "agent", "CartPole-v1")):
        assert np.array_equal(model.get_env().normalize_obs(np.ones(4)), env.normalize_obs(np.ones(4)))
        assert model.get_env().ret_rms.var == env.ret_rms.var


def test_custom_class_must_be_passed_by_caller(tmp_path):
    class CustomPolicy(RingDQNPolicy):
        pass

    save_checkpoint(DQN(CustomPolicy, "CartPole-v1"), tmp_path / "agent")
    with pytest.raises(CheckpointError, match=r"'CustomPolicy'.*classes"):
        load_checkpoint(tmp_path / "agent")
    assert type(load_checkpoint(tmp_path / "agent", classes=[CustomPolicy]).policy) is CustomPolicy


def test_manifest_cannot_import_module_or_set_log_directory(rewrite_manifest, tmp_path, monkeypatch):
    (tmp_path / "local_module.py").write_text("class Policy: pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CheckpointError, match="needs the class"):
        load_checkpoint(rewrite_manifest(lambda manifest: manifest["policy"].update(name="local_module.Policy")))
    with pytest.raises(CheckpointError, match="not registered"):
        make_saved_env({"id": "local_module:Env-v0", "kwargs": {}, "wrappers": []})
    assert "local_module" not in sys.modules
    path = rewrite_manifest(lambda manifest: manifest["settings"].update(tensorboard_log=str(tmp_path)))
    assert load_checkpoint(path).tensorboard_log is None


@pytest.mark.parametrize(
    ("policy_kwargs", "message_pattern"),
    [
        ({"head_class": "local_module.Head"}, "import path"),
        ({"activation_fn": "local_module:Activation"}, "import path"),
        ({"head_kwargs": {"$": "mapping", "items": [["cell_class", ["local_module.Cell"]]]}}, "import path"),
        ({"features_extractor_class": {"$": "class", "name": "stable_baselines3.ppo.PPO"}}, "needs the class"),
    ],
)
def test_settings_cannot_name_import_path_or_algorithm(rewrite_manifest, policy_kwargs, message_pattern):
    path = rewrite_manifest(lambda manifest: manifest["settings"].update(policy_kwargs=policy_kwargs))
    with pytest.raises(CheckpointError, match=message_pattern):
        load_checkpoint(path)


@given(st.floats(0, 1, exclude_max=True), st.booleans(), st.booleans())
def test_truncation_or_bit_flip_is_detected(checkpoint_path, relative_offset, is_in_header, is_truncated):
    content = bytearray(checkpoint_path.read_bytes())
    header_bytes = int.from_bytes(content[:8], "little")
    offset = int(relative_offset * (header_bytes if is_in_header else len(content)))
    content[offset] ^= 4
    corrupt_path = checkpoint_path.with_name("modified")
    corrupt_path.write_bytes(content[:offset] if is_truncated else content)
    with pytest.raises(CheckpointError, match=r"corrupt|newer"):
        load_checkpoint(corrupt_path)


@pytest.mark.parametrize(
    ("modify_manifest", "message_pattern"),
    [
        (lambda manifest: manifest.update(format=container.FORMAT + 1), "newer release"),
        (lambda manifest: manifest["settings"]["policy_kwargs"].update(net_arch=[30_000] * 2), "too large"),
        (lambda manifest: manifest["observation_space"]["shape"].update(items=[10**10]), "limit"),
        (lambda manifest: manifest.pop("aliases"), "aliases"),
    ],
)
def test_invalid_manifest_raises_descriptive_error(rewrite_manifest, modify_manifest, message_pattern):
    with pytest.raises(CheckpointError, match=message_pattern):
        load_checkpoint(rewrite_manifest(modify_manifest))


def test_oversized_file_is_rejected(tmp_path):
    with (tmp_path / "oversized").open("wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(CheckpointError, match="too large"):
        load_checkpoint(tmp_path / "oversized")


def test_env_with_other_spaces_is_rejected(checkpoint_path):
    with pytest.raises(CheckpointError, match="action space"):
        load_checkpoint(checkpoint_path, "Acrobot-v1")
    with pytest.raises(CheckpointError, match="observation space"):
        load_checkpoint(checkpoint_path, gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2))


def test_failed_write_preserves_existing_file(checkpoint_path, monkeypatch):
    initial_paths = set(checkpoint_path.parent.iterdir())
    monkeypatch.setattr("os.fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        save_checkpoint(DQN(RingDQNPolicy, "Acrobot-v1"), checkpoint_path)
    assert read_record(checkpoint_path) == {"note": "original"}
    assert set(checkpoint_path.parent.iterdir()) == initial_paths


@pytest.mark.parametrize("name", ["checkpoint_1.safetensors", "sb3_model.zip"])
def test_stored_model_reproduces_q_values(name):
    expected = json.loads((FIXTURES / "expected.json").read_text())
    load_model = DQN.load if name.endswith(".zip") else load_checkpoint
    model = load_model(FIXTURES / name)
    with th.no_grad():
        assert np.allclose(model.q_net(th.tensor(expected["observations"])), expected["q"], atol=1e-5)


def test_format_1_results_load():
    assert Results(FIXTURES / "results_1").scores["CartPole-v1", "dqn"].tolist() == [500] * 10
