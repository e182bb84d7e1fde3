# Figure 5 of Bartlett et al. (2023). The paper's rule runs for 1,000 episodes, and ours for 100,000 steps.
# Its tables all take the settings published for 19 bins.
agents:
  - online_paper
  - config: online_tabular
    name: paper_3_bins
    hyperparams: &paper
      rule: paper
      epsilon: 0.259
      learning_rate: 0.283
      actor_rate: 0.9
      n_timesteps: 500000
      callback: [{stable_baselines3.common.callbacks.StopTrainingOnMaxEpisodes: {max_episodes: 1000}}]
      policy_kwargs: {features_extractor_kwargs: {bins: 3}}
  - {config: online_tabular, name: paper_7_bins, hyperparams: {<<: *paper, policy_kwargs: {features_extractor_kwargs: {bins: 7}}}}
  - {config: online_tabular, name: paper_11_bins, hyperparams: {<<: *paper, policy_kwargs: {features_extractor_kwargs: {bins: 11}}}}
  - {config: online_tabular, name: paper_15_bins, hyperparams: {<<: *paper, policy_kwargs: {features_extractor_kwargs: {bins: 15}}}}
  - {config: online_tabular, name: paper_19_bins, hyperparams: {<<: *paper, policy_kwargs: {features_extractor_kwargs: {bins: 19}}}}
  - online
  - {config: online_tabular, name: online_3_bins, hyperparams: {policy_kwargs: {features_extractor_kwargs: {bins: 3}}}}
  - {config: online_tabular, name: online_7_bins, hyperparams: {policy_kwargs: {features_extractor_kwargs: {bins: 7}}}}
  - {config: online_tabular, name: online_11_bins, hyperparams: {policy_kwargs: {features_extractor_kwargs: {bins: 11}}}}
  - {config: online_tabular, name: online_15_bins, hyperparams: {policy_kwargs: {features_extractor_kwargs: {bins: 15}}}}
  - {config: online_tabular, name: online_19_bins, hyperparams: {policy_kwargs: {features_extractor_kwargs: {bins: 19}}}}
envs: [CartPole-v1]
seeds: 10
