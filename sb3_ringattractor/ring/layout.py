"""The position of each action: its ring, and its angle on that ring or the ring's centre."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch as th

from sb3_ringattractor.checks import check_count
from sb3_ringattractor.tensors import StateDict, make_seeded_rng

MAX_ACTIONS = 4096

_CENTRE = -1e9  # encodes None among stored angles; NaN would break comparisons of state dicts
_MAX_SHUFFLE_ATTEMPTS = 100
_DIRECTIONS = ("UP", "UPRIGHT", "RIGHT", "DOWNRIGHT", "DOWN", "DOWNLEFT", "LEFT", "UPLEFT")
# The (angle, ring) of each ALE action name.
_JOYSTICK_POSITIONS: dict[str, tuple[float | None, int]] = {"NOOP": (None, 0), "FIRE": (None, 1)} | {
    direction + button: (index * math.tau / len(_DIRECTIONS), ring)
    for index, direction in enumerate(_DIRECTIONS)
    for ring, button in enumerate(("", "FIRE"))
}


@dataclass(frozen=True)
class RingLayout:
    """An arrangement of up to 4,096 discrete actions on rings. Build one with the class methods.

    :param angles: The angle of each action in radians, or None for the centre.
    :param rings: The ring index of each action.
    :param n_slots: The number of evenly spaced slots around a ring, occupied or not. Distances are in slots.
    """

    angles: tuple[float | None, ...]
    rings: tuple[int, ...]
    n_slots: int

    def __post_init__(self) -> None:
        check_count("The number of actions", len(self.angles), high=MAX_ACTIONS)
        check_count("n_slots", self.n_slots)
        if len(self.rings) != len(self.angles):
            raise ValueError(f"The layout has {len(self.angles)} angles but {len(self.rings)} ring indices")
        if not all(angle is None or math.isfinite(angle) for angle in self.angles):
            raise ValueError(f"Layout angles must be finite, or None for the centre, got {self.angles}")
        action_by_position: dict[tuple[float | None, int], int] = {}
        for action, (angle, ring) in enumerate(zip(self.angles, self.rings, strict=True)):
            turn_fraction = None if angle is None else round(angle / math.tau % 1, 7) % 1
            first_action = action_by_position.setdefault((turn_fraction, ring), action)
            if first_action != action:
                raise ValueError(
                    f"Actions {first_action} and {action} have the same position in the layout. "
                    "Angles are in radians; actions with the same direction need different rings"
                )

    @classmethod
    def single(cls, n_actions: int) -> RingLayout:
        """Return one ring of `n_actions` actions, evenly spaced in index order."""
        check_count("The number of actions", n_actions, high=MAX_ACTIONS)
        return cls.from_angles([index * math.tau / n_actions for index in range(n_actions)])

    @classmethod
    def from_angles(cls, angles: Sequence[float | None], rings: Sequence[int] | None = None) -> RingLayout:
        """Return a layout with as many slots as its fullest ring has actions.

        :param angles: The angle of each action in radians, or None for a centre.
        :param rings: The ring index of each action. By default all are on one ring.
        """
        if rings is None:
            rings = [0] * len(angles)
        action_counts = Counter(ring for angle, ring in zip(angles, rings, strict=False) if angle is not None)
        return cls(
            angles=tuple(None if angle is None else float(angle) for angle in angles),
            rings=tuple(map(int, rings)),
            n_slots=max(action_counts.values(), default=1),
        )

    @classmethod
    def from_names(cls, names: Sequence[str]) -> RingLayout:
        """Return the joystick layout: a ring around NOOP, and a second ring around FIRE if an action fires.

        :param names: The ALE name of each action, such as "UPLEFT" or "DOWNFIRE".
        """
        unknown_names = [name for name in names if name.upper() not in _JOYSTICK_POSITIONS]
        if unknown_names:
            raise ValueError(f"The action names {unknown_names} are not among {list(_JOYSTICK_POSITIONS)}")
        positions = [_JOYSTICK_POSITIONS[name.upper()] for name in names]
        return cls(
            angles=tuple(angle for angle, _ in positions),
            rings=tuple(ring for _, ring in positions),
            n_slots=len(_DIRECTIONS),
        )

    @classmethod
    def for_actions(cls, n_actions: int, names: Sequence[str] | None = None) -> RingLayout:
        """Return `from_names(names)` if all `names` are joystick actions, and otherwise `single(n_actions)`."""
        if names is not None and all(name.upper() in _JOYSTICK_POSITIONS for name in names):
            return cls.from_names(names)
        return cls.single(n_actions)

    @classmethod
    def from_tensor(cls, layout_tensor: th.Tensor, n_slots: int) -> RingLayout:
        """Return the layout with `n_slots` slots whose `to_tensor` gave `layout_tensor`."""
        angles, rings = layout_tensor.cpu().view(th.float64).tolist()
        return cls(tuple(None if angle == _CENTRE else angle for angle in angles), tuple(map(int, rings)), n_slots)

    def to_tensor(self) -> th.Tensor:
        """Return the angles and rings for a state dict, shape (2, n_actions).

        The tensor holds the bits of float64 values as int64, because the MPS backend has no float64.
        """
        values = np.array([self.angles, self.rings], dtype=float)
        return th.tensor(values).nan_to_num(_CENTRE).view(th.int64)

    def shuffled(self, seed: int | None = None) -> RingLayout:
        """Return the same positions, assigned to the actions at random: the control for the layout's effect.

        :param seed: By default, torch's initial seed.
        """
        rng = make_seeded_rng(seed)
        structure = self.compute_distances() + self.n_slots * self.get_cross_ring_mask()
        # Rotations and reflections preserve the structure, and the smallest layouts have no other permutation.
        for _ in range(_MAX_SHUFFLE_ATTEMPTS):
            order = rng.permutation(self.n_actions)
            if not np.allclose(structure[np.ix_(order, order)], structure):
                break
        return RingLayout(tuple(self.angles[i] for i in order), tuple(self.rings[i] for i in order), self.n_slots)

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return len(self.angles)

    @property
    def n_rings(self) -> int:
        """The number of distinct rings."""
        return len(set(self.rings))

    @property
    def is_centre(self) -> np.ndarray:
        """Whether each action is the centre of its ring, shape (n_actions,)."""
        return np.array([angle is None for angle in self.angles])

    def compute_distances(
        self, sources: np.ndarray | None = None, offsets: np.ndarray | float = 0.0, targets: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the distances in slots between actions, ignoring their ring indices.

        A centre is at distance 1 from every action that is not a centre.

        :param sources: Action indices, by default all.
        :param offsets: The number of slots by which each source is moved along its ring.
        :param targets: Action indices, by default all.
        :return: Shape (n_sources, n_targets).
        """
        source_index = slice(None) if sources is None else sources
        target_index = slice(None) if targets is None else targets
        slots = np.array([angle or 0.0 for angle in self.angles]) * self.n_slots / math.tau
        differences = np.subtract.outer(slots[source_index] + offsets, slots[target_index]) % self.n_slots
        arc_lengths = np.minimum(differences, self.n_slots - differences)
        from_centre = self.is_centre[source_index, None]
        to_centre = self.is_centre[target_index]
        return np.where(from_centre | to_centre, from_centre != to_centre, arc_lengths)

    def get_cross_ring_mask(self, targets: np.ndarray | None = None) -> np.ndarray:
        """Return whether two actions are on different rings, shape (n_actions, n_targets).

        :param targets: Action indices, by default all.
        """
        rings = np.array(self.rings)
        return np.not_equal.outer(rings, rings if targets is None else rings[targets])


def migrate_layout_tensor(state_dict: StateDict, key: str) -> None:
    """Convert the float64 layout that release 0.1.0 stored under `key` to the form of `RingLayout.to_tensor`."""
    if key in state_dict and state_dict[key].is_floating_point():
        state_dict[key] = state_dict[key].double().view(th.int64)
