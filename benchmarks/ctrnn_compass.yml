# The CTRNN's settings were tuned on Compass with 32 headings, on seeds from 100 up.
agents: [bdqn, bdqn_ctrnn, bdqn_uncertainty, bdqn_shuffled]
envs:
  - Compass-v0
  - {id: Compass-v0, name: Compass-128, kwargs: {n_headings: 128}}
seeds: 10
steps: 6000
