import math

import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_ringattractor.policies.action_bins import ActionBins
from sb3_ringattractor.policies.bump_decoding import decode_peaks
from sb3_ringattractor.policies.decoupled_head import DecoupledHead
from sb3_ringattractor.ring import LinearHead
from sb3_ringattractor.space_attributes import set_space_attributes

SPACES = [
    spaces.Box(np.float32([[-1, 0.1], [3, -1e6]]), np.float32([[2, 0.3], [3, 1e6]])),
    spaces.Box(-0.7, 0.1, (), np.float64),
    spaces.Box(np.int32([-2, 0]), np.int32([1, 1000]), dtype=np.int32),
    spaces.MultiDiscrete([3, 1, 40], start=[-1, 5, 0]),
    spaces.MultiBinary(3),
]


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_position_maps_to_a_valid_action(space, periodic):
    bins = ActionBins(space, 9, periodic)
    positions = np.random.default_rng(0).uniform(-50, 50, (100, len(bins.bin_counts)))
    assert all(space.contains(np.asarray(action)) for action in bins.to_actions(positions))


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_round_trip_through_positions(space):
    bins = ActionBins(space, 9)
    space.seed(0)
    actions = np.array([space.sample() for _ in range(50)])
    np.testing.assert_allclose(bins.to_actions(bins.to_positions(actions)), actions, rtol=1e-6)


def test_periodic_dimension_is_a_ring_and_bounded_dimension_is_an_arc():
    space = spaces.Box(-math.pi, math.pi, (3,))
    set_space_attributes(space, periods=(math.tau, None, 2 * math.tau))
    bins = ActionBins(space, 8)
    end_distances = [layout.compute_distances()[0, -1] for layout in bins.make_layouts()]
    np.testing.assert_allclose(end_distances, [1, 7, 7])
    np.testing.assert_allclose(bins.to_actions(np.full((1, 3), 7)), [[0.75 * math.pi, math.pi, math.pi]], rtol=1e-6)
    np.testing.assert_allclose(bins.to_actions(np.full((1, 3), 8)), [[-math.pi, math.pi, math.pi]], rtol=1e-6)


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (spaces.Box(0, np.inf, (2,)), {}, "finite bounds"),
        (spaces.Box(0, np.finfo(np.float32).max, (2,)), {}, "finite bounds"),
        (spaces.Box(0, 1, (2,)), {"n_bins": 1}, "n_bins"),
        (spaces.Box(0, 1, (2,)), {"periodic": [0, 1]}, "list of 2 bools"),
        (spaces.Box(0, 1, (2,)), {"periodic": [True] * 3}, "list of 2 bools"),
        (spaces.Box(0, 1, (10_000,)), {}, "dimensions times the number of bins"),
        (spaces.MultiDiscrete([5000]), {}, "values in an action dimension"),
        (spaces.MultiDiscrete([[2, 2], [2, 2]]), {}, "one-dimensional"),
    ],
)
def test_invalid_space_or_option_raises_value_error(space, options, message):
    with pytest.raises(ValueError, match=message):
        ActionBins(space, **{"n_bins": 9} | options)


@pytest.mark.parametrize("is_periodic", [False, True])
def test_decode_peaks_recovers_the_vertex_of_a_parabola(is_periodic):
    peaks = np.linspace(0, 7, 57)
    offsets = np.arange(8) - peaks[:, None, None]
    if is_periodic:
        offsets = (offsets + 4) % 8 - 4
    decoded = decode_peaks(np.float32(-(offsets**2)), np.array([8]), np.array([is_periodic]))
    np.testing.assert_allclose(decoded[:, 0], peaks, atol=1e-5)


def test_decode_peaks_keeps_the_best_bin_of_flat_convex_and_binary_values():
    values = np.float32([[[0, 0, 0, 0], [0, 1, 3, 9], [0, 1, 5, 5]]])
    assert decode_peaks(values, np.array([4, 4, 2]), np.zeros(3, bool)).tolist() == [[0, 3, 1]]


def test_decoupled_head_groups_equal_layouts_and_restores_dimension_order():
    head = DecoupledHead(4, ActionBins(spaces.MultiDiscrete([3, 2, 3])).make_layouts(), LinearHead)
    features = th.randn(5, 4)
    first, third = head.heads[0](features).split(3, dim=1)
    second = head.heads[1](features)
    assert head.dimension_groups == [[0, 2], [1]]
    assert th.equal(head(features), th.cat([first, second, third], dim=1))
    assert th.equal(head.compute_padded(features), th.stack([first, second[:, [0, 1, 1]], third], dim=1))
