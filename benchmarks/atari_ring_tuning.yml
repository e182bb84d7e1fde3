# The ring's settings, at half length, on two of the three tuning games.
agents:
  - {config: dqn, name: tau10, hyperparams: {policy_kwargs: {head_kwargs: {tau: 10, decay: 1.5, coupling: 0.5, steps: 2}}}}
  - {config: dqn, name: tau40, hyperparams: {policy_kwargs: {head_kwargs: {tau: 40, decay: 1.5, coupling: 0.5, steps: 2}}}}
  - {config: dqn, name: tau40_wide, hyperparams: {policy_kwargs: {head_kwargs: {tau: 40, decay: 3, coupling: 0.8, steps: 2}}}}
  - {config: dqn, name: tau40_narrow, hyperparams: {policy_kwargs: {head_kwargs: {tau: 40, decay: 0.9, coupling: 0.1, steps: 2}}}}
  - {config: dqn, name: tau40_4steps, hyperparams: {policy_kwargs: {head_kwargs: {tau: 40, decay: 1.5, coupling: 0.5, steps: 4}}}}
  - dqn_linear
envs: [BoxingNoFrameskip-v4, AsterixNoFrameskip-v4]
seeds: [100]
steps: 50000
