"""Tables of training metrics and training cost."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from sb3_ringattractor.reports.tables.cells import Table, format_mean, format_number
from sb3_ringattractor.reports.tables.comparisons import VARIANCE_COLUMNS, VARIANCE_NOTE, format_variances
from sb3_ringattractor.studies.results import EnvAgent, Results


def build_area_table(results: Results, areas: Mapping[EnvAgent, np.ndarray]) -> Table:
    """Tabulate the area under each agent's learning curve, and its change from the first agent's."""
    baseline_areas: dict[str, float] = {}
    rows = []
    for env, agent in results.planned_run_counts:
        if (env, agent) not in areas:
            continue
        area = areas[env, agent].mean()
        change = f"{area / baseline_areas[env] - 1:+.0%}" if baseline_areas.get(env, 0) > 0 else ""
        baseline_areas.setdefault(env, area)
        rows.append([results.short_names[env], agent, format_mean(areas[env, agent]), change])
    header = ["Environment", "Agent", "Mean [95% interval]", "Change"]
    note = "The mean training return over a run's steps. The change is from the first agent on that environment."
    return Table("areas", "Area under the learning curve", header, rows, note, text_column_count=2)


def build_episode_table(results: Results) -> Table:
    """Tabulate the terminal reward and the steps to solve, the metrics of Bartlett et al. (2023)."""
    # On Atari the last 100 episodes are most of training, and the literature does not report these metrics.
    terminal_rewards = {
        (env, agent): values
        for (env, agent), values in results.get_column("terminal_reward").items()
        if np.isfinite(values).all() and env not in results.references
    }
    variance_cells = format_variances(results, terminal_rewards)
    steps_to_solve = results.get_column("steps_to_solve")
    rows = []
    for env, agent in results.planned_run_counts:
        if (env, agent) not in terminal_rewards:
            continue
        rewards = terminal_rewards[env, agent]
        row = [results.short_names[env], agent, format_mean(rewards), format_number(rewards.min())]
        row += variance_cells.get((env, agent), [""] * len(VARIANCE_COLUMNS))
        row += _format_steps_to_solve(steps_to_solve[env, agent])
        rows.append(row)
    header = ["Environment", "Agent", "Terminal reward", "Worst", *VARIANCE_COLUMNS, "Solved", "Median steps to solve"]
    note = (
        "Terminal reward is the mean of a run's last 100 training episodes. A run has solved the task once 10 "
        f"consecutive episodes average the environment's reward threshold, if it has one. {VARIANCE_NOTE}"
    )
    return Table("training", "Training episodes", header, rows, note, text_column_count=2)


def build_cpu_time_table(results: Results) -> Table:
    """Tabulate each agent's training steps and CPU time, and the commits that trained it."""
    runs_by_agent = results.runs.groupby("agent")
    run_counts = runs_by_agent.size().to_dict()
    mean_steps = runs_by_agent["steps"].mean().to_dict()
    mean_minutes = (runs_by_agent["cpu_seconds"].mean() / 60).to_dict()
    total_minutes = (runs_by_agent["cpu_seconds"].sum(min_count=1) / 60).to_dict()
    commits: dict[str, set[str]] = defaultdict(set)
    for agent, commit in zip(results.runs["agent"], results.runs.get("commit", ()), strict=False):
        commits[agent].add(commit)
    rows = []
    for agent in results.agents:
        if agent in run_counts:
            costs = (format_number(column[agent]) for column in (mean_steps, mean_minutes, total_minutes))
            rows.append([agent, str(run_counts[agent]), *costs, ", ".join(sorted(commits[agent]))])
    header = ["Agent", "Runs", "Steps per run", "CPU minutes per run", "Total CPU minutes", "Commits"]
    return Table("compute", "Compute", header, rows, "Training only.")


def _format_steps_to_solve(steps: np.ndarray) -> list[str]:
    """Format the number of runs that solved the task, and their median `steps`. NaN marks a run that did not."""
    solved_count = np.isfinite(steps).sum()
    median_steps = np.median(np.nan_to_num(steps, nan=np.inf))
    return [
        f"{solved_count} of {len(steps)}" if solved_count else "",
        format_number(median_steps) if np.isfinite(median_steps) else "",
    ]
