"""`efficientzero` at the paper's size on ALE games. It needs a GPU."""

from sb3_ringattractor.policies import EfficientZeroPolicy
from sb3_ringattractor.policies.latent_networks import ResidualEncoder
from sb3_ringattractor.zoo_configs.base import (
    ATARI_MODEL_POLICY,
    ATARI_WRAPPER,
    MODEL_MLP_POLICY,
    make_efficientzero_hyperparams,
    make_hyperparams_getattr,
    with_defaults,
)


class AtariPolicy(EfficientZeroPolicy):
    """The policy of this config for ALE games and Mario."""

    __init__ = with_defaults(
        EfficientZeroPolicy,
        features_extractor_class=ResidualEncoder,
        reader_width=32,
        lstm_width=512,
        projection_width=1024,
        max_value=301**2 - 1,
        n_bins=601,
        optimizer_kwargs=ATARI_MODEL_POLICY["optimizer_kwargs"],  # the paper's SGD makes the logits diverge
    )


__getattr__ = make_hyperparams_getattr(
    make_efficientzero_hyperparams(
        MODEL_MLP_POLICY,
        f"{__name__}.AtariPolicy",
        env_wrapper=[{ATARI_WRAPPER: {"screen_size": 96, "colour": True}}],
        learning_starts=2000,
        batch_size=256,
        n_envs=5,
        gradient_steps=6,
        n_simulations=16,
        reanalyse_simulations=16,
        reanalyse_ratio=1.0,
        max_horizon_factor=1,  # the paper's horizon
    )
)
