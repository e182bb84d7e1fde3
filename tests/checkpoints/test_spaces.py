from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO

from sb3_ringattractor import load_checkpoint, read_record, save_checkpoint
from sb3_ringattractor.checkpoints import container

FORMAT_1_DICT_PATH = Path(__file__).with_name("fixtures") / "checkpoint_1_dict.safetensors"
INTEGER_DTYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
SPACES = [
    *(spaces.Box(0, 1, (2,), dtype) for dtype in ["bool", "float16", "float32", "float64"]),
    *(spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, (2,), dtype) for dtype in INTEGER_DTYPES),
    spaces.Box(np.array([False, True]), np.array([True, True]), dtype=bool),
    spaces.Box(-np.inf, np.inf, (2, 3), np.int32),
    spaces.Box(np.array([-np.inf, 0.1]), np.array([0.3, np.inf]), dtype=np.float64),
    spaces.Box(0, 1, ()),
    spaces.Discrete(3, dtype=np.int32),
    spaces.Discrete(3, start=-1, dtype=np.int8),
    spaces.MultiDiscrete([2, 3], np.uint8, start=[1, 4]),
    spaces.MultiBinary(3),
    spaces.MultiBinary([2, 3]),
    spaces.Dict([("z", spaces.Discrete(2, dtype=np.uint8)), ("$", spaces.Box(0, 1)), ("a", spaces.MultiBinary(2))]),
    spaces.Dict(image=spaces.Box(0, 255, (1, 36, 36), np.uint8), flags=spaces.Box(0, 1, (2,), bool)),
]


def make_env(observation_space, action_space):
    env = gym.Env()
    env.observation_space = observation_space
    env.action_space = action_space
    return env


def assert_spaces_identical(actual, expected):
    assert actual == expected
    assert repr(actual) == repr(expected)  # includes the key order of a Dict
    for name in ("low", "high", "bounded_below", "bounded_above"):
        np.testing.assert_array_equal(getattr(actual, name, None), getattr(expected, name, None), strict=True)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_space_round_trip_is_exact(space, tmp_path):
    is_action_space = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    env = make_env(space, space if is_action_space else spaces.Discrete(2))
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    model = PPO(policy, env, n_steps=64, policy_kwargs={"net_arch": [], "ortho_init": False})
    save_checkpoint(model, tmp_path / "agent")
    for loaded in (load_checkpoint(tmp_path / "agent"), load_checkpoint(tmp_path / "agent", env)):
        assert_spaces_identical(loaded.observation_space, model.observation_space)
        assert_spaces_identical(loaded.action_space, model.action_space)
        th.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict(), rtol=0, atol=0)


def test_format_1_dict_checkpoint_restores_q_values():
    record = read_record(FORMAT_1_DICT_PATH)
    model = load_checkpoint(FORMAT_1_DICT_PATH)
    assert list(model.observation_space) == ["position", "flags", "cell"]
    q_values = model.q_net({key: th.tensor(value) for key, value in record["observation"].items()})
    th.testing.assert_close(q_values, th.tensor(record["q_values"]))
    assert record["interval"] == (1, np.inf)
    assert record["scores"] is None  # format 1 did not store the values


def test_format_1_checkpoint_accepts_env_with_its_discrete_dtype():
    subspaces = load_checkpoint(FORMAT_1_DICT_PATH).observation_space.spaces
    int32_space = spaces.Discrete(3, dtype=np.int32)
    env = make_env(spaces.Dict(subspaces | {"cell": int32_space}), int32_space)
    model = load_checkpoint(FORMAT_1_DICT_PATH)
    model.set_env(env)
    assert model.action_space == load_checkpoint(FORMAT_1_DICT_PATH, env).action_space == int32_space


def test_space_subclass_loads_as_base_class(write_checkpoint):
    class Joystick(spaces.Discrete):
        pass

    path = write_checkpoint(PPO("MlpPolicy", make_env(spaces.Box(0, 1), Joystick(3))))
    assert load_checkpoint(path).action_space == spaces.Discrete(3)
    manifest, arrays = container.read_container(path)
    manifest["action_space"]["$"] = "Joystick"
    container.write_container(path, manifest | {"format": 1}, arrays)
    assert load_checkpoint(path).action_space == spaces.Discrete(3)
