"""The `Table` type, and the formatting of numbers for its cells."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sb3_ringattractor.reports.statistics import Estimate, estimate_mean


@dataclass(frozen=True)
class Table:
    """A table of unescaped text.

    :param name: The stem of its file names.
    :param title: Its heading.
    :param header: The title of each column.
    :param rows: The cells of each row.
    :param note: The explanation under the heading.
    :param text_column_count: The number of leading columns that are aligned left. The others are aligned right.
    """

    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str
    text_column_count: int = 1


def format_number(number: float | np.ndarray) -> str:
    """Format a scalar with at least three significant digits, or return "unknown" for NaN."""
    value = float(number)
    if np.isnan(value):
        return "unknown"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    return f"{value:.3g}"


def format_mean(values: np.ndarray) -> str:
    """Format the mean of `values`, shape (n_seeds,), as `format_estimate` does."""
    return format_estimate(estimate_mean([values]), values)


def format_estimate(estimate: Estimate, seed_values: Collection[np.ndarray] = (), format_spec: str = "") -> str:
    """Format a scalar estimate with its interval.

    :param estimate: The value and its limits.
    :param seed_values: The value for each seed alone, shown instead if there are too few seeds for an interval.
    :param format_spec: The format of each number. By default, that of `format_number`.
    """

    def format_value(value: np.ndarray) -> str:
        return format(value, format_spec) if format_spec else format_number(value)

    text = format_value(estimate.value)
    if np.isnan(estimate.low):
        return f"{text} (seeds: {'; '.join(map(format_value, seed_values))})" if len(seed_values) > 1 else text
    if estimate.low == estimate.high:  # a zero-width interval would claim certainty
        return f"{text} (no spread)"
    return f"{text} [{format_value(estimate.low)}, {format_value(estimate.high)}]"
