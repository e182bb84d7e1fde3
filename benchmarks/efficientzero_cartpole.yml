agents: [efficientzero]
envs: [CartPole-v1]
seeds: 5
