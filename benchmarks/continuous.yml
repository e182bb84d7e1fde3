# Needs the mujoco extra. continuous_scores.py normalises the results.
agents:
  - decqn
  - decqn_linear
  - decqn_shuffled
  - decqn_hexssp
  - {config: "sac:sac_matched.yml", name: sac_matched}
envs: [Pendulum-v1, Reacher-v5, Hopper-v5, HalfCheetah-v5, Ant-v5]
seeds: 5
steps: 30000
eval_episodes: 10
