import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from sb3_ringattractor.reports.tables import build_tables
from sb3_ringattractor.reports.tables.comparisons import build_improvement_table
from sb3_ringattractor.reports.warnings import collect_warnings
from sb3_ringattractor.studies.reference import load_ring_paper_scores
from sb3_ringattractor.studies.results import Results

BOXING = "BoxingNoFrameskip-v4"
FREEWAY = "ALE/Freeway-v5"
COMMITTED_RUN_FILES = sorted(Path(__file__).parents[2].glob("results/*/runs.csv"))


def get_rows_by_name(results):
    return {table.name: table.rows for table in build_tables(results)}


def test_missing_runs_are_omitted_and_aggregates_use_common_games(tmp_path, write_results):
    pairs = [{"env": env, "agent": agent, "env_id": env} for env in (BOXING, FREEWAY) for agent in "ab"]
    study = {"format": 1, "cells": pairs, "seeds": [0, 1], "tuned_on": [BOXING]}
    (tmp_path / "study.json").write_text(json.dumps(study))
    results = write_results({(BOXING, "a"): [12.1, 36.1], (FREEWAY, "a"): [29.6, ""], (BOXING, "b"): [6.1]})
    rows = {table.title: table.rows for table in build_tables(results)}
    assert [row[:4] for row in rows["Final scores"][2:]] == [
        ["Freeway", "a", "1 of 2", "29.6"],
        ["Freeway", "b", "0 of 2", "missing"],
    ]
    assert [row[:2] for row in rows["Human-normalised score on 2 games"][:2]] == [
        ["a", "1.500"],
        ["DER (published)", "0.336"],
    ]
    assert [row[1] for row in rows["Human-normalised score on 1 game"][:2]] == ["2.000 (seeds: 1.000; 3.000)", "0.500"]
    assert rows["Human-normalised score on 1 untuned game"][0][:2] == ["a", "1.000"]
    assert rows["Probability of improvement"][0][-1] == "too few seeds to tell"
    assert "4 of 8 runs are finished" in next(collect_warnings(results))


def test_area_iqm_trims_normalized_areas_and_needs_curve_of_every_run(write_results):
    # Random play and a human score 0.1 and 12.1 on Boxing, and 0 and 29.6 on Freeway.
    areas = {(BOXING, 0): 120.1, (BOXING, 1): 6.1, (FREEWAY, 0): 7.4, (FREEWAY, 1): 0}
    curves = [f"{env},a,{seed},50000,{area}" for (env, seed), area in areas.items()]
    curves += [f"{env},b,0,50000,1" for env in (BOXING, FREEWAY)]
    results = write_results({(env, agent): [1, 2] for env in (BOXING, FREEWAY) for agent in "ab"}, curves=curves)
    area_cells = [row[-1] for row in get_rows_by_name(results)["aggregates"][:2]]
    assert area_cells == ["0.375 (seeds: 5.125; 0.250)", ""]


def test_ring_paper_table_aggregates_only_agents_with_every_game(write_results):
    paper_scores = load_ring_paper_scores()["efficientzero_ring"]
    scores = {(f"ALE/{game}-v5", "complete"): [score - 1, score + 1] for game, score in paper_scores.items()}
    scores["ALE/Boxing-v5", "partial"] = [5]
    scores["ALE/Pong-v5", "complete"] = [21]  # not one of the paper's games
    *game_rows, mean_row, median_row = get_rows_by_name(write_results(scores))["ring_paper"]
    assert [row[0] for row in game_rows] == list(paper_scores.index)
    assert game_rows[4] == ["Boxing", "Double", "12.1", "1.2", "35.8", "52.7", "30.5", "62.4", "62.4", "5"]
    assert mean_row[2] == median_row[2] == "1.000"
    assert mean_row[-3:] == ["1.696", "1.696", "incomplete"]
    assert median_row[-3:] == ["0.604", "0.604", "incomplete"]


