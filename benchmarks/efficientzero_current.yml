# The Atari table of Saura et al. (2025), with the CPU size of EfficientZero. Its rule for the horizon comes from dqn,
# so the games on which dqn was tuned are marked.
agents: [efficientzero, efficientzero_linear]
envs:
  - AlienNoFrameskip-v4
  - AsterixNoFrameskip-v4
  - BankHeistNoFrameskip-v4
  - BattleZoneNoFrameskip-v4
  - BoxingNoFrameskip-v4
  - ChopperCommandNoFrameskip-v4
  - CrazyClimberNoFrameskip-v4
  - FreewayNoFrameskip-v4
  - FrostbiteNoFrameskip-v4
  - GopherNoFrameskip-v4
  - HeroNoFrameskip-v4
  - JamesbondNoFrameskip-v4
  - KangarooNoFrameskip-v4
  - KrullNoFrameskip-v4
  - KungFuMasterNoFrameskip-v4
  - MsPacmanNoFrameskip-v4
  - PrivateEyeNoFrameskip-v4
  - RoadRunnerNoFrameskip-v4
  - SeaquestNoFrameskip-v4
seeds: [1]  # seed 0 was used for tuning
tuned_on:
  - AsterixNoFrameskip-v4
  - BankHeistNoFrameskip-v4
  - BattleZoneNoFrameskip-v4
  - BoxingNoFrameskip-v4
  - FrostbiteNoFrameskip-v4
  - HeroNoFrameskip-v4
  - KangarooNoFrameskip-v4
  - KungFuMasterNoFrameskip-v4
