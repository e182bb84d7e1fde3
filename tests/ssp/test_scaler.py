import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st

from sb3_ringattractor.ssp.finite_check import DeferredFiniteCheck
from sb3_ringattractor.ssp.scaler import MomentScaler, RobustScaler, estimate_centre_and_scale


def make_scaler(size=1):
    return RobustScaler(np.zeros(size), np.ones(size), np.ones(size, bool))


def fit_batches(scaler, points):
    for batch in np.array_split(np.float32(points), max(len(points) // 64, 1)):
        scaler.fit(batch)
    return scaler.running_centre.numpy().copy(), scaler.running_scale.numpy().copy()


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=40))
def test_estimates_match_a_loop_over_one_column(values):
    values = sorted(values)
    median = values[len(values) // 2]
    deviations = sorted((abs(value - median) for value in values if value != median), reverse=True)
    expected_scale = deviations[len(deviations) // 4] / 1.15 if deviations else 0
    centre, scale = estimate_centre_and_scale(np.array(values, float)[:, None])
    assert (centre[0], scale[0]) == pytest.approx((median, expected_scale))


@given(st.floats(-8, 8), st.floats(-1000, 1000))
def test_standardized_points_do_not_depend_on_units_or_offset(log_unit, offset):
    points = np.random.default_rng(0).normal(size=(1000, 3)) * [1, 3, 0.1]
    converted = (points + offset) * 10**log_unit
    original_scaler = make_scaler(3)
    converted_scaler = make_scaler(3)
    fit_batches(original_scaler, points)
    fit_batches(converted_scaler, converted)
    th.testing.assert_close(
        converted_scaler(th.tensor(converted)), original_scaler(th.tensor(points)), atol=0.02, rtol=0.01
    )


@given(st.integers(64, 500))
def test_moment_scaler_matches_numpy(count):
    points = np.float32(np.random.default_rng(count).normal([1e4, 0, 3], [1, 1e-3, 0], (count, 3)))
    centre, scale = fit_batches(MomentScaler(np.zeros(3), np.full(3, 9), np.ones(3, bool)), points)
    np.testing.assert_allclose(centre, points.mean(axis=0, dtype=float), rtol=1e-6)
    np.testing.assert_allclose(scale, [*points.std(axis=0, dtype=float)[:2], 1], rtol=1e-5)


def test_normal_data_gives_its_mean_and_deviation_despite_outliers():
    rng = np.random.default_rng(0)
    points = rng.normal(50, 2, (20_000, 1))
    points[rng.random(len(points)) < 0.03] = 1e9
    centre, scale = fit_batches(make_scaler(), points)
    assert (centre[0], scale[0]) == (pytest.approx(50, abs=1.5), pytest.approx(2, rel=0.3))


def test_stationary_data_leaves_the_encoding_fixed():
    rng = np.random.default_rng(0)
    scaler = make_scaler(4)
    early = fit_batches(scaler, rng.normal(size=(5000, 4)))
    np.testing.assert_allclose(fit_batches(scaler, rng.normal(size=(50_000, 4))), early, rtol=0.03)


def test_scale_follows_a_growing_range_and_a_dimension_that_starts_constant():
    rng = np.random.default_rng(0)
    scaler = make_scaler(2)
    _, early_scale = fit_batches(scaler, rng.normal(size=(500, 2)) * [1, 0] + 7)
    _, late_scale = fit_batches(scaler, rng.normal(size=(5000, 2)) * [100, 1e-3] + 7)
    np.testing.assert_allclose(early_scale, [1, 1], rtol=0.3)
    np.testing.assert_allclose(late_scale, [100, 1e-3], rtol=0.35)


def test_scale_of_mostly_constant_dimension_is_magnitude_of_its_changes():
    points = np.ones((2000, 2))
    points[::20, 1] = 1001
    centre, scale = fit_batches(make_scaler(2), points)
    assert (centre[1], scale[1]) == pytest.approx((1, 1000), rel=0.2)


def test_zero_padding_is_ignored():
    points = np.random.default_rng(0).normal(1000, 1, (2000, 2))
    points[np.arange(2000) % 3 > 0] = 0
    centre, scale = fit_batches(make_scaler(2), points)
    np.testing.assert_allclose([centre - 999, scale], 1, atol=0.5)


def test_zero_observations_within_range_are_fitted():
    cues = np.tile([[1, 0], [-1, 0], [0, 1], [0, 1], [0, 1], *[[0, 0]] * 11], (20, 1))
    assert fit_batches(make_scaler(2), cues)[0].tolist() == [0, 0]


def test_only_the_first_batch_after_train_is_fitted():
    scaler = make_scaler()
    batch = th.arange(1.0, 9)[:, None]
    counts = []
    for step in (lambda: None, scaler.train, lambda: None, scaler.eval, scaler.train):
        step()
        scaler(batch)
        counts.append(int(scaler.observation_count))
    assert counts == [0, 8, 8, 8, 16]


def test_fits_become_rare_and_include_every_collected_batch():
    scaler = MomentScaler(np.zeros(1), np.ones(1), np.ones(1, bool))
    batch = th.empty(4, 1)
    fitted_counts = set()
    for step in range(1, 1001):
        scaler.train()(batch.fill_(step))  # the caller reuses its tensor
        fitted_counts.add(int(scaler.observation_count))
    assert len(fitted_counts) < 90
    fitted_steps = max(fitted_counts) / len(batch)
    assert fitted_steps > 1000 * 16 / 17
    assert scaler.running_centre.item() == pytest.approx((1 + fitted_steps) / 2)


def test_loading_state_discards_pending_batches():
    scaler = make_scaler()
    scaler.train()(th.ones(100, 1))
    scaler.train()(th.ones(1, 1))
    scaler.load_state_dict(make_scaler().state_dict())
    scaler.train()(th.ones(2, 1))
    assert scaler.observation_count == 2


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_deferred_check_reports_an_earlier_non_finite_value_once(value):
    check = DeferredFiniteCheck()
    largest_finite = th.full((9,), th.finfo().max)
    check.record(th.tensor([1, value]))
    check.record(largest_finite)
    with pytest.raises(ValueError, match="Observations must be finite"):
        check.verify()
    check.record(largest_finite)
    check.verify()
