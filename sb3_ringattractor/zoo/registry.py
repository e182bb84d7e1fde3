"""Adds this package's algorithms and config names to the Zoo's tables. Importing the module changes nothing."""

from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER
from rl_zoo3.utils import ALGOS
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_ringattractor.algorithms.bayesian_dqn import BayesianDQN
from sb3_ringattractor.algorithms.decoupled_dqn import DecoupledDQN
from sb3_ringattractor.algorithms.efficientzero import EfficientZero
from sb3_ringattractor.algorithms.online import OnlineActorCritic
from sb3_ringattractor.zoo_configs import CONFIGS

# The algorithms that the stock Zoo lacks, by `--algo` name. For `--optimize`, each class or one of its bases needs an
# entry in `search_space.RANGES_BY_ALGORITHM`.
NEW_ALGORITHMS: dict[str, type[BaseAlgorithm]] = {
    "bdqn": BayesianDQN,
    "decqn": DecoupledDQN,
    "efficientzero": EfficientZero,
    "online": OnlineActorCritic,
}


def register_algorithms() -> None:
    """Make `NEW_ALGORITHMS` and the names in `CONFIGS` valid values of `--algo` in this process. It is idempotent."""
    ALGOS.update(NEW_ALGORITHMS)
    # As an alias of its algorithm, each config gets its own log directory.
    for config_name, algorithm_name in CONFIGS.items():
        ALGOS[config_name] = ALGOS[algorithm_name]
        if algorithm_name in HYPERPARAMS_SAMPLER:
            HYPERPARAMS_SAMPLER[config_name] = HYPERPARAMS_SAMPLER[algorithm_name]
            HYPERPARAMS_CONVERTER[config_name] = HYPERPARAMS_CONVERTER[algorithm_name]


def get_algorithm_classes() -> dict[str, type[BaseAlgorithm]]:
    """Return the class for each value of `--algo`, including those that `register_algorithms` adds."""
    register_algorithms()
    return dict(ALGOS)


def list_stock_algorithms() -> list[str]:
    """Return the `--algo` names of the unmodified Zoo."""
    return [name for name in ALGOS if CONFIGS.get(name, name) == name and name not in NEW_ALGORITHMS]
