from pathlib import Path

import pytest

from sb3_ringattractor.zoo.model_file import load_model_file

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "stored" / "fixtures" / "4c504f5"


@pytest.mark.parametrize(
    ("name", "expected_algorithm"),
    [
        ("a2c", "A2C"),
        ("bayesian", "BayesianDQN"),
        ("dqn", "DQN"),
        ("efficientzero", "EfficientZero"),
        ("online_grid_cells", "OnlineActorCritic"),
        ("ppo", "PPO"),
        ("qrdqn", "QRDQN"),
        ("recurrent", "RecurrentPPO"),
        ("stock_sac_hexssp", "SAC"),
    ],
)
def test_algorithm_is_inferred_from_zip(name, expected_algorithm):
    assert type(load_model_file(FIXTURE_DIRECTORY / f"{name}.zip")).__name__ == expected_algorithm
