"""One module per agent, for `rl_zoo3 train --conf-file sb3_ringattractor.zoo_configs.<name>`.

Each module has a `hyperparams` dict. Every access returns a new copy, which the caller may modify.
"""

# The Zoo's `--algo` value for each config name.
CONFIGS = {
    "a2c": "a2c",
    "a2c_linear": "a2c",
    "a2c_mlp": "a2c",
    "bdqn": "bdqn",
    "bdqn_ctrnn": "bdqn",
    "bdqn_shuffled": "bdqn",
    "bdqn_uncertainty": "bdqn",
    "decqn": "decqn",
    "decqn_hexssp": "decqn",
    "decqn_linear": "decqn",
    "decqn_shuffled": "decqn",
    "dqn": "dqn",
    "dqn_linear": "dqn",
    "dqn_mlp": "dqn",
    "dqn_nature": "dqn",
    "dqn_rnn": "dqn",
    "dqn_shuffled": "dqn",
    "efficientzero": "efficientzero",
    "efficientzero_full": "efficientzero",
    "efficientzero_linear": "efficientzero",
    "online": "online",
    "online_paper": "online",
    "online_tabular": "online",
    "ppo": "ppo",
    "ppo_linear": "ppo",
    "ppo_mlp": "ppo",
    "ppo_recurrent": "ppo_lstm",
    "qrdqn": "qrdqn",
    "sac": "sac",
}
# The configs that are too slow to train on a CPU. A study runs them on a GPU if there is one.
GPU_CONFIGS = ("efficientzero_full",)
