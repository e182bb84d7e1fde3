"""Warnings about results that are incomplete or not comparable."""

from collections.abc import Iterator

from sb3_ringattractor.reports.statistics import MIN_SEED_COUNT
from sb3_ringattractor.studies.reference import PUBLISHED_STEPS
from sb3_ringattractor.studies.results import Results

_MAX_STEP_RATIO = 1.1  # between the longest and the shortest run on one environment
_PUBLISHED_STEPS_TOLERANCE = 0.05  # relative


def collect_warnings(results: Results) -> Iterator[str]:
    """Yield a message for each property of `results` that limits the conclusions of the report."""
    runs = results.runs
    planned_run_count = sum(results.planned_run_counts.values())
    if len(runs) < planned_run_count:
        yield f"{len(runs)} of {planned_run_count} runs are finished. Missing runs are left out, never counted as zero."

    min_seed_count = min(map(len, results.scores.values()), default=MIN_SEED_COUNT)
    if min_seed_count < MIN_SEED_COUNT:
        yield (
            f"Too few seeds to tell agents apart: as few as {min_seed_count}. "
            f"Below {MIN_SEED_COUNT} the report shows the seeds, with no interval or verdict."
        )

    if results.kept_run_count:
        yield f"{results.kept_run_count} runs were trained by different code, and kept with --on-code-change keep."

    capped_runs = runs[runs["capped_episodes"] > 0]
    if not capped_runs.empty:
        yield (
            f"Evaluation stopped episodes at its step limit on {', '.join(capped_runs['env'].unique())} in "
            f"{len(capped_runs)} of {len(runs)} runs. To choose the limit, set max_episode_steps in the environment's "
            "kwargs."
        )

    steps_by_env = runs.groupby("env")["steps"]
    is_unequal = steps_by_env.max() > _MAX_STEP_RATIO * steps_by_env.min()
    if is_unequal.any():
        yield f"The agents did not all train for the same number of steps on {', '.join(is_unequal.index[is_unequal])}."

    atari_steps = runs[runs["env"].isin(list(results.references))]["steps"]
    if (abs(atari_steps / PUBLISHED_STEPS - 1) > _PUBLISHED_STEPS_TOLERANCE).any():
        yield f"The published scores are after {PUBLISHED_STEPS:,} steps, and some of these runs are not."
