import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad

from sb3_ringattractor.ssp import HexSSP
from sb3_ringattractor.ssp.box import compute_centre_and_length_scale
from sb3_ringattractor.ssp.hexagonal import make_rotation_matrices, make_simplex_vertices

DIMS = st.integers(1, 9)
SEEDS = st.integers(0, 1000)


@pytest.mark.parametrize("dim", [1, 2, 3, 7, 40])
def test_simplex_is_regular(dim):
    vertices = make_simplex_vertices(dim)
    np.testing.assert_allclose(vertices @ vertices.T, np.where(np.eye(dim + 1), 1, -1 / dim), atol=1e-12)


@given(DIMS, SEEDS)
def test_rotations_are_proper(dim, seed):
    for rotation in make_rotation_matrices(dim, 3, np.random.default_rng(seed)):
        np.testing.assert_allclose(rotation @ rotation.T, np.eye(dim), atol=1e-12)
        assert np.linalg.det(rotation) == pytest.approx(1)


@pytest.mark.parametrize(("dim", "size"), [(4, 561), (2, 337), (1, 33)])
def test_ssp_dim_matches_paper(dim, size):
    assert HexSSP(dim).encode(np.zeros(dim)).shape == (size,)


@given(DIMS, SEEDS)
def test_encoding_matches_reference_implementation_of_algorithm_1(dim, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=dim)
    length_scale = rng.uniform(0.5, 2, dim)
    rotations = make_rotation_matrices(dim, 3, np.random.default_rng(seed))
    vertices = make_simplex_vertices(dim)
    waves = [scale * rotation @ vertex for scale in (0.5, 1.25, 2) for rotation in rotations for vertex in vertices]
    theta = np.array([np.zeros(dim), *waves, *(-row for row in reversed(waves))])
    expected = np.fft.ifft(np.exp(1j * theta @ (x / length_scale)))
    np.testing.assert_allclose(HexSSP(dim, 3, 3, length_scale, seed=seed).encode(x), expected, atol=1e-5)


@given(DIMS, SEEDS)
def test_similarity_depends_only_on_displacement_in_both_bases(dim, seed):
    ssp = HexSSP(dim, seed=seed)
    a, b, step = th.randn(3, dim, generator=th.Generator().manual_seed(seed))
    expected = (ssp(a) @ ssp(a + step)).item()
    assert ssp(a).norm() == pytest.approx(1, abs=1e-5)
    assert ssp(b) @ ssp(b + step) == pytest.approx(expected, abs=1e-5)
    assert ssp.encode_fourier(b) @ ssp.encode_fourier(b + step) == pytest.approx(expected, abs=1e-5)


def compute_similarity_on_circle(ssp, radius):
    angles = np.radians(np.arange(360))
    return (ssp.encode(radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)) @ ssp.encode([0, 0])).numpy()


def test_one_simplex_tiles_the_plane_with_hexagons():
    similarities = compute_similarity_on_circle(HexSSP(2, n_rotations=1, scales=[1.0]), radius=4 * np.pi / np.sqrt(3))
    peaks = np.flatnonzero(
        (similarities > np.roll(similarities, 1)) & (similarities > np.roll(similarities, -1)) & (similarities > 0.999)
    )
    assert np.diff(peaks).tolist() == [60] * 5
    assert similarities.min() < 0


def test_more_rotations_and_scales_leave_one_peak():
    assert max(compute_similarity_on_circle(HexSSP(2), radius).max() for radius in np.linspace(3, 20, 35)) < 0.3


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"length_scale": 0}, "length_scale must be positive"),
        ({"length_scale": [1, np.nan]}, "length_scale must be positive"),
        ({"length_scale": [1, 2, 3]}, "1 or 2 values"),
        ({"scales": [1, -1]}, "scales must be positive"),
        ({"n_rotations": 0}, "n_rotations"),
        ({"n_rotations": 10**8}, "limit"),
    ],
)
def test_invalid_arguments_raise_value_error(kwargs, message):
    with pytest.raises(ValueError, match=message):
        HexSSP(2, **kwargs)


def test_length_scales_are_proportional_to_units_and_handle_degenerate_bounds():
    low = np.array([-4.8, -np.inf, 10, 0, 3, np.finfo(np.float32).min])
    high = np.array([4.8, np.inf, 10.5, np.inf, 3, np.finfo(np.float32).max])
    centres, length_scale = compute_centre_and_length_scale(low, high)
    assert centres.tolist() == [0, 0, 10.25, 0, 3, 0]
    assert ((length_scale > 0.01) & (length_scale < 5)).all()
    assert length_scale[2] < length_scale[0]
    np.testing.assert_allclose(compute_centre_and_length_scale(low * 1000, high * 1000)[1], length_scale * 1000)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_derivative_matches_finite_difference():
    ssp = HexSSP(2)
    point = th.tensor([0.3, -0.2])
    direction = th.tensor([1.0, 0.5])
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(ssp.encode_fourier(forward_ad.make_dual(point, direction))).tangent
    difference = ssp.encode_fourier(point + 1e-3 * direction) - ssp.encode_fourier(point - 1e-3 * direction)
    th.testing.assert_close(tangent, difference / 2e-3, atol=1e-3, rtol=0)
