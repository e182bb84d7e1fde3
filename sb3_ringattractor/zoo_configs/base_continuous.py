"""The hyperparameters that the configs for continuous control share."""

from sb3_ringattractor.zoo_configs.base import RING_LOGGER, Entry

_HIGHWAY_IDS = ("highway-v0", "highway-fast-v0")


def make_continuous_hyperparams(entry: Entry) -> dict[str, Entry]:
    """Return the hyperparameters by environment id: `entry` by default, and an adapted copy for Highway."""
    default = {"n_timesteps": 30_000} | entry
    # A step of Highway is slow to simulate and lasts a second.
    highway = default | {
        "env_wrapper": "sb3_ringattractor.wrappers.ContinuousHighwayWrapper",
        "n_timesteps": 20_000,
        "gamma": 0.8,
        "learning_starts": 200,
    }
    return {"default": default} | dict.fromkeys(_HIGHWAY_IDS, highway)


def make_decqn_hyperparams(policy: str) -> dict[str, Entry]:
    """Return the `DecoupledDQN` hyperparameters for the policy class with the dotted name `policy`."""
    return make_continuous_hyperparams(
        {
            "policy": policy,
            "learning_rate": "lin_1e-3",
            # Four environments share the cost of each forward pass. `train` is still called after every 8 transitions.
            "n_envs": 4,
            "train_freq": 2,
            "callback": [RING_LOGGER],
        }
    )
