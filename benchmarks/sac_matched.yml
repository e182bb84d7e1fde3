# Stock SAC with the returns, learning rate and standardised observations of `decqn`.
default:
  policy: MlpPolicy
  n_timesteps: 30000
  learning_rate: lin_1e-3
  learning_starts: 1000
  buffer_size: 100000
  n_steps: 3
  ent_coef: auto_0.1
  normalize: {norm_obs: true, norm_reward: false}
