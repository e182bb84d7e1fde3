"""Each public feature beside its peer, on one thread, at usual sizes and far larger ones.

python benchmarks/features.py [group ...]
"""

import contextlib
import importlib.util
import io
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import ale_py  # noqa: F401
import gymnasium as gym
import numpy as np
import pandas as pd
import torch as th
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from timing import print_timing

from sb3_ringattractor import (
    BayesianDQN,
    DecoupledDQN,
    OnlineActorCritic,
    load_checkpoint,
    load_pretrained,
    save_checkpoint,
)
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.policies import RingActorCriticPolicy, RingDQNPolicy, RingRecurrentPolicy
from sb3_ringattractor.reports.render import write_report
from sb3_ringattractor.ring import CTRNN, LinearHead, RingHead, RingLayout
from sb3_ringattractor.ssp import GridCells, HexSSP
from sb3_ringattractor.wrappers import ActionPrimitives, Atari100KWrapper, RingActions, SSPObservation
from sb3_ringattractor.zoo_configs.dqn import AtariPolicy

RNG = np.random.default_rng(0)


def encode_with_numpy(waves, points):
    half = np.exp(1j * points @ waves)
    return np.fft.ifft(np.hstack([np.ones((len(points), 1)), half, half[:, ::-1].conj()])).real


def decode_by_lookup(table, grid, pointers):
    return grid[(pointers @ table.T).argmax(axis=1)]


def time_ssp():
    for dim in (1, 4, 128):
        space = HexSSP(dim, 7 if dim < 100 else 1)
        for batch in (1, 256):
            points = RNG.uniform(-1, 1, (batch, dim))
            peer = partial(encode_with_numpy, space.waves.numpy().astype(float), points)
            print_timing(f"encode {batch} of {dim} dimensions", partial(space.encode, points), "NumPy", peer)
        pointers = space.encode(points)
        peer = None
        if dim < 100:
            grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 16)] * dim), axis=-1).reshape(-1, dim)
            peer = partial(decode_by_lookup, space.encode(grid).numpy(), grid, pointers.numpy())
        print_timing(
            f"decode 256 of {dim} dimensions", partial(space.decode, pointers, -1, 1), "a 16-point lookup", peer
        )
    cells = GridCells(HexSSP(4), 4096, encoders="random")
    waves = cells.ssp.waves.numpy().astype(float)
    encoders = cells.encoders.numpy().astype(float).T
    for points in (th.rand(1, 4), th.rand(256, 4)):
        peer = lambda points=points: np.maximum(encode_with_numpy(waves, points.numpy()) @ encoders - 0.03, 0)  # noqa: E731
        print_timing(f"4,096 grid cells, batch {len(points)}", partial(cells, points), "NumPy", peer)


def time_heads():
    def run_forward_and_backward(head, features):
        head(features).sum().backward()

    features = th.randn(64, 256, requires_grad=True)
    for n_actions in (2, 18, 128, 1024, 4096):
        layout = RingLayout.single(n_actions)
        ring_call = partial(run_forward_and_backward, RingHead(256, layout), features)
        linear_call = partial(run_forward_and_backward, LinearHead(256, layout), features)
        print_timing(f"ring head, {n_actions} actions, forward and backward", ring_call, "linear", linear_call)
    for n_actions in (2, 32, 1024):
        print_timing(
            f"CTRNN.select, {n_actions} actions", partial(CTRNN(n_actions).select, RNG.normal(size=(1, n_actions)), 0.3)
        )


def compare_models(name, model, peer_name, peer, steps):
    model.learn(2 * steps)
    peer.learn(2 * steps)
    learn = partial(model.learn, steps, reset_num_timesteps=False)
    peer_learn = partial(peer.learn, steps, reset_num_timesteps=False)
    print_timing(f"{name} learn, a step", learn, peer_name, peer_learn, step_count=steps)
    for batch_size in (1, 256):
        obs = np.array([model.observation_space.sample() for _ in range(batch_size)]).clip(-1, 255)
        predict = partial(model.predict, obs, deterministic=True)
        peer_predict = partial(peer.predict, obs, deterministic=True)
        print_timing(f"{name} predict {batch_size}", predict, peer_name, peer_predict)


