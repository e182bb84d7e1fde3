"""Picklable messages between the scheduler and a worker process: `RunSpec`, `Job` and `RunResult`."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NotRequired, TypedDict

from sb3_ringattractor.resume.snapshot_file import SnapshotCodec
from sb3_ringattractor.studies.records import Record
from sb3_ringattractor.zoo.fingerprint import RunCode, compute_digest


class RunDescription(TypedDict):
    """The JSON form of every setting that determines a run's result, except the seed and the device."""

    algo: str
    hyperparams: Record
    policy_defaults: dict[str, object]
    env_id: str
    env_kwargs: dict[str, object]
    max_episode_steps: int | None
    eval_episodes: int
    eval_points: NotRequired[int]
    sources: dict[str, str]  # the SHA-256 of each local module that the config names


@dataclass(frozen=True)
class RunSpec:
    """One agent on one environment, with all that a machine without the user's files needs to run it.

    :param agent: The agent's label.
    :param env: The environment's label.
    :param description: The settings that determine the result.
    :param device: "cpu", "auto" or a torch device name.
    :param gym_packages: The modules to import before the environment is created.
    :param search_path: The directories from which the local modules were read.
    :param pickled_settings: `(hyperparams, env_kwargs)`, pickled separately because they may need the local modules.
    :param referenced_modules: The top-level modules that the study, the config or the registration names.
    :param code: The identity of the code, and the sources of the local modules.
    :param user_hyperparams: The keys that the study overrides in a built-in config, or None for a user's config.
    """

    agent: str
    env: str
    description: RunDescription
    device: str
    gym_packages: tuple[str, ...]
    search_path: tuple[str, ...]
    pickled_settings: bytes
    referenced_modules: tuple[str, ...]
    code: RunCode
    user_hyperparams: tuple[str, ...] | None

    @cached_property
    def fingerprint(self) -> str:
        """The digest of `description`."""
        return compute_digest(self.description)

    @cached_property
    def code_id(self) -> str:
        """The digest of the code identity."""
        return compute_digest(self.code.identity)

    @property
    def n_timesteps(self) -> int:
        """The number of training steps."""
        return self.description["hyperparams"]["n_timesteps"]


@dataclass(frozen=True)
class Job:
    """One run.

    :param spec: The agent and the environment.
    :param seed: The run's seed.
    :param snapshot_path: Used only if the worker can access its directory.
    :param snapshot_codec: Signs and verifies the snapshot. It is required with `snapshot_path`.
    :param snapshot_seconds: The time between snapshots, or None for the default.
    """

    spec: RunSpec
    seed: int
    snapshot_path: Path | None = None
    snapshot_codec: SnapshotCodec | None = None
    snapshot_seconds: float | None = None

    def __str__(self) -> str:
        return f"{self.spec.agent} on {self.spec.env}, seed {self.seed}"


@dataclass(frozen=True)
class RunResult:
    """A worker's reply to a `Job`.

    :param record: The fields of `result.json` that the worker measures.
    :param files: The content of the Zoo log directory, by relative path.
    :param error: The traceback or exit status of a failed run, or None.
    :param wall_seconds: The duration of a successful run.
    """

    record: Record = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None
    wall_seconds: float = 0.0
