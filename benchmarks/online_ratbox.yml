# Figure 4 of Bartlett et al. (2023), with random SSPs and the ring head added: 500 episodes, the same settings at
# both speeds. The paper's table takes the settings published for its grid cells.
agents:
  - config: online
    hyperparams: &episodes
      callback: [{stable_baselines3.common.callbacks.StopTrainingOnMaxEpisodes: {max_episodes: 500}}]
  - {config: online, name: online_random, hyperparams: {<<: *episodes, policy_kwargs: {features_extractor_kwargs: {hexagonal: false}}}}
  - {config: online, name: online_ring, hyperparams: {<<: *episodes, policy_kwargs: {head_class: ring}}}
  - {config: online_tabular, name: online_6_bins, hyperparams: {<<: *episodes, policy_kwargs: {features_extractor_kwargs: {bins: 6}}}}
  - {config: online_tabular, name: online_8_bins, hyperparams: {<<: *episodes, policy_kwargs: {features_extractor_kwargs: {bins: 8}}}}
  - {config: online_tabular, name: online_10_bins, hyperparams: {<<: *episodes, policy_kwargs: {features_extractor_kwargs: {bins: 10}}}}
  - {config: online_tabular, name: online_12_bins, hyperparams: {<<: *episodes, policy_kwargs: {features_extractor_kwargs: {bins: 12}}}}
  - online_paper
  - config: online_tabular
    name: paper_6_bins
    hyperparams:
      <<: *episodes
      rule: paper
      epsilon: 0.36
      learning_rate: 0.206
      actor_rate: 0.821
      gamma: 0.858
      policy_kwargs: {features_extractor_kwargs: {bins: 6}}
envs:
  - RatBox-v0
  - {id: RatBox-v0, name: RatBox-half-speed, kwargs: {speed: 50}}
seeds: 20
eval_episodes: 1  # the task and the final policy are deterministic