def time_policies():
    linear = {"policy_kwargs": {"head_class": "linear"}}
    for algorithm, policy, kwargs in (
        (DQN, RingDQNPolicy, {}),
        (A2C, RingActorCriticPolicy, {}),
        (PPO, RingActorCriticPolicy, {"n_steps": 256}),
    ):
        make_model = partial(algorithm, env="CartPole-v1", device="cpu", seed=0, **kwargs)
        compare_models(algorithm.__name__, make_model(policy), "linear head", make_model(policy, **linear), 256)
        compare_models(algorithm.__name__, make_model(policy), "MlpPolicy", make_model("MlpPolicy"), 256)
    make_model = partial(RecurrentPPO, env="CartPole-v1", device="cpu", seed=0, n_epochs=2)
    compare_models("RecurrentPPO", make_model(RingRecurrentPolicy), "MlpLstmPolicy", make_model("MlpLstmPolicy"), 128)


def time_atari():
    def make_model(head):
        env = Atari100KWrapper(gym.make("BoxingNoFrameskip-v4"))
        settings = {"batch_size": 64, "train_freq": 2, "buffer_size": 5000, "learning_starts": 20}
        settings |= {"exploration_initial_eps": 0.05, "replay_buffer_class": FrameReplayBuffer}
        return DQN(AtariPolicy, env, policy_kwargs={"head_class": head}, device="cpu", seed=0, **settings)

    compare_models("Atari DQN", make_model("ring"), "linear head", make_model("linear"), 40)


def time_algorithms():
    for n_envs in (1, 16):
        model = OnlineActorCritic("HexSSPPolicy", make_vec_env("CartPole-v1", n_envs), seed=0)
        peer = A2C("MlpPolicy", make_vec_env("CartPole-v1", n_envs), device="cpu", seed=0)
        compare_models(f"OnlineActorCritic, {n_envs} envs,", model, "A2C", peer, 1600)
    env = make_vec_env("CartPole-v1", 16)
    env.reset()
    actions = RNG.integers(2, size=(100, 16))
    peer_learn = partial(peer.learn, actions.size, reset_num_timesteps=False)
    print_timing(
        "16 envs without a learner, a step", lambda: list(map(env.step, actions)), "A2C", peer_learn, actions.size
    )
    for selection in ("ctrnn", "ctrnn_uncertainty"):
        make_model = partial(BayesianDQN, "HexSSPPolicy", "Compass-v0", device="cpu", seed=0)
        compare_models(f"BayesianDQN {selection}", make_model(selection=selection), "Thompson", make_model(), 500)


def time_continuous():
    for env_id, n_envs in (("Pendulum-v1", 1), ("Ant-v5", 4)):
        model = DecoupledDQN("MlpPolicy", make_vec_env(env_id, n_envs), learning_starts=32, device="cpu", seed=0)
        peer = SAC(
            "MlpPolicy", make_vec_env(env_id, n_envs), learning_starts=32, gradient_steps=-1, device="cpu", seed=0
        )
        compare_models(f"DecoupledDQN on {env_id},", model, "SAC", peer, 32)


def time_sbx():
    """Time SBX's SAC after its compilation, if `sbx-rl` is installed."""
    if importlib.util.find_spec("sbx"):
        options = {"env": "HalfCheetah-v5", "learning_starts": 32, "device": "cpu", "seed": 0}
        peer = importlib.import_module("sbx").SAC("MlpPolicy", **options)
        compare_models("DecoupledDQN on HalfCheetah-v5,", DecoupledDQN("MlpPolicy", **options), "SBX SAC", peer, 32)


