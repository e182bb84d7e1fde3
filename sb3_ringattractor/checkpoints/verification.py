"""Checks, before a checkpoint is written, that loading it restores the policy."""

import json
import random
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch as th
from torch import nn

from sb3_ringattractor.checkpoints.allowlist import get_custom_attribute_names, is_library_class
from sb3_ringattractor.checkpoints.build import build_model
from sb3_ringattractor.checkpoints.container import Arrays, CheckpointError, Manifest
from sb3_ringattractor.checkpoints.weights import get_unwrapped_modules


def verify_round_trip(policy: nn.Module, manifest: Manifest, arrays: Arrays, classes: Iterable[type]) -> None:
    """Rebuild the model from the checkpoint's content, and raise `CheckpointError` unless its policy matches.

    :param policy: The policy that is being saved.
    :param manifest: The manifest that is about to be written.
    :param arrays: The arrays that are about to be written.
    :param classes: The classes that `manifest` names.
    """
    manifest = json.loads(json.dumps(manifest))
    try:
        with _preserve_random_state(), warnings.catch_warnings(action="ignore"):
            rebuilt = build_model(manifest, arrays, classes, env=None, new_head=False, device="cpu", overrides={})
    except Exception as error:  # the constructors may raise any exception
        raise CheckpointError(
            f"The checkpoint would not load, because the model cannot be rebuilt from its settings: {error}"
        ) from error
    original_modules = get_unwrapped_modules(policy, "policy.")
    rebuilt_modules = get_unwrapped_modules(rebuilt.policy, "policy.")
    for prefix in original_modules | rebuilt_modules:
        original = _describe_module(original_modules.get(prefix))
        restored = _describe_module(rebuilt_modules.get(prefix))
        if original != restored:
            raise CheckpointError(
                f"The checkpoint would not restore {prefix.removesuffix('.')}: it is {original}, and policy_kwargs "
                f"build {restored}. Make the change in a policy subclass"
            )
        _check_unsaved_arrays(prefix, original_modules[prefix], rebuilt_modules[prefix])


@contextmanager
def _preserve_random_state() -> Iterator[None]:
    """Restore the global random generators on exit, so that saving during training does not change the run."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with th.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _describe_module(module: nn.Module | None) -> str:
    if module is None:
        return "no module"
    dtypes = sorted({str(parameter.dtype) for parameter in module.parameters(recurse=False)})
    return " ".join([f"{type(module).__name__}({module.extra_repr()})", *dtypes])


def _check_unsaved_arrays(prefix: str, original: nn.Module, rebuilt: nn.Module) -> None:
    """Reject an array outside the state dict of a user's module, such as a random projection, that is not restored."""
    if is_library_class(type(rebuilt)):
        return
    plain_attribute_names = get_custom_attribute_names(type(rebuilt)) & vars(rebuilt).keys()
    for name in sorted(plain_attribute_names | rebuilt._non_persistent_buffers_set):
        restored = getattr(rebuilt, name, None)
        if not isinstance(restored, th.Tensor | np.ndarray):
            continue
        expected = getattr(original, name, None)
        if not np.array_equal(_move_to_numpy(restored), _move_to_numpy(expected)):
            raise CheckpointError(
                f"The checkpoint would not restore {prefix}{name}, which is not in the state dict: "
                "register it as a persistent buffer"
            )


def _move_to_numpy(value: object) -> np.ndarray:
    return value.numpy(force=True) if isinstance(value, th.Tensor) else np.asarray(value)
