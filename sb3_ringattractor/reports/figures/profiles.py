"""Plots performance profiles (Agarwal et al. 2021): the fraction of runs above each normalised score."""

from collections.abc import Iterator

import numpy as np

from sb3_ringattractor.reports.env_groups import group_envs
from sb3_ringattractor.reports.figures.bands import (
    MAX_PLOTTED_AGENTS,
    Band,
    Panel,
    Plot,
    describe_omitted_agents,
    plot_panels,
)
from sb3_ringattractor.reports.statistics import MIN_SEED_COUNT, estimate_performance_profile
from sb3_ringattractor.studies.results import Results

_THRESHOLD_COUNT = 180
_THRESHOLD_MARGIN = 0.01

type _ScoresByAgent = dict[str, np.ndarray]


def build_profile_plots(results: Results) -> Iterator[Plot]:
    """Yield one figure with a panel per set of environments, or none if no run is finished.

    If `results` has Atari 100K games, the profiles cover only those.
    """
    finished_envs = [env for env in results.envs if results.agents_by_env[env]]
    games = [env for env in finished_envs if env in results.references]
    scores_by_env = {env: _normalize_scores(results, env) for env in games or finished_envs}
    agents = results.agents[:MAX_PLOTTED_AGENTS]
    panels: dict[str, Panel] = {}
    for group in group_envs(results, list(scores_by_env), agents):
        title = results.short_names[group.envs[0]] if len(group.envs) == 1 else f"{len(group.envs)} environments"
        if title in panels:
            title += f" of {group.agents[0]}"
        panels[title] = _build_panel(
            {agent: [scores_by_env[env][agent] for env in group.envs] for agent in group.agents}
        )
    if panels:
        x_label = "Human-normalised score" if games else "Score, from the study's worst run (0) to its best (1)"
        note = (
            f"The fraction of runs above each score, with its pointwise 95% interval from {MIN_SEED_COUNT} seeds up. "
            f"Higher is better.{describe_omitted_agents(results.agents)}"
        )
        yield Plot("profiles", "Performance profiles", note, plot_panels(panels, agents, x_label, "Fraction of runs"))


def _normalize_scores(results: Results, env: str) -> _ScoresByAgent:
    """Human-normalise the scores on an Atari game. On another `env`, map the worst run to 0 and the best to 1."""
    raw_scores = {agent: results.scores[env, agent] for agent in results.agents_by_env[env]}
    if env in results.references:
        return {agent: results.get_human_normalized_scores(env, scores) for agent, scores in raw_scores.items()}
    pooled_scores = np.concatenate(list(raw_scores.values()))
    minimum = pooled_scores.min()
    score_range = np.ptp(pooled_scores)
    if score_range == 0:
        return {agent: np.ones_like(scores) for agent, scores in raw_scores.items()}
    return {agent: (scores - minimum) / score_range for agent, scores in raw_scores.items()}


def _build_panel(tasks_by_agent: dict[str, list[np.ndarray]]) -> Panel:
    pooled_scores = np.concatenate([task for tasks in tasks_by_agent.values() for task in tasks])
    min_threshold = min(pooled_scores.min(), 0) - _THRESHOLD_MARGIN
    max_threshold = max(pooled_scores.max(), 1) + _THRESHOLD_MARGIN
    thresholds = np.linspace(min_threshold, max_threshold, _THRESHOLD_COUNT)
    no_samples = np.empty((_THRESHOLD_COUNT, 0))
    return {
        agent: Band(thresholds, *estimate_performance_profile(tasks, thresholds), no_samples)
        for agent, tasks in tasks_by_agent.items()
    }
