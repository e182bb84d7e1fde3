"""What `save_checkpoint` accepts loads intact, and the rest is rejected before a file is written."""

import random

import numpy as np
import pytest
import torch as th
from stable_baselines3 import A2C, DQN, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from sb3_ringattractor import load_checkpoint, read_record
from sb3_ringattractor.checkpoints import container
from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.policies import RingDQNPolicy


def make_a2c(**policy_kwargs):
    return A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [4]} | policy_kwargs)


def test_record_round_trip_is_exact(write_checkpoint):
    record = {
        "scores": np.array([[1, 2]], np.int16),
        "nested": [{"mask": np.array([True]), "empty": np.zeros((0, 2))}],
        "names": np.array(["é", "bc"]),
        "interval": (np.float32(0.5), np.inf, np.nan),
        "by_seed": {1: "a", (2, 3): None},
        "$": "array",
        "head_class": "not.imported",
    }
    model = A2C("MlpPolicy", VecNormalize(make_vec_env("CartPole-v1")))  # whose statistics are arrays too
    actual = read_record(write_checkpoint(model, record=record | {"big_endian": np.array([1.5], ">f4")}))
    assert actual.pop("big_endian").tolist() == [1.5]
    np.testing.assert_equal(actual, record)
    assert actual["scores"].dtype == np.int16
    assert isinstance(actual["interval"], tuple)


@pytest.mark.parametrize("value", [{1}, int, np.array([None]), np.ma.array([1]), np.clongdouble(1), th.ones(1)])
def test_unstorable_record_value_is_rejected(value, write_checkpoint, tmp_path):
    with pytest.raises(CheckpointError, match=r"record\['values'\]\[0\]"):
        write_checkpoint(make_a2c(), record={"values": [value]})
    assert not list(tmp_path.iterdir())


def test_nonlinear_schedule_is_restored(write_checkpoint):
    model = A2C("MlpPolicy", "CartPole-v1", learning_rate=lambda progress: np.sin(np.pi * progress) / 100)
    loaded = load_checkpoint(write_checkpoint(model))
    for progress in (0, 0.12345, 0.5, 1):
        assert loaded.lr_schedule(progress) == pytest.approx(model.lr_schedule(progress), rel=1e-5)


def compile_module(module):
    return th.compile(module, backend="eager")  # the default backend takes seconds to import


@pytest.mark.parametrize(
    "wrap_module", [compile_module, nn.DataParallel, lambda module: compile_module(nn.DataParallel(module))]
)
def test_wrapped_policy_loads_unwrapped(wrap_module, write_checkpoint):
    model = DQN(RingDQNPolicy, "CartPole-v1", buffer_size=9, policy_kwargs={"net_arch": [4]})
    expected = model.policy.state_dict()
    model.policy.q_net = wrap_module(model.policy.q_net)
    model.policy = wrap_module(model.policy)
    for compact in (False, True):
        loaded = load_checkpoint(write_checkpoint(model, compact=compact))
        th.testing.assert_close(loaded.policy.state_dict(), expected, rtol=0, atol=0)


def test_format_1_file_of_compiled_policy_opens(write_checkpoint):
    model = make_a2c()
    path = write_checkpoint(model)
    manifest, arrays = container.read_container(path)
    arrays = {name.replace("policy.", "policy._orig_mod.", 1): array for name, array in arrays.items()}
    container.write_container(path, manifest | {"format": 1}, arrays)
    th.testing.assert_close(load_checkpoint(path).policy.state_dict(), model.policy.state_dict())


@pytest.mark.parametrize(
    ("modify_policy", "message_pattern"),
    [
        (lambda policy: policy.mlp_extractor.policy_net.__setitem__(1, nn.ReLU()), r"policy_net\.1: it is ReLU"),
        (lambda policy: policy.mlp_extractor.policy_net.append(nn.Dropout()), "Dropout"),
        (lambda policy: setattr(policy, "value_net", nn.Linear(4, 2)), "size mismatch"),
        (lambda policy: nn.utils.parametrizations.weight_norm(policy.value_net), "parametrizations"),
        (lambda policy: policy.double(), "float64"),
        (lambda policy: policy.bfloat16(), "bfloat16"),
    ],
)
def test_modified_policy_is_rejected(modify_policy, message_pattern, write_checkpoint, tmp_path):
    model = make_a2c()
    modify_policy(model.policy)
    with pytest.raises(CheckpointError, match=message_pattern):
        write_checkpoint(model)
    assert not list(tmp_path.iterdir())


class RandomOffsetExtractor(FlattenExtractor):
    def __init__(self, observation_space, persistent):
        super().__init__(observation_space)
        self.label = None
        offset = th.randn(4) + np.random.random() + random.random()
        if persistent is None:
            self.offset = offset
        else:
            self.register_buffer("offset", offset, persistent)

    def get_extra_state(self):
        return {"label": self.label}

    def set_extra_state(self, state):
        self.label = state["label"]


def make_offset_model(persistent):
    return make_a2c(
        features_extractor_class=RandomOffsetExtractor, features_extractor_kwargs={"persistent": persistent}
    )


@pytest.mark.parametrize("persistent", [None, False])
def test_random_tensor_outside_state_dict_is_rejected(persistent, write_checkpoint):
    with pytest.raises(CheckpointError, match=r"features_extractor\.offset"):
        write_checkpoint(make_offset_model(persistent))


def test_extra_state_is_restored(write_checkpoint):
    model = make_offset_model(persistent=True)
    model.policy.features_extractor.label = "calibrated"
    loaded = load_checkpoint(write_checkpoint(model), classes=[RandomOffsetExtractor])
    assert loaded.policy.features_extractor.label == "calibrated"


def test_saving_preserves_random_state(write_checkpoint):
    model = make_offset_model(persistent=True)
    model.set_random_seed(0)
    expected = [th.rand(()), np.random.random(), random.random()]
    model.set_random_seed(0)
    write_checkpoint(model)
    assert [th.rand(()), np.random.random(), random.random()] == expected


def test_code_in_settings_is_rejected(write_checkpoint):
    class ClippedNoise(NormalActionNoise):
        pass

    with pytest.raises(CheckpointError, match="activation_fn"):
        write_checkpoint(make_a2c(activation_fn=lambda: nn.ReLU()))
    with pytest.raises(CheckpointError, match="action_noise"):
        write_checkpoint(TD3("MlpPolicy", "Pendulum-v1", action_noise=ClippedNoise(0, 1), buffer_size=9))


def test_import_path_is_stored_as_class(write_checkpoint):
    model = make_a2c(activation_fn=nn.ELU)
    model.policy_kwargs["activation_fn"] = "torch.nn.ELU"
    assert load_checkpoint(write_checkpoint(model)).policy_kwargs["activation_fn"] is nn.ELU
    assert model.policy_kwargs["activation_fn"] == "torch.nn.ELU"
    model.policy_kwargs["activation_fn"] = "torch.relu"
    with pytest.raises(CheckpointError, match="not a class"):
        write_checkpoint(model)
