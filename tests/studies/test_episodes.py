"""The metrics of training episodes."""

from itertools import pairwise

import numpy as np
import pytest

from sb3_ringattractor.studies.episodes import EpisodeLog
from sb3_ringattractor.studies.results import Results


def build_log(lengths, scores, steps_per_env):
    """Feed `EpisodeLog` the episodes of shape (n_envs, n_episodes) that end within `steps_per_env`."""
    n_envs = len(lengths)
    infos_by_step = {steps_per_env: [{}] * n_envs}
    for (env_index, episode_index), step in np.ndenumerate(lengths.cumsum(axis=1)):
        if step <= steps_per_env:
            infos = infos_by_step.setdefault(int(step), [{}] * n_envs)
            infos[env_index] = {"episode": {"r": scores[env_index, episode_index]}}
    log = EpisodeLog()
    for step, infos in sorted(infos_by_step.items()):
        log.num_timesteps = step * n_envs
        log.locals = {"infos": infos}
        log._on_step()
    return log


def compute_mean_area(directory, logs):
    runs = [f"E,a,{seed},{log.num_timesteps},0,0" for seed, log in enumerate(logs)]
    points = [f"E,a,{seed},{step},{score}" for seed, log in enumerate(logs) for step, score in log.compute_curve()]
    (directory / "runs.csv").write_text("\n".join(["env,agent,seed,steps,score,cpu_seconds", *runs]))
    (directory / "curves.csv").write_text("\n".join(["env,agent,seed,step,score", *points]))
    return Results(directory).compute_areas()["E", "a"].mean()


@pytest.mark.parametrize(("n_envs", "steps_per_env"), [(16, 500), (16, 800), (16, 3000), (64, 1200), (4, 12_000)])
def test_area_and_terminal_reward_are_unbiased_for_constant_policy(tmp_path, n_envs, steps_per_env):
    # As on Acrobot: a return is minus the episode's length, and most episodes reach the time limit.
    rng = np.random.default_rng(0)
    lengths = np.where(rng.random((150, n_envs, 40)) < 0.2, rng.integers(100, 301, (150, n_envs, 40)), 500)
    logs = [build_log(run, -run, steps_per_env) for run in lengths]
    assert compute_mean_area(tmp_path, logs) == pytest.approx(-440, rel=0.02)
    assert np.mean([log.compute_terminal_reward() for log in logs]) == pytest.approx(-440, rel=0.02)


@pytest.mark.parametrize("n_envs", [1, 16])
def test_area_does_not_lag_improving_policy(tmp_path, n_envs):
    lengths = np.full((n_envs, 64 // n_envs), 100)
    progress = (lengths.cumsum(axis=1) - 50) / lengths[0].sum()
    assert compute_mean_area(tmp_path, [build_log(lengths, progress, 6400 // n_envs)]) == pytest.approx(0.5, abs=0.01)


def test_curve_continues_while_one_environment_never_finishes():
    lengths = np.array([[10] * 100, [10**6] * 100])
    steps = [step for step, _ in build_log(lengths, lengths, 1000).compute_curve()]
    assert max(after - before for before, after in pairwise([0, *steps, 2000])) <= 40


def test_steps_to_solve_and_terminal_reward():
    log = build_log(np.full((1, 200), 10), np.arange(200.0)[None], 2000)
    assert log.compute_steps_to_solve(20) == 260
    assert log.compute_steps_to_solve(500) is None
    assert log.compute_terminal_reward() == 149.5


def test_shortest_parallel_episodes_do_not_count_as_solving():
    lengths = np.array([[90]] * 10 + [[500]] * 54)
    assert build_log(lengths, -lengths, 500).compute_steps_to_solve(-100) is None
