"""Classes that are named by a dotted path, as in a YAML file."""

import pkgutil
from typing import cast


def resolve_class[T](argument_name: str, value: T | str) -> T:
    """Import the class that a string such as "torch.nn.Tanh" names. Return any other value unchanged.

    :param argument_name: The name of the argument, for error messages.
    :param value: A class or its dotted path.
    """
    if not isinstance(value, str):
        return value
    try:
        resolved = pkgutil.resolve_name(value)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"{argument_name} must be a class or its dotted path, got {value!r}: {error}") from error
    if not isinstance(resolved, type):
        raise ValueError(f"{argument_name} must be a class or its dotted path, but {value!r} is not a class")
    return cast(T, resolved)
