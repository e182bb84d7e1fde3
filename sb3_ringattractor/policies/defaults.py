"""Policy subclasses that differ only in their default arguments."""

from functools import partialmethod
from typing import Any


def with_defaults(policy_class: type, **defaults: object) -> Any:
    """Return an `__init__` for a subclass of `policy_class` that has other default arguments.

    :param policy_class: The base class.
    :param defaults: The new default of each keyword argument. `policy_kwargs` still override them.
    """
    return partialmethod(policy_class.__init__, **defaults)  # type: ignore[misc]


def get_policy_defaults(policy_class: type | None) -> dict[str, object]:
    """Return the arguments that a policy class and its bases fix through `with_defaults`."""
    defaults: dict[str, object] = {}
    for base in reversed(policy_class.__mro__ if policy_class else ()):
        if isinstance(constructor := vars(base).get("__init__"), partialmethod):
            defaults |= constructor.keywords
    return defaults
