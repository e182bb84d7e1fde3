"""The table of final scores."""

from sb3_ringattractor.reports.tables.cells import Table, format_mean, format_number
from sb3_ringattractor.studies.results import Results


def build_score_table(results: Results) -> Table:
    """Tabulate the mean, worst and best final score of each agent on each environment."""
    rows = []
    for (env, agent), planned_count in results.planned_run_counts.items():
        labels = [results.short_names[env], agent]
        scores = results.scores.get((env, agent))
        if scores is None:
            rows.append([*labels, f"0 of {planned_count}", "missing", "", ""])
            continue
        seeds = str(planned_count) if len(scores) == planned_count else f"{len(scores)} of {planned_count}"
        rows.append([*labels, seeds, format_mean(scores), format_number(scores.min()), format_number(scores.max())])
    header = ["Environment", "Agent", "Seeds", "Mean [95% interval]", "Worst", "Best"]
    note = (
        "Each run's score is its final policy's mean over full episodes. Intervals are Student's t, widened for skew. "
        "They can be too narrow if an agent sometimes fails and none of these seeds did."
    )
    return Table("scores", "Final scores", header, rows, note, text_column_count=2)
