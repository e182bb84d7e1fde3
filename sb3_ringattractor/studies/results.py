"""The finished runs of a study, grouped by environment and agent."""

from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from sb3_ringattractor.studies.records import read_versioned_json
from sb3_ringattractor.studies.reference import get_reference_scores, parse_game_name
from sb3_ringattractor.studies.result_tables import read_curves, read_runs
from sb3_ringattractor.studies.study import StudyError

type EnvAgent = tuple[str, str]  # the labels of an environment and an agent
type CurveKind = Literal["training", "evaluation"]


class Results:
    """The results of a study. Only `runs.csv` is required; `curves.csv`, `evaluations.csv` and `study.json` add to it.

    :param path: A results directory, or its `runs.csv`.
    :ivar runs: A row per finished run, sorted by seed.
    :ivar envs: The environments' labels, in the study's order.
    :ivar agents: The agents' labels, in the study's order.
    :ivar scores: For each (environment, agent) with a finished run, the final scores, shape (n_seeds,).
    :ivar planned_run_counts: For each (environment, agent), the number of runs, finished or not.
    :ivar agents_by_env: For each environment, the agents that have a finished run on it.
    :ivar references: For each environment that is an Atari 100K game, its published scores.
    :ivar short_names: For each environment, its name in tables and figures, such as "Boxing" for "ALE/Boxing-v5".
    :ivar tuned_on: The environments on which the hyperparameters were tuned.
    :ivar kept_run_count: The number of runs that were trained by other code than that of the latest `compare`.
    """

    def __init__(self, path: Path | str) -> None:
        path = Path(path)
        runs_path = path / "runs.csv" if path.is_dir() else path
        if not runs_path.is_file():
            raise StudyError(f"No results at {runs_path}: run sb3-ring compare first")
        self.directory = runs_path.parent
        listed_runs = read_runs(runs_path)
        self.runs = listed_runs[np.isfinite(listed_runs["score"])].sort_values("seed", ignore_index=True)
        self._run_indices: dict[EnvAgent, np.ndarray] = self.runs.groupby(["env", "agent"]).indices
        self.scores = self.get_column("score")
        self._curves = {
            "training": read_curves(self.directory / "curves.csv", self.runs),
            "evaluation": read_curves(self.directory / "evaluations.csv", self.runs),
        }

        manifest_path = self.directory / "study.json"
        study = (
            read_versioned_json(manifest_path) if manifest_path.exists() else {"cells": [], "seeds": [], "tuned_on": []}
        )
        self.tuned_on: list[str] = study["tuned_on"]
        self.kept_run_count: int = study.get("kept_runs", 0)
        self.planned_run_counts = {(pair["env"], pair["agent"]): len(study["seeds"]) for pair in study["cells"]}
        for pair, run_count in listed_runs.groupby(["env", "agent"], sort=False).size().items():
            self.planned_run_counts[pair] = max(self.planned_run_counts.get(pair, 0), run_count)
        self.envs: list[str] = list(dict.fromkeys(env for env, _ in self.planned_run_counts))
        self.agents: list[str] = list(dict.fromkeys(agent for _, agent in self.planned_run_counts))

        self._envs_by_agent: dict[str, list[str]] = {agent: [] for agent in self.agents}
        self.agents_by_env: dict[str, list[str]] = {env: [] for env in self.envs}
        env_indices = {env: index for index, env in enumerate(self.envs)}
        agent_indices = {agent: index for index, agent in enumerate(self.agents)}
        for env, agent in sorted(self.scores, key=lambda pair: (env_indices[pair[0]], agent_indices[pair[1]])):
            self._envs_by_agent[agent].append(env)
            self.agents_by_env[env].append(agent)

        env_ids = {pair["env"]: pair["env_id"] for pair in study["cells"]}
        references = {env: get_reference_scores(env_ids.get(env, env)) for env in self.envs}
        self.references: dict[str, pd.Series] = {env: row for env, row in references.items() if row is not None}
        self.short_names = _shorten_env_names(self.envs)

    def get_column(self, name: str) -> dict[EnvAgent, np.ndarray]:
        """Return the column `name` of `runs` for each (environment, agent), shape (n_seeds,), NaN where it is empty."""
        values = self.runs[name].to_numpy(float)
        return {pair: values[indices] for pair, indices in self._run_indices.items()}

    def get_curves(self, pair: EnvAgent, kind: CurveKind = "training") -> dict[int, np.ndarray]:
        """Return the curves of one agent on one environment.

        :param pair: The environment and the agent.
        :param kind: "training" for the returns of training episodes, or "evaluation" for periodic evaluations.
        :return: For each index of `runs` that has such a curve, its steps and scores, shape (2, n_points).
        """
        curves = self._curves[kind]
        return {index: curves[index] for index in self._run_indices.get(pair, ()) if index in curves}

    def compute_areas(self) -> dict[EnvAgent, np.ndarray]:
        """Return, for each (environment, agent), the area under each training curve divided by the run's steps."""
        total_steps = self.runs["steps"].to_numpy(float)
        areas = {}
        for pair in self.scores:
            if curves := self.get_curves(pair):
                areas[pair] = np.array([_compute_area(curve, total_steps[index]) for index, curve in curves.items()])
        return areas

    def get_agent_envs(self, agent: str) -> list[str]:
        """Return the environments on which `agent` has a finished run."""
        return self._envs_by_agent.get(agent, [])

    def get_human_normalized_scores(self, env: str, scores: np.ndarray) -> np.ndarray:
        """Rescale raw `scores` on the Atari game `env`, so that random play is 0 and the human score is 1."""
        reference = self.references[env]
        return (scores - reference["random"]) / (reference["human"] - reference["random"])

    def score_matrix(self, agent: str) -> np.ndarray:
        """Return the raw scores of `agent` in the form that rliable takes.

        :return: Shape (n_seeds, n_envs), for `get_agent_envs(agent)` and the seeds that are finished on all of them.
        """
        table = self.runs[self.runs["agent"] == agent].pivot(index="seed", columns="env", values="score")
        return table[self.get_agent_envs(agent)].dropna().to_numpy()


def _shorten_env_names(envs: list[str]) -> dict[str, str]:
    """Map each ALE id to its game, unless two environments would then have the same name."""
    names = {env: parse_game_name(env) or env for env in envs}
    name_counts = Counter(names.values())
    return {env: name if name_counts[name] == 1 else env for env, name in names.items()}


def _compute_area(curve: np.ndarray, total_steps: float) -> float:
    """Average the scores of `curve`, each weighted by the steps that are nearer to it than to any other point."""
    steps, scores = curve
    boundaries = np.concatenate([[0], (steps[:-1] + steps[1:]) / 2, [total_steps]])
    return scores @ np.diff(boundaries) / total_steps
