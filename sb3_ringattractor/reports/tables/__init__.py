"""The report's tables, as plain text cells that every output format shares."""

from sb3_ringattractor.reports.tables import atari, comparisons, scores, training
from sb3_ringattractor.reports.tables.cells import Table
from sb3_ringattractor.studies.results import Results

__all__ = ["Table", "build_tables"]


def build_tables(results: Results) -> list[Table]:
    """Return the tables that have at least one row for `results`, in the report's order."""
    areas = results.compute_areas()
    tables = [
        scores.build_score_table(results),
        *atari.build_aggregate_tables(results, areas),
        atari.build_published_table(results),
        atari.build_ring_paper_table(results),
        comparisons.build_improvement_table(results),
        comparisons.build_variance_table(results),
        training.build_area_table(results, areas),
        training.build_episode_table(results),
        training.build_cpu_time_table(results),
    ]
    return [table for table in tables if table.rows]
