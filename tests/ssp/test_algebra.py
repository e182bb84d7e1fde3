import math

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import A2C, DQN

from sb3_ringattractor.ssp import GridCells, HexSSP, RandomSSP

SSP_CLASSES = st.sampled_from([HexSSP, RandomSSP])


def sample_points(seed, *shape, half_width=3.0):
    return th.tensor(np.random.default_rng(seed).uniform(-half_width, half_width, shape), dtype=th.float32)


@given(SSP_CLASSES, st.integers(1, 5), st.integers(0, 99))
def test_binding_adds_points_and_unbinding_subtracts_them(ssp_class, dim, seed):
    ssp = ssp_class(dim, seed=seed)
    x = sample_points(seed, 4, 1, dim)
    y = sample_points(seed + 1, 3, dim)
    assert th.allclose(ssp.bind(ssp(x), ssp(y)), ssp(x + y), atol=1e-5)
    assert th.allclose(ssp.unbind(ssp(x), ssp(y)), ssp(x - y), atol=1e-5)
    assert th.allclose(ssp.similarity(ssp(x), ssp(y)), ssp(x)[:, 0] @ ssp(y).T, atol=1e-5)


def test_binding_is_circular_convolution():
    a, b = sample_points(0, 2, 9).numpy()
    expected = [sum(a[k] * b[(n - k) % 9] for k in range(9)) for n in range(9)]
    assert np.allclose(RandomSSP(1, 9).bind(a, b), expected, atol=1e-4)


def test_random_ssp_has_sinc_kernel():
    ssp = RandomSSP(1, 20_001, length_scale=2, seed=0)
    x = th.linspace(-6, 6, 25)
    assert th.allclose(ssp.similarity(ssp(x[:, None]), ssp.encode([0])), th.sinc(x / 2), atol=0.03)


@given(SSP_CLASSES, st.integers(1, 4), st.integers(0, 99))
def test_decoding_inverts_encoding(ssp_class, dim, seed):
    ssp = ssp_class(dim, length_scale=0.7, seed=seed)
    x = sample_points(seed, 2, 5, dim)
    assert th.allclose(ssp.decode(ssp(x), -3, 3), x, atol=1e-3)


def test_decoding_supports_64_dimensions_and_rejects_oversized_grid():
    ssp = HexSSP(64, 1, 4, seed=0)
    x = sample_points(0, 8, 64, half_width=1)
    assert th.allclose(ssp.decode(ssp(x), -1, 1), x, atol=1e-3)
    with pytest.raises(ValueError, match="too many length scales"):
        ssp.decode(ssp(x), -50, 50)


def test_decoding_finds_the_most_similar_point_of_a_noisy_bundle():
    ssp = HexSSP(2)
    grid = th.cartesian_prod(*[th.linspace(-5, 5, 101)] * 2)
    bundles = (
        ssp(sample_points(0, 10, 2))
        + 0.7 * ssp(sample_points(1, 10, 2))
        + sample_points(2, 10, ssp.ssp_dim, half_width=0.05)
    )
    similarities = ssp.similarity(ssp(ssp.decode(bundles, -5, 5)), bundles)
    assert (similarities >= (bundles @ ssp(grid).T).amax(dim=1) - 1e-4).all()


def test_encode_bind_and_decode_are_differentiable():
    ssp = HexSSP(2)
    x = sample_points(0, 3, 2, half_width=1).requires_grad_()
    decoded = ssp.decode(ssp.bind(ssp(x), ssp(2 * x)), -4, 4)
    assert th.allclose(th.autograd.grad(decoded.sum(), x)[0], th.tensor(3.0), atol=1e-2)


