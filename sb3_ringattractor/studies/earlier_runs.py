"""Compares finished runs that different code trained with the runs that a study requests."""

from collections.abc import Sequence
from typing import Literal

from sb3_ringattractor.resume.snapshot_file import list_changed_components
from sb3_ringattractor.studies.job import RunDescription, RunSpec
from sb3_ringattractor.studies.records import Record

type CodeChangeAction = Literal["stop", "keep", "retrain"]

_MAX_LISTED_COMPONENTS = 10
# The policy that a built-in config named in release 0.1.0, and the one that it names now.
_REPLACED_POLICIES = {
    ("sb3_ringattractor.policies.RingDQNPolicy", "sb3_ringattractor.zoo_configs.dqn.Policy"),
    ("sb3_ringattractor.policies.RingQRDQNPolicy", "sb3_ringattractor.zoo_configs.qrdqn.Policy"),
    ("sb3_ringattractor.policies.BayesianPolicy", "sb3_ringattractor.zoo_configs.bdqn.AtariPolicy"),
    ("sb3_ringattractor.zoo_configs.bdqn_shuffled.Policy", "sb3_ringattractor.zoo_configs.bdqn_shuffled.AtariPolicy"),
    ("MlpPolicy", "sb3_ringattractor.policies.efficientzero.EfficientZeroMlpPolicy"),
}


def has_same_settings(record: Record, spec: RunSpec) -> bool:
    """Return whether the run of `record` had the settings that the user chose for `spec`.

    The remaining values of a built-in config belong to the code, and may have changed in an upgrade.
    """
    if record["fingerprint"] == spec.fingerprint:
        return True
    stored_keys = record.get("user_hyperparams", ())
    if spec.user_hyperparams is None or stored_keys is None or "config" not in record:
        return False
    if record.get("code_id") == spec.code_id:
        return False
    keys = {"policy", "n_timesteps", *spec.user_hyperparams, *stored_keys}
    stored_policy = record["config"]["hyperparams"].get("policy")
    current_policy = spec.description["hyperparams"].get("policy")
    if (stored_policy, current_policy) in _REPLACED_POLICIES:
        keys.remove("policy")
    return _get_user_settings(record["config"], keys) == _get_user_settings(spec.description, keys)


def _get_user_settings(description: RunDescription, hyperparam_keys: set[str]) -> dict[str, object]:
    hyperparams = {key: description["hyperparams"].get(key) for key in hyperparam_keys}
    return {**description, "hyperparams": hyperparams, "policy_defaults": None}


def describe_code_changes(runs: Sequence[tuple[Record, RunSpec]]) -> str:
    """Return a message that lists the components that differ between each record in `runs` and its spec."""
    components: set[str] = set()
    for record, spec in runs:
        if "code" in record:
            components.update(list_changed_components(record["code"], spec.code.identity))
        else:
            components.add("sb3_ringattractor")  # an earlier release, which recorded no code identity
        if record["fingerprint"] != spec.fingerprint:
            components.add(f"defaults of {spec.agent}")
    names = sorted(components)
    if len(names) > _MAX_LISTED_COMPONENTS:
        names[_MAX_LISTED_COMPONENTS:] = [f"{len(names) - _MAX_LISTED_COMPONENTS} more"]
    return f"changed: {', '.join(names)}"
