"""Argument validation and signature inspection, shared by every layer."""

import difflib
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike


class UserError(Exception):
    """An error in the user's input. The command line prints its message without a traceback."""


def check_positive(**values: ArrayLike) -> None:
    """Raise `ValueError` unless every value is finite and > 0.

    :param values: Numbers or non-empty arrays, each under the name to use in the error message.
    """
    for name, value in values.items():
        array = np.asarray(value, dtype=float)
        is_valid = np.isfinite(array) & (array > 0)
        if array.size == 0 or not is_valid.all():
            raise ValueError(f"{name} must be positive and finite, got {value!r}")


def check_count(name: str, value: object, low: int = 1, high: int | None = None) -> None:
    """Raise `ValueError` unless `value` is an integer from `low` to `high`.

    :param name: The name of `value` in the error message.
    :param value: A Python or NumPy integer. A float is rejected even if it is integral.
    :param low: The inclusive lower bound.
    :param high: The inclusive upper bound, or None for no bound.
    """
    if not isinstance(value, Integral) or int(value) < low or (high is not None and int(value) > high):
        allowed_range = f">= {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be an integer {allowed_range}, got {value!r}")


def check_not_negative(**values: float) -> None:
    """Raise `ValueError` unless every value is finite and >= 0.

    :param values: Numbers, each under the name to use in the error message.
    """
    for name, value in values.items():
        if not 0 <= value < np.inf:
            raise ValueError(f"{name} must be finite and at least 0, got {value!r}")


def check_fraction(**values: float) -> None:
    """Raise `ValueError` unless every value is in the interval [0, 1].

    :param values: Numbers, each under the name to use in the error message.
    """
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must be from 0 to 1, got {value!r}")


def find_closest_name(name: str, candidates: Iterable[str]) -> str:
    """Return the candidate that is most similar to `name`, ignoring case, for a suggestion in an error message.

    :param name: The unknown name.
    :param candidates: The valid names, at least one.
    """
    candidate_by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    (closest,) = difflib.get_close_matches(name.lower(), candidate_by_lowercase, n=1, cutoff=0)
    return candidate_by_lowercase[closest]


def get_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function` by name, even if its annotations are importable only by a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def get_constructor_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Return the constructor parameters of `cls` by name, including those that `**kwargs` passes to base classes."""
    parameters: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__:
        if "__init__" not in vars(base):
            continue
        declared = get_parameters(base)
        named = {name: parameter for name, parameter in declared.items() if parameter.kind is not parameter.VAR_KEYWORD}
        parameters = named | parameters
        forwards_kwargs = len(named) < len(declared)
        if not forwards_kwargs:
            break
    return parameters
