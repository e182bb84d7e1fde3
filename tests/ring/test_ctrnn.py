import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from sb3_ringattractor.ring import CTRNN, RingLayout

JOYSTICK_ACTIONS = ["NOOP", "FIRE", "UP", "RIGHT", "LEFT", "UPRIGHT", "UPFIRE", "DOWNFIRE"]
LAYOUTS = st.one_of(
    st.integers(1, 70).map(RingLayout.single),
    st.sampled_from([RingLayout.from_names(JOYSTICK_ACTIONS), RingLayout.from_angles([0.1, 0.25, None, 3, 6.2])]),
    st.just(RingLayout.single(12).shuffled(0)),
)


@pytest.mark.parametrize("sigma", [0.01, 0.2, 5])
def test_activity_matches_reference_ode_integration(sigma):
    ctrnn = CTRNN(8, n_neurons=20)
    q = np.random.default_rng(0).normal(size=8)
    inputs = ctrnn.inputs(q, sigma)
    activity = ctrnn.activity(q, sigma)
    assert inputs.max() == pytest.approx(50)
    index_differences = np.subtract.outer(np.arange(20), np.arange(20))
    distances = np.degrees(np.angle(np.exp(2j * np.pi * index_differences / 20)))
    weights = 45 / 20 * np.exp(-(distances**2) / (2 * 120**2))

    def compute_derivative(time, state):
        rates = state[:-1]
        inhibitory_rate = state[-1]
        target_rates = np.maximum(weights @ rates - 6 * inhibitory_rate - 1.5 + inputs, 0)
        inhibitory_target = max(60 * rates.mean() - inhibitory_rate - 7.5, 0)
        return np.append((target_rates - rates) / 5, (inhibitory_target - inhibitory_rate) / 0.25)

    initial_state = np.append(np.full(20, 0.05), 0)
    times = np.arange(1, 501) / 10
    expected = solve_ivp(compute_derivative, (0, 50), initial_state, t_eval=times, rtol=1e-7, atol=1e-9).y[:-1].T
    assert np.allclose(activity[-1], expected[-1], atol=0.01)
    relative_errors = np.abs(activity - expected).max(axis=1) / expected.max()
    assert relative_errors.max() < 0.15  # the discretisation error is largest during the initial transient
    assert relative_errors[100:].max() < 0.04

    # Euler steps of the same size agree throughout, so that error comes from the step size alone.
    state = initial_state.copy()
    for rates in activity:
        state[:-1] += 0.1 * compute_derivative(0, state)[:-1]
        state[-1] += 0.1 * compute_derivative(0, state)[-1]
        assert np.allclose(rates, state[:-1], atol=2e-3)


@given(LAYOUTS, st.integers(-9, 9), st.floats(-100, 100), st.sampled_from([None, 0, 0.02]), st.integers(0, 99))
def test_select_returns_clear_argmax_at_any_scale_and_offset(layout, exponent, offset, sigma, seed):
    n_actions = layout.n_actions
    scale = 10.0**exponent
    q = np.random.default_rng(seed).uniform(0, 0.8, (n_actions, n_actions))
    np.fill_diagonal(q, 1)
    scaled_sigma = None if sigma is None else sigma * scale
    assert CTRNN(layout).select((q + offset) * scale, scaled_sigma).tolist() == list(range(n_actions))


def test_select_returns_argmax_among_many_suboptimal_neighbors():
    q = np.r_[1.0, np.zeros(23), np.full(1000, 0.75)]
    assert CTRNN(1024).select(q[None]).tolist() == [0]


def test_inputs_of_uncertain_neighbors_add_up():
    q = [[1, 0, 0, 0.9, 0.9, 0.9, 0, 0]] * 2
    assert CTRNN(8).select(q, [[0.01], [0.3]]).tolist() == [0, 4]
    assert CTRNN(8, paper_inputs=True).select(th.tensor(q), 0.3).tolist() == [4, 4]


def test_batch_with_early_stopping_matches_single_rows_without():
    rng = np.random.default_rng(0)
    q = rng.normal(size=(50, 16))
    sigma = rng.uniform(0, 2, (50, 16))
    ctrnn = CTRNN(16, tolerance=0)
    expected = [ctrnn.select(*row) for row in zip(q, sigma, strict=True)]
    assert CTRNN(16).select(q, sigma).tolist() == expected


def test_select_returns_first_action_for_equal_values():
    assert CTRNN(RingLayout.single(5).shuffled(0)).select(np.full((1, 5), -3.0), 1).tolist() == [0]


def test_select_angle_interpolates_between_actions():
    angles = np.linspace(0, 6.2, 40)
    decoded = CTRNN(8).select_angle(np.cos(np.subtract.outer(angles, np.arange(8) * np.pi / 4)))
    assert np.degrees(np.abs(np.angle(np.exp(1j * (decoded - angles))))).max() < 2
    assert np.isnan(CTRNN(RingLayout.from_angles([None, 0, 3])).select_angle([1, 0, 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CTRNN(2).select([[np.nan, 1]]), "NaN"),
        (lambda: CTRNN(2).select([[0, 1]], [[np.nan, 1]]), "sigma"),
        (lambda: CTRNN(2).select([[0, 1]], -1), "sigma"),
        (lambda: CTRNN(2).select([[0, 1]], [1, 2, 3]), "does not broadcast"),
        (lambda: CTRNN(2).select([[0, 1, 2]]), "shape"),
        (lambda: CTRNN(8, n_neurons=4), "no neuron of their own"),
        (lambda: CTRNN(8, n_neurons=10**6), "n_neurons"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
