# Needs the mario extra, and so Python 3.13.
agents:
  - bdqn
  - bdqn_ctrnn
  - bdqn_uncertainty
  - bdqn_shuffled
  - {config: dqn, name: double_dqn_ring, hyperparams: {policy_kwargs: {double: true}}}
  - {config: dqn_linear, name: double_dqn_linear, hyperparams: {policy_kwargs: {double: true}}}
envs: [SuperMarioBros-1-1-v0]
seeds: 3
steps: 70000  # about 15 core-minutes
eval_episodes: 10
