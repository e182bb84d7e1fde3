agents: [online]
envs: [Acrobot-v1, MountainCar-v0, MountainCarContinuous-v0, Pendulum-v1]
seeds: 5
