# Our configs were tuned on seeds 0 to 9 and from 100 up.
agents: [dqn, dqn_linear, zoo:dqn]
envs: [CartPole-v1]
seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
steps: 50000
