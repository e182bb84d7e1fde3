agents: [efficientzero, efficientzero_linear]
envs: [BoxingNoFrameskip-v4, AsterixNoFrameskip-v4]
seeds: 1
