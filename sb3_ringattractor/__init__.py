"""HexSSP state encodings and ring-attractor action heads for Stable-Baselines3."""

import importlib
from typing import TYPE_CHECKING

from sb3_ringattractor import envs  # noqa: F401  (registers the environments)

__version__ = "0.1.0"

# The module of each public name. They are imported on first use, because they load torch and numba.
_LAZY_IMPORTS = {
    "BayesianDQN": "algorithms.bayesian_dqn",
    "CTRNNSelector": "algorithms.ctrnn_selector",
    "DecoupledDQN": "algorithms.decoupled_dqn",
    "EfficientZero": "algorithms.efficientzero",
    "OnlineActorCritic": "algorithms.online",
    "inspect_agent": "inspection.agent",
    "list_pretrained": "checkpoints.catalogue",
    "load_checkpoint": "checkpoints.load",
    "load_pretrained": "checkpoints.pretrained",
    "make_pretrained_env": "checkpoints.pretrained",
    "read_record": "checkpoints.catalogue",
    "save_checkpoint": "checkpoints.save",
}
__all__ = [
    "BayesianDQN",
    "CTRNNSelector",
    "DecoupledDQN",
    "EfficientZero",
    "OnlineActorCritic",
    "inspect_agent",
    "list_pretrained",
    "load_checkpoint",
    "load_pretrained",
    "make_pretrained_env",
    "read_record",
    "save_checkpoint",
]

if TYPE_CHECKING:
    from sb3_ringattractor.algorithms.bayesian_dqn import BayesianDQN
    from sb3_ringattractor.algorithms.ctrnn_selector import CTRNNSelector
    from sb3_ringattractor.algorithms.decoupled_dqn import DecoupledDQN
    from sb3_ringattractor.algorithms.efficientzero import EfficientZero
    from sb3_ringattractor.algorithms.online import OnlineActorCritic
    from sb3_ringattractor.checkpoints.catalogue import list_pretrained, read_record
    from sb3_ringattractor.checkpoints.load import load_checkpoint
    from sb3_ringattractor.checkpoints.pretrained import load_pretrained, make_pretrained_env
    from sb3_ringattractor.checkpoints.save import save_checkpoint
    from sb3_ringattractor.inspection.agent import inspect_agent
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in _LAZY_IMPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY_IMPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_LAZY_IMPORTS]