@given(SSP_CLASSES, st.floats(0.5, 400), st.integers(-3, 3))
def test_periodic_dimensions_wrap(ssp_class, period, n_periods):
    ssp = ssp_class(2, length_scale=[1, period / 10], periods=[None, period], seed=0)
    x = sample_points(0, 6, 2, half_width=0.49) * th.tensor([4, period])
    assert th.allclose(ssp(x + th.tensor([0, n_periods * period])), ssp(x), atol=1e-4)
    assert th.allclose(ssp(th.tensor([0, period * (1 - 1e-6)])), ssp(th.zeros(2)), atol=1e-4)  # continuous at 0
    assert th.allclose(ssp.decode(ssp(x), [-2, -period / 2], [2, period / 2]), x, atol=1e-3 * max(period, 1))


@pytest.mark.parametrize("encoders", ["grid", "place", "random"])
@pytest.mark.parametrize("active", [0.05, 0.3])
def test_active_fraction_matches_argument(encoders, active):
    cells = GridCells(HexSSP(2), 500, active, encoders, bounds=(-8, 8), seed=0)
    rates = cells(sample_points(0, 2000, 2, half_width=8))
    assert (rates > 0).float().mean().item() == pytest.approx(active, rel=0.1)
    assert rates.min() == 0
    assert th.allclose(cells.encoders.norm(dim=1), th.tensor(1.0))


def test_grid_cell_is_hexagonally_periodic_and_place_cell_is_local():
    x = sample_points(0, 50, 2)
    grid = GridCells(HexSSP(2, 1, [1.0]), 16, seed=0)
    wave_angle = math.atan2(*grid.ssp.waves[:, 0].flip(0).tolist())
    for angle in wave_angle + (np.arange(6) + 0.5) * math.pi / 3:
        assert th.allclose(
            grid(x + 4 * math.pi / 3**0.5 * th.tensor([math.cos(angle), math.sin(angle)])), grid(x), atol=1e-4
        )
    place_cells = GridCells(HexSSP(2), 16, 0.02, "place", (-10, 10), seed=0)
    plane = sample_points(1, 5000, 2, half_width=10)
    for rates in place_cells(plane).T:
        assert (plane[rates > 0] - plane[rates.argmax()]).norm(dim=1).max() < 3


@pytest.mark.parametrize("algorithm", [A2C, DQN])
def test_grid_cells_are_a_features_extractor(algorithm, tmp_path):
    kwargs = {"features_extractor_class": GridCells, "features_extractor_kwargs": {"n_cells": 64}}
    model = algorithm("MlpPolicy", "CartPole-v1", policy_kwargs=kwargs, seed=0).learn(120)
    model.save(tmp_path / "model")
    observations = sample_points(0, 50, 4, half_width=0.3).numpy()
    loaded = algorithm.load(tmp_path / "model", seed=1)
    expected = model.predict(observations, deterministic=True)[0]
    assert (loaded.predict(observations, deterministic=True)[0] == expected).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RandomSSP(2, 100), "odd"),
        (lambda: HexSSP(2, periods=[1.0]), "periods needs 2"),
        (lambda: HexSSP(2, periods=[None, 0]), "periods"),
        (lambda: HexSSP(2).bind([1, 2], [3, 4]), "337 components"),
        (lambda: HexSSP(2).decode(np.zeros(337), 1, -1), "low <= high"),
        (lambda: HexSSP(2).decode(np.full(337, np.nan), -1, 1), "NaN"),
        (lambda: GridCells(HexSSP(2), active=1), "active"),
        (lambda: GridCells(HexSSP(2), 10**8), "n_cells"),
        (lambda: GridCells(RandomSSP(2), encoders="grid"), "needs a HexSSP"),
        (lambda: GridCells(spaces.Text(3)), "Expected a Box"),
    ],
)
def test_invalid_input_raises_error(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@given(SSP_CLASSES, st.booleans(), st.integers(0, 99))
def test_cpu_kernel_matches_torch_features(ssp_class, is_periodic, seed):
    ssp = ssp_class(3, length_scale=[0.3, 1, 2], periods=[None, 7 if is_periodic else None, None], seed=seed)
    x = sample_points(seed, 2, 4, 3, half_width=9)
    assert th.allclose(ssp.encode_fourier(x), ssp.encode_fourier(x.clone().requires_grad_()), atol=3e-6)
