"""The configs under the unmodified Zoo's own commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rl_zoo3.cli
import torch as th
from matplotlib import pyplot as plt
from rl_zoo3 import ALGOS
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ringattractor import cli
from sb3_ringattractor.buffers import FrameReplayBuffer
from sb3_ringattractor.policies import FastCNN, FastNatureCNN, HexSSPExtractor, StandardizedExtractor
from sb3_ringattractor.policies.queries import find_ring
from sb3_ringattractor.ring import LinearHead, RingHead, RingLayout, RNNHead
from sb3_ringattractor.zoo.registry import NEW_ALGORITHMS
from sb3_ringattractor.zoo_configs import CONFIGS, dqn

HEADS = {"linear": LinearHead, "rnn": RNNHead}
STOCK_CONFIGS = {config: algo for config, algo in CONFIGS.items() if algo not in NEW_ALGORITHMS}
CONTINUOUS_CONFIGS = [config for config, algo in CONFIGS.items() if algo in ("decqn", "sac")]


@pytest.fixture
def run_zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(command):
        monkeypatch.setattr(sys, "argv", ["rl_zoo3", *command.split()])
        rl_zoo3.cli.main()

    return run_command


@pytest.fixture
def trained_models(monkeypatch):
    """Every model on which `learn` is called."""
    models = []
    for algorithm in {ALGOS[algo] for algo in STOCK_CONFIGS.values()}:

        def learn(self, *args, _learn=algorithm.learn, **kwargs):
            models.append(self)
            return _learn(self, *args, **kwargs)

        monkeypatch.setattr(algorithm, "learn", learn)
    return models


def format_train_command(config, env):
    return f"train --algo {CONFIGS[config]} --env {env} --conf-file sb3_ringattractor.zoo_configs.{config} --seed 0"


def get_encoder_and_head(model):
    network = getattr(model, "q_net", None) or getattr(model, "quantile_net", None)
    if network is not None:
        return network.features_extractor, network.head
    return model.policy.features_extractor, find_ring(model.policy) or model.policy.action_net


def assert_model_matches_config(config, env, model):
    encoder, head = get_encoder_and_head(model)
    image_extractor = FastNatureCNN if config == "dqn_nature" else FastCNN
    vector_extractor = StandardizedExtractor if config.endswith("_mlp") else HexSSPExtractor
    assert type(encoder) is (vector_extractor if env == "Compass-v0" else image_extractor)
    assert type(head) is HEADS.get(config.rpartition("_")[2], RingHead)
    if type(head) is RingHead:
        default_layout = RingLayout.for_actions(model.action_space.n, getattr(model.action_space, "action_names", None))
        assert (head.cell.layout == default_layout) == (config != "dqn_shuffled")
        assert head.cell.layout.n_rings == (1 if env == "Compass-v0" else 2)


@pytest.mark.parametrize("env", ["Compass-v0", "ALE/Pong-v5"])
@pytest.mark.parametrize("config", [config for config in STOCK_CONFIGS if config not in CONTINUOUS_CONFIGS])
def test_config_works_under_stock_train_and_enjoy(run_zoo, trained_models, config, env):
    ppo_params = "n_envs:2 n_steps:16 batch_size:32"
    short_run_flags = {"a2c": "n_envs:2", "ppo": ppo_params, "ppo_lstm": ppo_params}.get(
        CONFIGS[config], "learning_starts:16"
    )
    run_zoo(f"{format_train_command(config, env)} -n 40 --eval-freq -1 -params {short_run_flags}")
    (model,) = trained_models
    assert model._n_updates > 0
    assert_model_matches_config(config, env, model)
    run_zoo(f"enjoy --algo {CONFIGS[config]} --env {env} -f logs -n 20 --no-render")


@pytest.mark.parametrize("config", ["dqn", "dqn_linear", "dqn_shuffled", "qrdqn", "a2c"])
def test_stock_optimize_preserves_encoder_and_head(run_zoo, trained_models, config):
    run_zoo(
        f"{format_train_command(config, 'Compass-v0')} -n 64 --optimize --n-trials 2 --no-optim-plots --eval-episodes 1"
    )
    assert trained_models[0].gamma != trained_models[1].gamma
    for model in trained_models:
        assert_model_matches_config(config, "Compass-v0", model)
        if config != "a2c":
            assert (model.replay_buffer.gamma, model.replay_buffer.n_steps) == (model.gamma, 3)


@pytest.mark.parametrize(("config", "steps"), [("dqn", 16_000), ("a2c", 40_000), ("ppo", 20_000), ("qrdqn", 24_000)])
def test_config_learns_cartpole_and_supports_plot_train_and_trained_agent(run_zoo, trained_models, config, steps):
    algo = CONFIGS[config]
    run_zoo(f"{format_train_command(config, 'CartPole-v1')} -n {steps} --eval-freq -1 --save-replay-buffer")
    env = rl_zoo3.create_test_env("CartPole-v1", should_render=False, hyperparams={})
    assert evaluate_policy(trained_models[0], env, 5)[0] > 200  # random play scores 22

    run_zoo(f"plot_train -a {algo} -e CartPole-v1 -f logs -w 10")
    assert len(plt.gca().lines) == 1
    plt.close("all")

    model_path = f"logs/{algo}/CartPole-v1_1/CartPole-v1.zip"
    run_zoo(
        f"{format_train_command(config, 'CartPole-v1')} -n 64 --trained-agent {model_path} -params learning_rate:0.0"
    )
    th.testing.assert_close(
        get_encoder_and_head(trained_models[1])[1].state_dict(), get_encoder_and_head(trained_models[0])[1].state_dict()
    )
    if "dqn" in config:
        assert type(trained_models[1].replay_buffer) is FrameReplayBuffer
        assert trained_models[1].replay_buffer.size() * 8 == steps + 64


def test_hyperparams_attribute_returns_deep_copy():
    modified = dqn.hyperparams
    modified["atari"]["replay_buffer_kwargs"]["max_shift"] = 0
    assert [entries["atari"]["replay_buffer_kwargs"]["max_shift"] for entries in (modified, dqn.hyperparams)] == [0, 4]


def run_in_subprocess(command, directory, **variables):
    program, *arguments = command.split()
    return subprocess.check_output(
        [Path(sys.executable).with_name(program), *arguments], cwd=directory, env=os.environ | variables, text=True
    )


def test_manual_config_and_policy_files_work_under_stock_command(tmp_path):
    page = (Path(__file__).parents[2] / "docs/tuning.md").read_text("utf-8")
    for name, source in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(source)
    train_command, enjoy_command = re.findall(r"^PYTHONPATH=\. (rl_zoo3 .*)$", page, re.MULTILINE)
    python_path = os.pathsep.join([".", os.environ.get("PYTHONPATH", ".")])
    assert "my_policy.Policy" in run_in_subprocess(f"{train_command} -n 1100", tmp_path, PYTHONPATH=python_path)
    assert "Mean reward" in run_in_subprocess(enjoy_command, tmp_path, PYTHONPATH=python_path)


def test_train_and_enjoy_work_in_new_processes(tmp_path):
    flags = "--algo dqn_linear --env Compass-v0"
    assert "dqn_linear.Policy" in run_in_subprocess(f"sb3-ring train {flags} -n 1100", tmp_path)
    assert "logs/dqn_linear/Compass-v0_1" in run_in_subprocess(f"sb3-ring enjoy {flags} --no-render", tmp_path)


@pytest.mark.parametrize(
    ("config", "env"),
    [(config, "Compass-v0") for config in CONFIGS if config not in (*STOCK_CONFIGS, *CONTINUOUS_CONFIGS)]
    + [(config, "RatBox-v0") for config in CONTINUOUS_CONFIGS]
    + [(config, "ALE/Pong-v5") for config in ("bdqn_shuffled", "efficientzero_linear", "efficientzero_full")]
    + [("online_paper", "RatBox-v0"), ("bdqn", "highway-fast-v0"), ("decqn", "highway-fast-v0")],
)
def test_config_of_new_algorithm_works_under_train_and_enjoy(config, env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short_run_flags = (
        "-n 200" if "online" in config else "-n 20 -params learning_starts:8 batch_size:2 gradient_steps:1"
    )
    for command, flags in ((cli.train, f"--eval-freq -1 {short_run_flags}"), (cli.enjoy, "-n 3 --no-render")):
        monkeypatch.setattr(sys, "argv", ["sb3-ring", "--algo", config, "--env", env, *flags.split()])
        command()
    assert ALGOS[config].load(next(tmp_path.glob("logs/*/*/*.zip")))._n_updates > 0
