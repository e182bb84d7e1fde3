# Tuning: efficientzero with the repeated random actions of dqn.
agents:
  - config: efficientzero
    hyperparams: {callback: [sb3_ringattractor.policies.PersistentExploration]}
envs: [BoxingNoFrameskip-v4]
seeds: 1
