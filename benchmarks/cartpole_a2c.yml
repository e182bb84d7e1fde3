# Our configs were tuned on seeds from 100 up.
agents:
  - a2c
  - {config: a2c, name: a2c_linear, hyperparams: {policy_kwargs: {head_class: linear}}}
  - zoo:a2c
envs: [CartPole-v1]
seeds: 20
steps: 100000
