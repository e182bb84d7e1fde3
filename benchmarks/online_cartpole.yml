# Figure 6 of Bartlett et al. (2023), with random SSPs added. The default rule was tuned on seeds from 100 up.
agents:
  - online
  - {config: online, name: online_random, hyperparams: {policy_kwargs: {features_extractor_kwargs: {hexagonal: false}}}}
  - {config: "zoo:a2c", name: mlp_a2c, hyperparams: {n_envs: 1}}  # SB3's defaults
envs: [CartPole-v1]
seeds: 20
steps: 172000
