import math

import ale_py
import gymnasium as gym
import numpy as np
import pytest

from sb3_ringattractor.ring import RingLayout

ALL_ACTIONS = list(ale_py.Action.__members__)


def test_joystick_distances():
    layout = RingLayout.from_names(ALL_ACTIONS)

    def get_distance(a, b):
        return layout.compute_distances()[ALL_ACTIONS.index(a), ALL_ACTIONS.index(b)].round(9)

    assert [get_distance("UP", to) for to in ("UPLEFT", "UPRIGHT", "RIGHT", "DOWNLEFT", "DOWN")] == [1, 1, 2, 3, 4]
    assert [get_distance("NOOP", "DOWN"), get_distance("FIRE", "LEFTFIRE"), get_distance("UP", "UPFIRE")] == [1, 1, 0]
    assert layout.rings == tuple(int("FIRE" in name) for name in ALL_ACTIONS)


@pytest.mark.parametrize(
    ("game", "n_rings"), [("Freeway", 1), ("MsPacman", 1), ("Pong", 2), ("Gopher", 2), ("KungFuMaster", 2)]
)
def test_partial_action_set_keeps_joystick_distances(game, n_rings):
    names = gym.make(f"ALE/{game}-v5").get_wrapper_attr("get_action_meanings")()
    layout = RingLayout.for_actions(len(names), names)
    indices = [ALL_ACTIONS.index(name) for name in names]
    assert layout.n_rings == n_rings
    np.testing.assert_allclose(
        layout.compute_distances(), RingLayout.from_names(ALL_ACTIONS).compute_distances()[np.ix_(indices, indices)]
    )


def test_other_actions_form_one_ring_in_index_order():
    np.testing.assert_allclose(RingLayout.for_actions(5).compute_distances()[0], [0, 1, 2, 2, 1])
    assert RingLayout.for_actions(2, ["buy", "sell"]) == RingLayout.single(2)


@pytest.mark.parametrize("seed", range(10))
def test_shuffling_keeps_positions_and_changes_neighbours(seed):
    layout = RingLayout.single(4)  # a third of its permutations are symmetries
    shuffled = layout.shuffled(seed)
    assert sorted(shuffled.angles) == list(layout.angles)
    assert not np.allclose(shuffled.compute_distances(), layout.compute_distances())
    assert shuffled == layout.shuffled(seed)


@pytest.mark.parametrize(
    ("make_layout", "expected_message"),
    [
        (lambda: RingLayout.from_angles([0, math.tau]), "same position"),
        (lambda: RingLayout.from_angles([0, math.nan]), "finite"),
        (lambda: RingLayout.from_angles([0, 1], rings=[0]), "2 angles but 1"),
        (lambda: RingLayout.from_names(["UP", "JUMP"]), "JUMP"),
        (lambda: RingLayout.single(10**9), "4096"),
    ],
)
def test_invalid_layout_raises_value_error(make_layout, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        make_layout()
