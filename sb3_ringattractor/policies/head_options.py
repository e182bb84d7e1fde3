"""Resolves the policy arguments `head_class` and `layout`."""

from collections.abc import Sequence

from gymnasium import spaces
from torch import nn

from sb3_ringattractor.policies.class_names import resolve_class
from sb3_ringattractor.ring import LinearHead, RingHead, RingLayout, RNNHead
from sb3_ringattractor.space_attributes import get_action_angles, get_action_names

HEADS: dict[str, type[nn.Module]] = {"ring": RingHead, "rnn": RNNHead, "linear": LinearHead}

type LayoutSpec = RingLayout | Sequence[float | None] | str | None


def resolve_head_class(head_class: str | type[nn.Module]) -> type[nn.Module]:
    """Return the class for `head_class`: a key of `HEADS`, a dotted path, or the class itself."""
    if not isinstance(head_class, str) or "." in head_class:
        return resolve_class("head_class", head_class)
    if head_class not in HEADS:
        raise ValueError(f"head_class must be a class, its dotted path or one of {list(HEADS)}, got {head_class!r}")
    return HEADS[head_class]


def resolve_layout(action_space: spaces.Discrete, spec: LayoutSpec = None) -> RingLayout:
    """Return the layout that `spec` describes.

    :param action_space: Its `action_angles` or `action_names` give the default layout.
    :param spec: A layout, an angle per action, "shuffled", or None for the default.
    """
    if isinstance(spec, RingLayout):
        return spec
    if isinstance(spec, str):
        if spec != "shuffled":
            raise ValueError(f'layout must be a RingLayout, a list of angles or "shuffled", got {spec!r}')
        return resolve_layout(action_space).shuffled()
    angles = get_action_angles(action_space) if spec is None else spec
    if angles is not None:
        return RingLayout.from_angles(angles)
    return RingLayout.for_actions(int(action_space.n), get_action_names(action_space))


def check_layout_size(layout: RingLayout, action_space: spaces.Discrete) -> RingLayout:
    """Return `layout`, or raise ValueError if it does not have one position per action of `action_space`."""
    if layout.n_actions != action_space.n:
        raise ValueError(f"The layout has {layout.n_actions} actions, but the action space has {action_space.n}")
    return layout
