"""The schema of a study file, and its validation."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Self
from urllib.parse import quote

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAMLError

from sb3_ringattractor.checks import find_closest_name
from sb3_ringattractor.studies.errors import StudyError
from sb3_ringattractor.studies.study_yaml import check_number_text, read_study_file

MAX_RUNS = 100_000
MAX_EVAL_EPISODES = 10_000
MAX_EVAL_POINTS = 100
CONFIG_SUFFIXES = (".py", ".yml", ".yaml")

_MAX_LABEL_LENGTH = 200  # after percent-encoding


def check_known(kind: str, name: object, known_names: Iterable[str]) -> None:
    """Raise `StudyError` unless `name` is in `known_names`. The message gives `kind` and the closest known name."""
    known_names = list(known_names)
    if name not in known_names:
        raise StudyError(f"Unknown {kind} {name!r}. Did you mean {find_closest_name(str(name), known_names)!r}?")


def _split_commas(value: object) -> object:
    """Convert a string such as `dqn, ppo` or `dqn` to a list. Any other value is returned unchanged."""
    if not isinstance(value, str):
        return value
    return [part.strip() for part in value.split(",") if part.strip()]


def _drop_nulls(mapping: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in mapping.items() if value is not None}


def _check_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {value}")
    if isinstance(value, str):
        check_number_text(value)
    return value


def _check_label(label: str) -> str:
    # A label becomes a directory name and a CSV cell, so it must not be ".." or start a spreadsheet formula.
    if not (label[:1].isalnum() and label.isprintable() and len(quote(label, safe="")) <= _MAX_LABEL_LENGTH):
        raise ValueError(
            f"a name must start with a letter or a digit, and have at most {_MAX_LABEL_LENGTH} printable characters "
            f"after percent-encoding, got {label!r}"
        )
    return label


def _check_unique(kind: str, values: Sequence[Hashable], advice: str = "") -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"The {kind} {value!r} appears {count} times{advice}")


Names = Annotated[list[str], BeforeValidator(_split_commas)]
Integer = Annotated[int, BeforeValidator(_check_number)]
Seed = Annotated[Integer, Field(ge=0, lt=2**31)]
Label = Annotated[str, AfterValidator(_check_label)]


class _Section(BaseModel):
    """A mapping in a study file. An unknown key is rejected, and a null value selects the default."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)
    shorthand_key: ClassVar[str] = ""  # the key that a string sets, if it may replace the mapping

    @model_validator(mode="before")
    @classmethod
    def _normalize_mapping(cls, data: object) -> object:
        if isinstance(data, str) and cls.shorthand_key:
            return {cls.shorthand_key: data}
        if not isinstance(data, dict):
            return data
        for key in data:
            check_known("key", key, cls.model_fields)
        return _drop_nulls(data)


class Agent(_Section):
    """An item of a study's `agents`.

    :param config: One of our configs (`dqn`), a stock Zoo config (`zoo:ppo`), or the user's (`dqn:my_config.yml`).
    :param name: The label in tables. By default, the config's name.
    :param hyperparams: Values that replace those of the config.
    :param envs: The labels of the environments to run on. By default, all.
    """

    shorthand_key = "config"

    config: str
    name: Label | None = None
    hyperparams: dict[str, object] = {}
    envs: Names | None = None

    @property
    def label(self) -> str:
        """The agent's name in tables and directories."""
        if self.name is not None:
            return self.name
        prefix, _, config_name = self.config.partition(":")
        if not config_name or prefix == "zoo":
            return self.config
        if config_name.endswith(CONFIG_SUFFIXES):
            return Path(config_name).stem
        return config_name.rpartition(".")[2]


class Env(_Section):
    """An item of a study's `envs`.

    :param id: A Gymnasium id.
    :param name: The label in tables. By default, the id.
    :param kwargs: The arguments of `gym.make`.
    """

    shorthand_key = "id"

    id: str
    name: Label | None = None
    kwargs: dict[str, object] = {}

    @property
    def label(self) -> str:
        """The environment's name in tables and directories."""
        return self.name or self.id


def _check_unique_labels[Item: (Agent, Env)](items: list[Item]) -> list[Item]:
    _check_unique("name", [item.label for item in items], ": give each item its own name")
    return items


Agents = Annotated[list[Agent], BeforeValidator(_split_commas), AfterValidator(_check_unique_labels)]
Envs = Annotated[list[Env], BeforeValidator(_split_commas), AfterValidator(_check_unique_labels)]


