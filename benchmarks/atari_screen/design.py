"""Writes study.yml and design.csv: a balanced random design over the factors of atari_factors.py.

python benchmarks/atari_screen/design.py

Each block of eight runs covers the eight tuning games, so the finished blocks of a partial study can be analysed.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

DIRECTORY = Path(__file__).parent
GAMES = ("Asterix", "BankHeist", "BattleZone", "Boxing", "Frostbite", "Hero", "Kangaroo", "KungFuMaster")
BLOCK_COUNT = 8
CANDIDATE_COUNT = 300
SEED = 100
# The first level of each factor is the reference.
FACTORS = {
    "horizon": ("short", "far", "adaptive"),
    "restart": ("no", "yes"),
    "exploration": ("epsilon", "long_epsilon", "persistent", "ring_noise"),
    "act_with_target": ("no", "yes"),
    "low_learning_rate": ("no", "yes"),
    "double": ("no", "yes"),
    "advantage_learning": ("no", "yes"),
    "quantiles": ("no", "yes"),
    "prioritize": ("no", "yes"),
    "low_motion_gain": ("no", "yes"),
    "convolutions": ("plain", "normalized", "pooled"),
    "wide": ("no", "yes"),
    "mirror": ("no", "yes"),
}
EXTRACTORS = {
    "plain": "sb3_ringattractor.policies.FastCNN",
    "normalized": "atari_factors.NormalizedCNN",
    "pooled": "atari_factors.PooledCNN",
}
EXPLORATION_CALLBACKS = {
    "persistent": "sb3_ringattractor.policies.PersistentExploration",
    "ring_noise": "atari_factors.RingNoiseExploration",
}


def make_design_matrix(design):
    """Return an indicator column for each game, and for each level of a factor except its reference."""
    columns = {game: design["game"] == game for game in design["game"].unique()}
    for factor, levels in FACTORS.items():
        columns |= {f"{factor}={level}": design[factor] == level for level in levels[1:]}
    return pd.DataFrame(columns, dtype=float)


def sample_design(rng):
    """Return one row per run, in which each game has each level about equally often."""
    design = {"game": np.tile(GAMES, BLOCK_COUNT)}
    for factor, levels in FACTORS.items():
        by_game = [rng.permutation(np.resize(rng.permutation(levels), BLOCK_COUNT)) for _ in GAMES]
        design[factor] = np.transpose(by_game).ravel()
    return pd.DataFrame(design, index=[f"run{index:02}" for index in range(BLOCK_COUNT * len(GAMES))])


def compute_information(design):
    """Return the log determinant of the information matrix, which a D-optimal design maximises."""
    matrix = make_design_matrix(design).to_numpy()
    return np.linalg.slogdet(matrix.T @ matrix).logabsdet


def make_agent(name, row):
    """Return the study file's entry for one row of the design."""
    enabled = {factor for factor in FACTORS if row[factor] == "yes"}
    is_far = row["horizon"] == "far"
    schedule = {
        "n_steps": 5 if is_far else 3,
        "initial_n_steps": 15 if is_far else 10,
        "initial_gamma": 0.98 if is_far else 0.97,
        "fraction": 0.2 if "restart" in enabled else 0.5,
        "restart_at_resets": "restart" in enabled,
        "max_horizon_factor": 3 if row["horizon"] == "adaptive" else 1,
    }
    callbacks = [
        {"sb3_ringattractor.buffers.ReturnSchedule": schedule},
        "sb3_ringattractor.policies.PartialResets",
        {"atari_factors.ReplayFactors": {"prioritize": "prioritize" in enabled, "mirror": "mirror" in enabled}},
    ]
    if row["exploration"] in EXPLORATION_CALLBACKS:
        callbacks.append(EXPLORATION_CALLBACKS[row["exploration"]])
    extractor_kwargs = {"motion_gain": 2.0 if "low_motion_gain" in enabled else 8.0}
    if "wide" in enabled:
        extractor_kwargs |= {"channels": [16, 32, 64], "features_dim": 384}
    hyperparams = {
        "policy": "atari_factors.QRDQNPolicy" if "quantiles" in enabled else "atari_factors.DQNPolicy",
        "learning_rate": "lin_3e-4" if "low_learning_rate" in enabled else "lin_7e-4",
        "gamma": 0.995 if is_far else 0.99,
        "exploration_fraction": 0.4 if row["exploration"] == "long_epsilon" else 0.05,
        "replay_buffer_class": "__import__('atari_factors').FactorReplayBuffer",
        "callback": callbacks,
        "policy_kwargs": {
            "act_with_target": "act_with_target" in enabled,
            "double": "double" in enabled,
            "gap_weight": 0.5 if "advantage_learning" in enabled else 0.0,
            "features_extractor_class": EXTRACTORS[row["convolutions"]],
            "features_extractor_kwargs": extractor_kwargs,
        },
    }
    config = "qrdqn" if "quantiles" in enabled else "dqn"
    return {"config": config, "name": name, "envs": [f"{name}_{row['game']}"], "hyperparams": hyperparams}


def main():
    rng = np.random.default_rng(0)
    design = max((sample_design(rng) for _ in range(CANDIDATE_COUNT)), key=compute_information)
    design.to_csv(DIRECTORY / "design.csv", index_label="agent")
    study = {
        "seeds": [SEED],
        # `compare` trains in the order of `envs`, so each run has its own entry.
        "envs": [{"id": f"{game}NoFrameskip-v4", "name": f"{name}_{game}"} for name, game in design["game"].items()],
        "agents": [make_agent(name, row) for name, row in design.iterrows()],
    }
    text = yaml.safe_dump(study, sort_keys=False, default_flow_style=None, width=120)
    (DIRECTORY / "study.yml").write_text(f"# Generated by design.py.\n{text}", "utf-8")


if __name__ == "__main__":
    main()
