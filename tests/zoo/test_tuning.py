"""`sb3-ring train --optimize`."""

import importlib
import sys
from pathlib import Path

import optuna
import pytest
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER, sample_dqn_params
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_ringattractor import cli
from sb3_ringattractor.zoo.registry import NEW_ALGORITHMS, get_algorithm_classes
from sb3_ringattractor.zoo.search_space import get_algorithm_ranges
from sb3_ringattractor.zoo_configs import CONFIGS

STUDY_FLAGS = "--storage study.log --study-name test"
POLICY_PARAMETERS = {"decay", "relative_length_scale"}
CONFIG_SOURCE = """
from sb3_ringattractor.zoo_configs import dqn
from sb3_ringattractor.zoo_configs.base import with_defaults

class Policy(dqn.Policy):
    __init__ = with_defaults(dqn.Policy, head_kwargs={"steps": 3})

hyperparams = dqn.hyperparams
hyperparams["default"] |= {"policy": "tuned_config.Policy", "policy_kwargs": "dict(activation_fn=nn.ELU)"}
"""


@pytest.fixture
def run_train(project_directory, monkeypatch):
    """Runs the command for a few steps, and returns the models that it trained."""
    models = []
    setup_learn = BaseAlgorithm._setup_learn

    def record_model(model, *args, **kwargs):
        models.append(model)
        return setup_learn(model, *args, **kwargs)

    def run_command(flags):
        models.clear()
        monkeypatch.setattr(sys, "argv", ["train", *f"-n 16 --eval-episodes 1 --seed 0 {STUDY_FLAGS} {flags}".split()])
        cli.train()
        return list(models)

    monkeypatch.setattr(BaseAlgorithm, "_setup_learn", record_model)
    return run_command


def load_trials():
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("study.log"))
    return optuna.load_study(study_name="test", storage=storage).trials


def test_trial_extends_config_and_trial_id_reproduces_it(run_train):
    Path("tuned_config.py").write_text(CONFIG_SOURCE)
    flags = "--algo dqn --env Compass-v0 -conf tuned_config.py"
    tuned_models = run_train(f"{flags} --optimize --n-trials 2 --no-optim-plots")
    assert HYPERPARAMS_SAMPLER["dqn"] is sample_dqn_params
    (reproduced_model,) = run_train(f"{flags} --trial-id 1 --eval-freq -1")
    trials = load_trials()
    for model, trial in zip([*tuned_models, reproduced_model], [*trials, trials[1]], strict=True):
        parameters = trial.params
        assert model.policy.head_kwargs == {"steps": 3, "decay": parameters["decay"]}
        assert model.policy.features_extractor_kwargs == {"relative_length_scale": parameters["relative_length_scale"]}
        assert model.policy.activation_fn.__name__ == "ELU"
        assert model.gamma == 1 - parameters["one_minus_gamma"]
        assert model.target_update_interval == parameters["target_update_interval"]
        assert model.lr_schedule(0.5) == pytest.approx(parameters["initial_learning_rate"] / 2)


@pytest.mark.parametrize(
    ("flags", "expected_parameters"),
    [
        ("--algo dqn_linear", {"relative_length_scale"}),
        ("--algo dqn_rnn", {"relative_length_scale"}),
        ("--algo bdqn", {"relative_length_scale"}),
        ("--algo a2c_mlp", {"decay"}),
        ("--algo ppo_recurrent -params n_envs:2 n_steps:8 batch_size:16", POLICY_PARAMETERS),
        ("--algo efficientzero", {"decay"}),
        ("--algo online", {"relative_length_scale"}),
        ("--algo online_paper", set()),
        ("--algo online_tabular", set()),
    ],
)
def test_policy_parameters_are_searched_only_where_they_apply(run_train, flags, expected_parameters):
    run_train(f"--env CartPole-v1 --optimize --n-trials 1 --no-optim-plots {flags}")
    (trial,) = load_trials()
    assert trial.state == optuna.trial.TrialState.COMPLETE
    assert trial.params.keys() & POLICY_PARAMETERS == expected_parameters


def test_stock_policy_uses_zoo_ranges_and_its_trial_loads_into_ring_policy(run_train):
    run_train("--algo dqn --env CartPole-v1 --optimize --n-trials 2 --no-optim-plots -params policy:'MlpPolicy'")
    parameters = load_trials()[1].params
    assert "net_arch" in parameters
    (model,) = run_train("--algo dqn --env CartPole-v1 --trial-id 1 --eval-freq -1")
    assert model.target_update_interval == parameters["target_update_interval"]


@pytest.mark.parametrize("config", CONFIGS)
def test_ranges_contain_config_values(config):
    ranges = get_algorithm_ranges(get_algorithm_classes()[config])
    assert ranges or CONFIGS[config] not in NEW_ALGORITHMS
    for entry in importlib.import_module(f"sb3_ringattractor.zoo_configs.{config}").hyperparams.values():
        for name, (low, high) in ranges.items():
            key = name.removeprefix("one_minus_")
            if key in entry:
                value = float(str(entry[key]).removeprefix("lin_"))
                assert low <= (value if key == name else 1 - value) <= high, name
