# `dqn` on the eight tuning games, with the tuning seed.
agents: [dqn]
envs:
  - BankHeistNoFrameskip-v4
  - KangarooNoFrameskip-v4
  - BattleZoneNoFrameskip-v4
  - BoxingNoFrameskip-v4
  - KungFuMasterNoFrameskip-v4
  - FrostbiteNoFrameskip-v4
  - AsterixNoFrameskip-v4
  - HeroNoFrameskip-v4
seeds: [100]