def time_replay():
    for name, space, size, n_envs in (
        ("a million vectors, 16 envs", spaces.Box(-1, 1, (8,)), 10**6, 16),
        ("images", spaces.Box(0, 255, (4, 84, 84), np.uint8), 2000, 1),
    ):
        arguments = (size, space, spaces.Discrete(4), "cpu")
        buffer = FrameReplayBuffer(*arguments, n_envs=n_envs, n_steps=5, gamma=0.99)
        peer = NStepReplayBuffer(*arguments, n_envs=n_envs, n_steps=5, gamma=0.99)
        obs = np.array([space.sample() for _ in range(n_envs)])
        zeros = np.zeros(n_envs)
        transition = (obs, obs, zeros, zeros, zeros, [{}] * n_envs)
        for _ in range(size // n_envs):
            buffer.add(*transition)
            peer.add(*transition)
        print_timing(f"replay add, {name}", partial(buffer.add, *transition), "SB3", partial(peer.add, *transition))
        print_timing(f"replay sample 64, {name}", partial(buffer.sample, 64), "SB3", partial(peer.sample, 64))


def make_step_function(env):
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(100)]

    def run_steps():
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return run_steps


def time_envs():
    for env_id in ("Compass-v0", "CueRecall-v0", "RatBox-v0"):
        print_timing(
            f"{env_id} step",
            make_step_function(gym.make(env_id)),
            "CartPole",
            make_step_function(gym.make("CartPole-v1")),
            step_count=100,
        )
    for wrapper in (SSPObservation, ActionPrimitives, RingActions):
        wrapped = wrapper(gym.make("RatBox-v0"))
        bare = gym.make("RatBox-v0")
        print_timing(
            f"{wrapper.__name__} step",
            make_step_function(wrapped),
            "no wrapper",
            make_step_function(bare),
            step_count=100,
        )
    stock = gym.wrappers.FrameStackObservation(AtariWrapper(gym.make("BoxingNoFrameskip-v4")), 4)
    env = Atari100KWrapper(gym.make("BoxingNoFrameskip-v4"))
    print_timing(
        "Atari100KWrapper step", make_step_function(env), "AtariWrapper", make_step_function(stock), step_count=100
    )


def time_files():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        model = load_pretrained("dqn/BoxingNoFrameskip-v4", device="cpu")
        print_timing(
            "save_checkpoint",
            partial(save_checkpoint, model, directory / "c"),
            "SB3",
            partial(model.save, directory / "m"),
        )
        print_timing(
            "load_checkpoint", partial(load_checkpoint, directory / "c"), "SB3", partial(DQN.load, directory / "m")
        )
        print_timing("load_pretrained", partial(load_pretrained, "dqn/BoxingNoFrameskip-v4"))
        for n_envs in (1, 20):
            cells = [(f"env{env}", f"agent{agent}", seed) for env, agent, seed in np.ndindex(n_envs, 5, 20)]
            runs = pd.DataFrame(cells, columns=["env", "agent", "seed"])
            runs.assign(steps=1000, score=RNG.normal(size=len(runs)), cpu_seconds=1).to_csv(directory / "runs.csv")
            curves = runs.merge(pd.DataFrame({"step": range(20, 1001, 20)}), how="cross")
            curves.assign(score=RNG.normal(size=len(curves))).to_csv(directory / "curves.csv")
            print_timing(f"report of {len(runs):,} runs", partial(call_without_output, write_report, directory))


def call_without_output(function, *args):
    with contextlib.redirect_stdout(io.StringIO()):
        function(*args)


def time_startup():
    def make_python_call(*arguments):
        return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)

    print_timing(
        "import",
        make_python_call("-c", "import sb3_ringattractor"),
        "SB3",
        make_python_call("-c", "import stable_baselines3"),
    )
    print_timing(
        "sb3-ring --help",
        make_python_call("-m", "sb3_ringattractor.cli", "--help"),
        "the Zoo",
        make_python_call("-m", "rl_zoo3.train", "-h"),
    )


GROUPS = {
    "ssp": time_ssp,
    "heads": time_heads,
    "policies": time_policies,
    "atari": time_atari,
    "algorithms": time_algorithms,
    "continuous": time_continuous,
    "sbx": time_sbx,
    "replay": time_replay,
    "envs": time_envs,
    "files": time_files,
    "startup": time_startup,
}

if __name__ == "__main__":
    th.set_num_threads(1)
    for group in sys.argv[1:] or GROUPS:
        GROUPS[group]()