class Study(_Section):
    """One run for each combination of agent, environment and seed.

    :param agents: The agents to compare.
    :param envs: The environments to train them on.
    :param seeds: The run seeds. An integer n gives 0 to n - 1.
    :param steps: Training steps per run. By default, each config's `n_timesteps`.
    :param eval_episodes: Episodes per evaluation.
    :param eval_points: Evenly spaced evaluations per run for `evaluations.csv`, of which the last is the final one.
    :param gym_packages: Modules to import that register environments.
    :param tuned_on: The labels of environments that a report also omits from a second set of aggregates.
    :param device: "auto" or a torch device name. By default the CPU, except for the configs in `GPU_CONFIGS`.
    """

    agents: Annotated[Agents, Field(min_length=1)]
    envs: Annotated[Envs, Field(min_length=1)]
    seeds: Annotated[list[Seed], Field(min_length=1)] = [0, 1, 2, 3, 4]
    steps: Annotated[Integer, Field(gt=0)] | None = None
    eval_episodes: Annotated[Integer, Field(gt=0, le=MAX_EVAL_EPISODES)] = 30
    eval_points: Annotated[Integer, Field(ge=0, le=MAX_EVAL_POINTS)] = 0
    gym_packages: Names = []
    tuned_on: Names = []
    device: str | None = None

    @field_validator("seeds", mode="before")
    @classmethod
    def _expand_seed_count(cls, seeds: object) -> object:
        if isinstance(seeds, str):
            seeds = int(seeds) if seeds.strip().isdecimal() else _split_commas(seeds)
        _check_number(seeds)
        if not isinstance(seeds, int):
            return seeds
        if seeds > MAX_RUNS:
            raise ValueError(f"a study has at most {MAX_RUNS} runs, got {seeds} seeds")
        return list(range(seeds))

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        env_labels = [env.label for env in self.envs]
        for agent in self.agents:
            _check_label(agent.label)
        _check_unique("seed", self.seeds)
        for label in self.tuned_on + [label for agent in self.agents for label in agent.envs or ()]:
            check_known("environment of this study", label, env_labels)
        if all(agent.envs == [] for agent in self.agents):
            raise ValueError(f"The study has no runs: the envs of every agent exclude {', '.join(env_labels)}")
        run_count = len(self.agents) * len(self.envs) * len(self.seeds)
        if run_count > MAX_RUNS:
            raise ValueError(f"A study has at most {MAX_RUNS} runs, got {run_count}")
        return self


class _FileDefinitions(BaseModel):
    """The keys of a study file that define labels or refer to them. An override may supply any that the file omits."""

    model_config = _Section.model_config

    agents: Agents = []
    envs: Envs = []
    tuned_on: Names = []


def load_study(path: Path | None = None, **overrides: object) -> Study:
    """Return a validated study.

    :param path: A YAML study file, or None to use only `overrides`.
    :param overrides: Keys of `Study`. Those that are not None replace the file's values. In `agents` and `envs`, a
        label that the file defines selects that item, with its settings.
    :raises StudyError: If the file cannot be read, or a value is invalid.
    """
    try:
        data = {} if path is None else read_study_file(path)
    except (OSError, YAMLError) as error:
        raise StudyError(f"Cannot read the study file {path}: {error}") from error
    if not isinstance(data, dict):
        raise StudyError(f"The study file {path} must be a mapping with keys such as agents and envs")
    try:
        return Study.model_validate(_apply_overrides(data, _drop_nulls(overrides)))
    except ValidationError as error:
        raise StudyError(_format_validation_errors(error)) from error


def _apply_overrides(data: dict[str, object], overrides: dict[str, object]) -> dict[str, object]:
    """Merge `overrides` into a file's `data`, and remove the references to environments that they exclude."""
    defined = _FileDefinitions.model_validate(_drop_nulls(data))
    requested = _FileDefinitions.model_validate(_drop_nulls(data | overrides))
    agents = _select_items(requested.agents, defined.agents)
    envs = _select_items(requested.envs, defined.envs)
    excluded_labels = {env.label for env in defined.envs} - {env.label for env in envs}
    for agent in agents:
        if agent.envs is not None:
            agent.envs = [label for label in agent.envs if label not in excluded_labels]
    tuned_on = [label for label in requested.tuned_on if label not in excluded_labels]
    values = {"agents": agents, "envs": envs, "tuned_on": tuned_on}
    return data | overrides | {key: values[key] for key in requested.model_fields_set}


def _select_items[Item: (Agent, Env)](requested: list[Item], defined: list[Item]) -> list[Item]:
    """Replace each `requested` item that is only a name by the `defined` item with that label, if there is one."""
    items_by_label = {item.label: item for item in defined}
    selected_items = []
    for item in requested:
        is_name_only = item.model_fields_set == {item.shorthand_key}
        name = getattr(item, item.shorthand_key)
        selected_items.append(items_by_label.get(name, item) if is_name_only else item)
    return selected_items


def _format_validation_errors(error: ValidationError) -> str:
    lines = []
    for details in error.errors():
        field_path = ".".join(map(str, details["loc"]))
        message = details["msg"].removeprefix("Value error, ")
        lines.append(f"{field_path}: {message}" if field_path else message)
    return "\n".join(lines)
