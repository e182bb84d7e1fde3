"""The experiment of `sb3-ring train`, which resumes an unfinished run of the same command and code."""

import itertools
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import gymnasium as gym
from filelock import FileLock, Timeout
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_ringattractor.files import open_atomic_writer
from sb3_ringattractor.policies.defaults import get_policy_defaults
from sb3_ringattractor.resume.snapshot_file import (
    SnapshotCodec,
    SnapshotError,
    check_same_code,
    delete_snapshot,
    load_secret_key,
)
from sb3_ringattractor.zoo.config import Hyperparams, resolve_policy_class
from sb3_ringattractor.zoo.experiment import ResumableExperiment, SnapshotSettings
from sb3_ringattractor.zoo.fingerprint import (
    CodeIdentity,
    compute_digest,
    find_env_modules,
    hash_source,
    identify_run_code,
)
from sb3_ringattractor.zoo.local_modules import allow_modules
from sb3_ringattractor.zoo.sources import find_imported_modules, find_referenced_modules
from sb3_ringattractor.zoo.tuning_experiment import TuningExperiment

_SNAPSHOT_FILE = "snapshot.pkl"
_UNFINISHED_MARKER = "unfinished.json"
_ABANDONED_MARKER = "abandoned.json"
_NON_FINGERPRINT_ARGS = ("verbose", "log_interval", "tensorboard_log", "log_folder", "uuid", "seed", "command")


class _Marker(TypedDict, total=False):
    """The content of `unfinished.json`. That of release 0.1.0 has neither `command` nor `code`."""

    command: str
    seed: int
    code: CodeIdentity


@dataclass(frozen=True)
class ResumeOptions:
    """How `TrainExperiment` resumes.

    :param fresh: Abandon the unfinished runs of the same command, and train from scratch.
    :param snapshot_seconds: The time between snapshots, or None for the default.
    :param has_explicit_seed: Whether the user chose the seed. If not, a resumed run keeps its original seed.
    """

    fresh: bool
    snapshot_seconds: float | None
    has_explicit_seed: bool


