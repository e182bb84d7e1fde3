"""Parses and validates a study's CSV files, including ones that were edited or exported from a spreadsheet."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sb3_ringattractor.studies.study import MAX_RUNS, StudyError

MAX_CURVE_POINTS = 50 * MAX_RUNS

_KEY_COLUMNS = ["env", "agent", "seed"]
_RUN_COLUMNS = ["seed", "steps", "score", "cpu_seconds"]
_OPTIONAL_RUN_COLUMNS = ["terminal_reward", "steps_to_solve", "capped_episodes"]
_MISSING_VALUES = ["", "nan", "na", "n/a"]
_CHUNK_ROW_COUNT = 200_000


def read_runs(path: Path) -> pd.DataFrame:
    """Return every row of the `runs.csv` at `path`, with NaN for each missing number.

    :raises StudyError: If the file is malformed, lists a run twice or has more than `MAX_RUNS` rows.
    """
    runs = pd.concat(_read_chunks(path, MAX_RUNS, _RUN_COLUMNS, _OPTIONAL_RUN_COLUMNS))
    duplicates = runs[runs.duplicated(_KEY_COLUMNS)]
    if not duplicates.empty:
        raise StudyError(f"{path} lists a run twice: {', '.join(map(str, duplicates.iloc[0][_KEY_COLUMNS]))}")
    return runs


def read_curves(path: Path, runs: pd.DataFrame) -> dict[int, np.ndarray]:
    """Read a `curves.csv` or an `evaluations.csv`.

    :param path: The file. If it does not exist, there are no curves.
    :param runs: The runs whose curves are returned.
    :return: For each index of `runs` that has a curve, its sorted steps and their scores, shape (2, n_points).
    :raises StudyError: If the file is malformed or has more than `MAX_CURVE_POINTS` rows.
    """
    if not path.exists():
        return {}
    run_keys = runs[_KEY_COLUMNS].reset_index(names="run_index")
    chunks = _read_chunks(path, MAX_CURVE_POINTS, ["seed", "step", "score"])
    points = np.concatenate([chunk.merge(run_keys)[["run_index", "step", "score"]].to_numpy(float) for chunk in chunks])
    points = points[np.isfinite(points).all(axis=1)]
    points = points[np.lexsort((points[:, 1], points[:, 0]))]  # by run index, then by step
    run_indices, start_indices = np.unique(points[:, 0].astype(int), return_index=True)
    curves = np.split(points[:, 1:].T, start_indices, axis=1)[1:]
    return dict(zip(run_indices.tolist(), curves, strict=True))


def _read_chunks(
    path: Path, max_row_count: int, numeric_columns: Sequence[str], optional_columns: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """Yield the parsed table in chunks, because as text it takes several times the memory."""
    row_count = 0
    try:
        # Read as text, so that an agent called "NA" or "1" keeps its name.
        with pd.read_csv(path, dtype=str, keep_default_na=False, index_col=False, chunksize=_CHUNK_ROW_COUNT) as reader:
            for text_chunk in reader:
                chunk = _parse_chunk(path, text_chunk, numeric_columns, optional_columns)
                row_count += len(chunk)
                if row_count > max_row_count:
                    raise StudyError(f"{path} has more than {max_row_count:,} rows, the limit for a report")
                yield chunk
    except (pd.errors.ParserError, pd.errors.EmptyDataError, UnicodeError) as error:
        raise StudyError(f"Cannot read {path}: {error}") from error


def _parse_chunk(
    path: Path, table: pd.DataFrame, numeric_columns: Sequence[str], optional_columns: Sequence[str]
) -> pd.DataFrame:
    """Strip whitespace, drop empty rows, and convert `numeric_columns` and `optional_columns` to numbers."""
    table = pd.DataFrame({name.strip().lower(): column.str.strip() for name, column in table.items()})
    missing_columns = [name for name in ("env", "agent", *numeric_columns) if name not in table]
    if missing_columns:
        raise StudyError(f"{path} needs comma-separated columns named {', '.join(missing_columns)} in its first line")
    table = table[(table != "").any(axis=1)]
    rows_without_key = table[(table[_KEY_COLUMNS] == "").any(axis=1)]
    if not rows_without_key.empty:
        raise StudyError(f"{path}, row {rows_without_key.index[0] + 1}: env, agent and seed cannot be empty")
    table = table.assign(**{name: "" for name in optional_columns if name not in table})
    for name in (*numeric_columns, *optional_columns):
        try:
            table[name] = pd.to_numeric(table[name].mask(table[name].str.lower().isin(_MISSING_VALUES)))
        except ValueError as error:
            raise StudyError(f"{path}, column {name}: {error}") from error
    return table
