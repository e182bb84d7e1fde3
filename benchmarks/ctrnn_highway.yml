# Needs the highway extra. The paper's eight (acceleration, steering) pairs, with steering gentle enough to hold for
# a one-second step.
agents: [bdqn, bdqn_ctrnn, bdqn_uncertainty, bdqn_shuffled]
envs:
  - id: highway-fast-v0
    kwargs:
      config:
        action: {type: ContinuousAction, steering_range: [-0.02, 0.02], speed_range: [15, 30]}
        offroad_terminal: true
seeds: 5
steps: 4000
eval_episodes: 10
