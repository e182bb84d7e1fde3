# The ring with and without memory. The LSTM has the settings of ppo_recurrent, and sb3-contrib's own policy.
agents:
  - {config: ppo_recurrent, hyperparams: {n_timesteps: 60000}}
  - {config: ppo_recurrent, name: lstm, hyperparams: {n_timesteps: 60000, policy: MlpLstmPolicy, policy_kwargs: {lstm_hidden_size: 64}}}
  - {config: ppo, name: ppo_stateless, hyperparams: {n_timesteps: 60000}}
  - config: a2c
    name: a2c_unrolled
    hyperparams: &unrolled
      env_wrapper: [{gymnasium.wrappers.FrameStackObservation: {stack_size: 6, padding_type: zero}}]
      policy_kwargs: {unroll: 6}
  - {config: dqn, name: dqn_unrolled, hyperparams: {<<: *unrolled, n_timesteps: 30000}}
envs: [CueRecall-v0]
seeds: 5
eval_episodes: 128
