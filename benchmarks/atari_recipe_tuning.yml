# Changes to the hyperparameters, on a game that lowers the median. Two of them also run on the tuning games.
agents:
  - dqn
  - {config: dqn, name: explore_longer, hyperparams: {exploration_fraction: 0.5}}
  - config: dqn
    name: far_horizon
    hyperparams:
      gamma: 0.997
      callback:
        - sb3_ringattractor.buffers.ReturnSchedule: {n_steps: 10, initial_n_steps: 20, initial_gamma: 0.99}
        - sb3_ringattractor.policies.PartialResets
  - config: dqn
    name: double_no_resets
    envs: &stuck [BankHeistNoFrameskip-v4]
    hyperparams:
      policy_kwargs: {double: true}
      callback:
        - sb3_ringattractor.buffers.ReturnSchedule: {n_steps: 3, initial_n_steps: 10, initial_gamma: 0.97}
  - config: dqn
    name: wide
    envs: *stuck
    hyperparams: {batch_size: 32, policy_kwargs: {features_extractor_kwargs: {channels: [32, 64, 64], features_dim: 512}}}
envs: [BankHeistNoFrameskip-v4, AsterixNoFrameskip-v4, BoxingNoFrameskip-v4, KungFuMasterNoFrameskip-v4]
seeds: [100]
