"""The `sb3-ring report` command."""

from pathlib import Path


def report(directory: Path, /, html: Path | None = None, figures: Path | None = None, smooth: float = 0.0) -> None:
    """Print a study's tables, and write them with its figures to one HTML page.

    :param directory: A results directory, or its runs.csv.
    :param html: The page to write (default: report.html in the results directory).
    :param figures: A directory that receives each figure as PNG and PDF, and each table as LaTeX and Markdown.
    :param smooth: Smooth the curves by a moving average over this fraction of their steps, such as 0.1.
    """
    from sb3_ringattractor.reports.render import write_report

    write_report(directory, html, figures, smooth)