class TrainExperiment(ResumableExperiment, TuningExperiment):
    """Takes `options`, followed by the arguments of the Zoo's `ExperimentManager`.

    The directory of an unfinished run has a marker file with the digest of its command, its seed and its code identity.
    """

    def __init__(self, options: ResumeOptions, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.options = options

    def read_hyperparameters(self) -> tuple[Hyperparams, Hyperparams]:
        """Return the config's entry and its copy for `config.yml`, and select the run directory."""
        modules = self._find_config_modules()
        allow_modules(modules)
        entry, saved_entry = super().read_hyperparameters()
        allow_modules(find_referenced_modules(entry))
        settings = [entry, get_policy_defaults(resolve_policy_class(entry))]
        modules.update(find_referenced_modules(settings))
        modules.update(find_env_modules(gym.spec(self.env_name.gym_id)))
        allow_modules(modules)
        if not self.optimize_hyperparameters:
            self._select_run_directory(SnapshotCodec(load_secret_key(), self._identify_code(settings, modules)))
        return entry, saved_entry

    def _find_config_modules(self) -> set[str]:
        """Return the top-level modules that `--conf-file` and `--gym-packages` name."""
        names = list(self.args.gym_packages)
        if self.config.endswith(".py"):  # the Zoo executes it without importing it
            names.extend(find_imported_modules(Path(self.config).read_bytes()))
        elif not self.config.endswith((".yml", ".yaml")):
            names.append(self.config)
        return {name.partition(".")[0] for name in names}

    def _identify_code(self, settings: object, modules: set[str]) -> CodeIdentity:
        code = identify_run_code(gym.spec(self.env_name.gym_id), modules).identity
        code["hyperparameters"] = compute_digest(settings)
        if self.config.endswith(".py"):
            code[Path(self.config).name] = hash_source(Path(self.config).read_bytes())
        return code

    def _select_run_directory(self, codec: SnapshotCodec) -> None:
        """Lock the newest resumable run directory of this command, or else a new directory."""
        arguments = {name: value for name, value in vars(self.args).items() if name not in _NON_FINGERPRINT_ARGS}
        command_digest = compute_digest([arguments, self.seed if self.options.has_explicit_seed else None])
        for directory, marker in self._list_unfinished_runs():
            # The marker of an earlier release has no "command".
            if marker.get("command", command_digest) != command_digest or not self._try_lock_directory(directory):
                continue
            if self.options.fresh and "command" in marker:
                (directory / _UNFINISHED_MARKER).replace(directory / _ABANDONED_MARKER)
            elif not self.options.fresh and _is_resumable(directory, marker, codec):
                self.seed = marker["seed"]
                self.args.seed = self.seed
                self._set_run_directory(directory, codec)
                return
            self._lock.release()
        self._set_run_directory(self._create_run_directory(), codec)
        with open_atomic_writer(Path(self.save_path, _UNFINISHED_MARKER)) as file:
            file.write(json.dumps({"command": command_digest, "seed": self.seed, "code": codec.code}).encode())

    def _list_unfinished_runs(self) -> list[tuple[Path, _Marker]]:
        """Return the directories of this environment's unfinished runs and their markers, newest first."""
        runs = []
        for path in Path(self.log_path).glob(f"{self.env_name}_*/{_UNFINISHED_MARKER}"):
            try:
                runs.append((path.stat().st_mtime, path.parent, json.loads(path.read_bytes())))
            except FileNotFoundError, ValueError:  # a parallel run has just finished, or the marker is corrupt
                continue
        return [(directory, marker) for _, directory, marker in sorted(runs, reverse=True)]

    def _create_run_directory(self) -> Path:
        """Create and lock the next numbered directory. The Zoo's own numbering races between parallel launches."""
        uuid_suffix = self.save_path[self.save_path.rindex("_") :] if self.args.uuid else ""
        stem, _, first_number = self.save_path.removesuffix(uuid_suffix).rpartition("_")
        directories = (Path(f"{stem}_{number}{uuid_suffix}") for number in itertools.count(int(first_number)))
        return next(directory for directory in directories if self._try_lock_directory(directory, create=True))

    def _try_lock_directory(self, directory: Path, create: bool = False) -> bool:
        try:
            directory.mkdir(parents=True, exist_ok=not create)
            self._lock = FileLock(directory / ".lock")
            self._lock.acquire(timeout=0)
        except FileExistsError, Timeout:
            return False
        return True

    def _set_run_directory(self, directory: Path, codec: SnapshotCodec) -> None:
        self.save_path = str(directory)
        self.params_path = str(directory / self.env_name)
        self.snapshot_settings = SnapshotSettings(directory / _SNAPSHOT_FILE, codec, self.options.snapshot_seconds)

    def save_trained_model(self, model: BaseAlgorithm) -> None:
        """Save `model`. Then exit if training was interrupted, and otherwise delete the marker and the snapshot."""
        super().save_trained_model(model)
        if self.interrupted:
            self._lock.release()
            sys.exit("Interrupted. The model so far is saved; run the same command to resume, or add --fresh.")
        Path(self.save_path, _UNFINISHED_MARKER).unlink()
        delete_snapshot(Path(self.save_path, _SNAPSHOT_FILE))
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)


def _is_resumable(directory: Path, marker: _Marker, codec: SnapshotCodec) -> bool:
    """Return whether the unfinished run in `directory` is resumable, and print the reason if it is not."""
    try:
        if "code" not in marker:
            raise SnapshotError("it was written by an earlier release")
        check_same_code(marker["code"], codec.code)
        if (directory / _SNAPSHOT_FILE).exists():
            codec.verify(directory / _SNAPSHOT_FILE)
    except SnapshotError as error:
        print(f"Not resuming {directory}, because {error}. Its files are left unmodified")
        return False
    return True
