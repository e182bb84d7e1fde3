"""The report's figures."""

from collections.abc import Iterator

from sb3_ringattractor.reports.figures.bands import Plot
from sb3_ringattractor.reports.figures.curves import build_curve_plots
from sb3_ringattractor.reports.figures.profiles import build_profile_plots
from sb3_ringattractor.studies.results import Results

__all__ = ["Plot", "build_plots"]


def build_plots(results: Results, smoothing: float = 0.0) -> Iterator[Plot]:
    """Yield the learning curves, the evaluation curves and the performance profiles, where `results` has their data.

    :param results: The study's results.
    :param smoothing: The width of the curves' smoothing window, as a fraction of their steps. 0 disables smoothing.
    """
    yield from build_curve_plots(results, "training", smoothing)
    yield from build_curve_plots(results, "evaluation", smoothing)
    yield from build_profile_plots(results)