def test_enough_seeds_give_verdict_and_variance_test(write_results):
    results = write_results({("X-v0", "a"): range(8), ("X-v0", "b"): range(100, 180, 10), ("X-v0", "c"): range(8)})
    rows = get_rows_by_name(results)
    assert [row[-1] for row in rows["improvement"]] == ["b is better", "no clear difference", "b is better"]
    assert rows["variance"][1][2:4] == ["600.0", "100.0"]
    assert float(rows["variance"][1][4]) < 0.01
    assert not list(collect_warnings(results))


@pytest.mark.parametrize(
    ("agent_count", "seed_count", "expected"),
    [
        (2, 2, "too few seeds to tell"),
        (2, 3, "too few seeds to tell"),
        (2, 4, "1 is better"),
        (4, 5, "1 is better"),
        (5, 5, "too few seeds to tell"),
        (5, 6, "1 is better"),
    ],
)
def test_seeds_needed_for_verdict_grow_with_agent_count(write_results, agent_count, seed_count, expected):
    results = write_results({("X-v0", agent): 100 * agent + np.arange(seed_count) for agent in range(agent_count)})
    assert build_improvement_table(results).rows[0][-1] == expected


def test_at_most_5_percent_of_rank_orders_give_winner(write_results):
    results = write_results({("X-v0", "a"): range(5), ("X-v0", "b"): range(5)})
    verdicts = []
    for a_ranks in combinations(range(10), 5):
        results.scores["X-v0", "a"] = np.array(a_ranks)
        results.scores["X-v0", "b"] = np.setdiff1d(range(10), a_ranks)
        verdicts.append(build_improvement_table(results).rows[0][-1])
    assert verdicts.count("a is better") == verdicts.count("b is better") == 4  # of 252


def test_mean_shows_seeds_or_interval(write_results):
    scores = {("X-v0", "a"): [1], ("X-v0", "b"): [1, 3], ("X-v0", "c"): [1, 2, 3], ("X-v0", "d"): [0.1] * 3}
    means = [row[3] for row in get_rows_by_name(write_results(scores))["scores"]]
    assert means == ["1", "2 (seeds: 1; 3)", "2 [-0.484, 4.48]", "0.1 (no spread)"]


def test_many_agents_are_compared_only_with_first(write_results):
    results = write_results({("X-v0", agent): [1, 2, 3] for agent in range(50)})
    assert [row[:2] for row in build_improvement_table(results).rows] == [["0", str(agent)] for agent in range(1, 50)]


def test_100_000_runs_give_verdict(write_results):
    scores = np.random.default_rng(0).normal([[0], [0.05]], 1, (2, 50_000))
    results = write_results({("X-v0", "a"): scores[0], ("X-v0", "b"): scores[1]})
    assert get_rows_by_name(results)["improvement"][0][-1] == "b is better"


@pytest.mark.parametrize("path", COMMITTED_RUN_FILES, ids=lambda path: path.parent.name)
def test_committed_results_load_every_run(path):
    results = Results(path)
    assert len(results.runs) == len(path.read_text().splitlines()) - 1 > 0
    names = [table.name for table in build_tables(results)]
    assert len(names) == len(set(names)) > 0


def test_area_and_training_tables(tmp_path):
    header = "env,agent,seed,steps,score,cpu_seconds,terminal_reward,steps_to_solve\n"
    runs = "E,a,0,100,1,1,7,40\nE,a,1,100,1,1,9,\nE,a,2,100,1,1,8,60\nE,b,0,100,1,1,,\n"
    (tmp_path / "runs.csv").write_text(header + runs)
    (tmp_path / "curves.csv").write_text("env,agent,seed,step,score\nE,a,0,10,2\nE,a,0,30,7\nE,b,0,50,9\n")
    rows = get_rows_by_name(Results(tmp_path))
    assert rows["areas"] == [["E", "a", "6", ""], ["E", "b", "9", "+50%"]]
    assert [row[-2:] for row in rows["training"]] == [["2 of 3", "60.0"]]
