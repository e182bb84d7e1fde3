import numpy as np
import pytest

from sb3_ringattractor.reports.figures import build_plots
from sb3_ringattractor.reports.figures.curves import smooth_curves


@pytest.mark.parametrize(("seed_count", "line_count", "has_band"), [(2, 3, False), (3, 1, True)])
def test_curves_show_seeds_or_band(write_results, seed_count, line_count, has_band):
    points = [f"X-v0,a,{seed},{step},{seed * step}" for step in (2, 1) for seed in range(seed_count)]
    results = write_results({("X-v0", "a"): range(seed_count)}, curves=points)
    (axes,) = next(build_plots(results)).figure.axes
    assert len(axes.lines) == line_count
    assert axes.lines[0].get_xydata().tolist() == [[1, (seed_count - 1) / 2], [2, seed_count - 1]]
    assert bool(axes.collections[0].get_paths()) == has_band


def test_seeds_with_different_steps_are_interpolated(write_results):
    points = ["X-v0,a,0,0,0", "X-v0,a,0,100,100", "X-v0,a,1,0,0", "X-v0,a,1,30,90", "X-v0,a,1,100,300"]
    plot = next(build_plots(write_results({("X-v0", "a"): [1, 2]}, curves=points)))
    steps, mean_scores = plot.figure.axes[0].lines[0].get_data()
    assert mean_scores == pytest.approx(2 * steps)


def test_evaluations_get_separate_plot_with_short_game_name(write_results):
    env = "BoxingNoFrameskip-v4"
    results = write_results({(env, "a"): [1]}, curves=[f"{env},a,0,10,1"], evaluations=[f"{env},a,0,20,7"])
    axes_by_name = {plot.name: plot.figure.axes[0] for plot in build_plots(results, smoothing=0.5)}
    assert [axes.get_title() for axes in axes_by_name.values()] == ["Boxing"] * 3
    assert axes_by_name["curves"].lines[0].get_xydata().tolist() == [[10, 1]]
    assert axes_by_name["evaluations"].lines[0].get_xydata().tolist() == [[20, 7]]


def test_smoothing_is_applied_and_stated_in_caption(write_results):
    results = write_results({("X-v0", "a"): [1]}, curves=[f"X-v0,a,0,{step},{step % 2}" for step in range(101)])
    plot = next(build_plots(results, smoothing=0.2))
    assert plot.figure.axes[0].lines[0].get_ydata() == pytest.approx(0.5, abs=0.03)
    assert "over 20% of its steps" in plot.note


def test_smoothing_matches_moving_average_and_preserves_line():
    noise = np.random.default_rng(0).normal(size=101)
    line = np.linspace(3, 7, 101)
    smoothed = smooth_curves(np.column_stack([noise, line]), 0.1)
    assert smoothed[5:-5, 0] == pytest.approx(np.convolve(noise, np.ones(11) / 11, "valid"))
    assert smoothed[:, 1] == pytest.approx(line)


def test_smoothing_stays_within_score_range():
    saturating_curve = np.minimum(np.arange(101.0), 90)[:, None]
    assert smooth_curves(saturating_curve, 1.0).max() == 90


def test_caption_states_agent_limit(write_results):
    plot = next(build_plots(write_results({("X-v0", agent): [1] for agent in range(41)})))
    assert "first 40 agents" in plot.note
    assert len(plot.figure.legends[0].texts) == 40
