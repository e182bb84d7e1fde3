"""Typed access to the optional attributes that an environment can declare on its Gymnasium spaces.

A policy receives only the spaces of its environment, so the spaces carry this metadata as ordinary attributes. They
are saved with the model. Each getter returns the value as it was declared, or None if the space does not declare it.

A `space` is typed as `object`, because the packages that must not import Gymnasium use this module too.
"""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from numpy.typing import ArrayLike


class SpaceAttributes(TypedDict, total=False):
    """The attributes that a space can declare. The getter of each attribute describes it."""

    action_names: Sequence[str]
    action_angles: Sequence[float | None]
    primitives: ArrayLike
    periods: Sequence[float | None]


SPACE_ATTRIBUTE_NAMES = tuple(SpaceAttributes.__annotations__)


def set_space_attributes(space: object, **attributes: Unpack[SpaceAttributes]) -> None:
    """Declare `attributes` on `space`, in place.

    :param space: A Gymnasium space. Copy it first if another environment shares it.
    :param attributes: Any of `action_names`, `action_angles`, `primitives` and `periods`.
    """
    for name, value in attributes.items():
        setattr(space, name, value)


def get_action_names(space: object) -> Sequence[str] | None:
    """Return the name of each action of the Discrete `space`."""
    return getattr(space, "action_names", None)


def get_action_angles(space: object) -> Sequence[float | None] | None:
    """Return the angle in radians of each action of the Discrete `space`. An angle of None is the ring's centre."""
    return getattr(space, "action_angles", None)


def get_primitives(space: object) -> ArrayLike | None:
    """Return the action primitives of the Box `space`, shape (n_primitives, *space.shape)."""
    return getattr(space, "primitives", None)


def get_periods(space: object) -> Sequence[float | None] | None:
    """Return the period of each flattened dimension of the Box `space`. A period of None is a non-periodic one."""
    return getattr(space, "periods", None)
