"""Fits each factor's effect on the log score, with an intercept per game.

python benchmarks/atari_screen/fit_effects.py results/atari_screen
"""

from pathlib import Path

import numpy as np
import pandas as pd
import tyro
from design import DIRECTORY, GAMES, make_design_matrix
from scipy import stats

from sb3_ringattractor.studies.reference import load_reference_scores

SCORE_OFFSET = 0.03  # added to the human-normalised score, so that runs near random play have a finite logarithm


def main(study_directory: tyro.conf.Positional[Path]):
    runs = pd.read_csv(study_directory / "runs.csv").merge(pd.read_csv(DIRECTORY / "design.csv"), on="agent")
    references = load_reference_scores().loc[runs["game"]].reset_index(drop=True)
    normalized_scores = (runs["score"] - references["random"]) / (references["human"] - references["random"])
    log_scores = np.log(normalized_scores.clip(lower=0) + SCORE_OFFSET)
    matrix = make_design_matrix(runs)
    degrees_of_freedom = len(matrix) - matrix.shape[1]
    if degrees_of_freedom < 1 or np.linalg.matrix_rank(matrix) < matrix.shape[1]:
        raise SystemExit(f"{len(matrix)} runs cannot determine {matrix.shape[1]} coefficients and their error")
    effects, (residual_sum,), *_ = np.linalg.lstsq(matrix, log_scores)
    residual_variance = residual_sum / degrees_of_freedom
    standard_errors = np.sqrt(residual_variance * np.linalg.inv(matrix.T @ matrix).diagonal())
    margins = stats.t.ppf(0.975, degrees_of_freedom) * standard_errors
    ratios = {"score ratio": effects, "95% lower": effects - margins, "95% upper": effects + margins}
    table = np.exp(pd.DataFrame(ratios, index=matrix.columns)).drop(list(GAMES), errors="ignore")
    print(table.round(2).to_string())
    print(f"{len(runs)} runs; the residual standard deviation of the log score is {np.sqrt(residual_variance):.2f}")


if __name__ == "__main__":
    tyro.cli(main)
