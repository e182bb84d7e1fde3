import json

from sb3_ringattractor.reports.warnings import collect_warnings
from sb3_ringattractor.studies.results import Results


def test_capped_episodes_give_warning(tmp_path):
    header = "env,agent,seed,steps,score,cpu_seconds,capped_episodes\n"
    (tmp_path / "runs.csv").write_text(header + "E,a,0,1,1,1,30\nE,a,1,1,1,1,0\nE,a,2,1,1,1,\n")
    (warning,) = collect_warnings(Results(tmp_path))
    assert "on E in 1 of 3 runs" in warning


def test_runs_kept_from_other_code_give_warning(tmp_path, write_results):
    study = {"format": 1, "cells": [], "seeds": [], "tuned_on": [], "kept_runs": 2}
    (tmp_path / "study.json").write_text(json.dumps(study))
    (warning,) = collect_warnings(write_results({("X-v0", "a"): range(3)}))
    assert warning.startswith("2 runs were trained by different code")


def test_unequal_step_counts_give_warnings(tmp_path):
    runs = [f"ALE/Pong-v5,a,{seed},{steps},1,1" for seed, steps in enumerate([100_000, 100_000, 50_000])]
    (tmp_path / "runs.csv").write_text("\n".join(["env,agent,seed,steps,score,cpu_seconds", *runs]))
    unequal_warning, published_warning = collect_warnings(Results(tmp_path))
    assert unequal_warning.endswith("same number of steps on ALE/Pong-v5.")
    assert "after 100,000 steps" in published_warning
