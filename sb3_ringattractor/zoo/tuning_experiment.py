"""Connects the Zoo's `--optimize` and `--trial-id` to the ranges in `search_space`."""

from collections.abc import Mapping
from contextlib import closing
from functools import cached_property

from optuna import Trial
from rl_zoo3 import exp_manager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER
from rl_zoo3.utils import ALGOS

from sb3_ringattractor.policies.base import RingPolicy
from sb3_ringattractor.policies.defaults import get_policy_defaults
from sb3_ringattractor.zoo.config import Hyperparams, load_config_entry, resolve_policy_class
from sb3_ringattractor.zoo.local_modules import allow_modules
from sb3_ringattractor.zoo.search_space import (
    build_search_space,
    convert_parameters,
    get_algorithm_ranges,
    sample_parameters,
)
from sb3_ringattractor.zoo.sources import find_referenced_modules


class TuningExperiment(exp_manager.ExperimentManager):
    """Searches this package's ranges for its policies and algorithms, and the Zoo's ranges for any other."""

    def hyperparameters_optimization(self) -> None:
        """Run the Zoo's Optuna study, with this package's sampler where it applies."""
        if self._uses_own_search_space():
            self._install_sampler()
        super().hyperparameters_optimization()

    def load_trial(
        self, storage: str, study_name: str, trial_id: int | None = None, convert: bool = True
    ) -> Hyperparams:
        """Return the parameters of a trial, as config values if `convert`. The arguments are the Zoo's."""
        parameters = super().load_trial(storage, study_name, trial_id, convert=False)
        if not convert:
            return parameters
        # Each of the Zoo's samplers for those algorithms has `net_arch`, and `rl_zoo3` may have run the study.
        if self._uses_own_search_space() and "net_arch" not in parameters:
            return self._convert_parameters(parameters)
        return HYPERPARAMS_CONVERTER[self.algo](parameters)

    @cached_property
    def _untuned_entry(self) -> Hyperparams:
        """The config's entry with `-params` applied."""
        entry = load_config_entry(self.algo, self.env_name.gym_id, self.config) | (self.custom_hyperparams or {})
        allow_modules(find_referenced_modules(entry))
        return entry

    def _uses_own_search_space(self) -> bool:
        if not get_algorithm_ranges(ALGOS[self.algo]):
            return False
        if self.algo not in HYPERPARAMS_CONVERTER:  # the stock Zoo lacks the algorithm
            return True
        policy_class = resolve_policy_class(self._untuned_entry)
        return policy_class is not None and issubclass(policy_class, RingPolicy)

    def _install_sampler(self) -> None:
        # The head and the encoder depend on the environment's spaces, so a model is built to inspect them.
        with closing(self.create_envs(self.n_envs, no_log=True)) as env:
            model = ALGOS[self.algo](env=env, device=self.device, **self._hyperparams)
        has_linear_schedule = isinstance(self._untuned_entry.get("learning_rate"), str)
        search_space = build_search_space(model, has_linear_schedule)

        def sample_hyperparams(trial: Trial, n_actions: int, n_envs: int, additional_args: dict) -> Hyperparams:
            return self._preprocess_schedules(self._convert_parameters(sample_parameters(trial, search_space)))

        HYPERPARAMS_SAMPLER[self.algo] = sample_hyperparams

    def _convert_parameters(self, parameters: Mapping[str, float]) -> Hyperparams:
        policy_kwargs = self._untuned_entry.get("policy_kwargs") or {}
        if isinstance(policy_kwargs, str):  # an expression, which the Zoo evaluates in its own namespace
            policy_kwargs = eval(policy_kwargs, vars(exp_manager))
        policy_defaults = get_policy_defaults(resolve_policy_class(self._untuned_entry))
        return convert_parameters(parameters, policy_kwargs, policy_defaults)
