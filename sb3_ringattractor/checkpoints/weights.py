"""Stores a policy's state dict as arrays, and loads it."""

import torch as th
from sb3_contrib.ars.policies import ARSPolicy
from torch import nn

from sb3_ringattractor.checkpoints.codec import convert_to_array
from sb3_ringattractor.checkpoints.container import Arrays, CheckpointError
from sb3_ringattractor.checkpoints.migration import remove_compile_prefix

_ARRAY_PREFIX = "policy."
_FLOAT16_MIN_NUMEL = 50_000
_FLOAT16_MAX_MAGNITUDE = 1e4
_PARALLEL_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)
# Parts of the state-dict keys of encoders and hidden layers.
_BODY_KEY_PARTS = (
    *("features_extractor.", ".hidden.", "mlp_extractor.", "representation."),
    *("latent_pi.", "lstm_actor.", "lstm_critic."),
)
# In these stock networks, one `nn.Sequential` holds both the hidden layers and the output layer.
_STOCK_MLP_NAMES = ("q_net", "quantile_net", "mu")


def get_unwrapped_modules(module: nn.Module, prefix: str = "") -> dict[str, nn.Module]:
    """Return `module` and its descendants by key prefix, omitting `torch.compile` and data-parallel wrappers."""
    if "_orig_mod" in module._modules or isinstance(module, _PARALLEL_WRAPPERS):
        return get_unwrapped_modules(next(module.children()), prefix)
    modules = {prefix: module}
    for name, child in module._modules.items():
        if child is not None:
            modules |= get_unwrapped_modules(child, f"{prefix}{name}.")
    return modules


def get_unwrapped_state_dict(policy: nn.Module) -> dict[str, object]:
    """Return the state dict with the keys that it has without `torch.compile` and data-parallel wrappers."""
    state_dict = policy.state_dict()
    # In reverse, so that an inner wrapper is removed while the outer ones are still in the keys.
    for name, module in reversed(list(policy.named_modules(remove_duplicate=False))):
        if isinstance(module, _PARALLEL_WRAPPERS):
            prefix = f"{name}." if name else ""
            state_dict = {_replace_prefix(key, f"{prefix}module.", prefix): item for key, item in state_dict.items()}
    return {remove_compile_prefix(key): item for key, item in state_dict.items()}


def _replace_prefix(key: str, old_prefix: str, new_prefix: str) -> str:
    return new_prefix + key.removeprefix(old_prefix) if key.startswith(old_prefix) else key


def add_weights(tensors: dict[str, th.Tensor], arrays: Arrays, compact: bool) -> dict[str, str]:
    """Add each distinct tensor of a state dict to `arrays`.

    :param tensors: The tensors of the policy's state dict.
    :param arrays: Receives the stored tensors.
    :param compact: Replace the target network with the online network, and round large tensors to float16.
    :return: The aliases: for each key that is not stored, the key that stores its values.
    """
    aliases: dict[str, str] = {}
    key_by_memory: dict[tuple, str] = {}
    for key, tensor in tensors.items():
        if tensor.is_floating_point() and tensor.isnan().any():
            raise CheckpointError(f"The model's {key} contains NaN")
        memory_id = (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype)
        source_key = key_by_memory.setdefault(memory_id, key)
        online_key = key.replace("_target.", ".")
        if compact and online_key != key and online_key in tensors:
            source_key = online_key
        if source_key != key:
            aliases[key] = aliases.get(source_key, source_key)
        else:
            use_float16 = compact and _fits_float16(tensor)
            arrays[_ARRAY_PREFIX + key] = convert_to_array(tensor.half() if use_float16 else tensor)
    return aliases


def _fits_float16(tensor: th.Tensor) -> bool:
    is_large = tensor.numel() >= _FLOAT16_MIN_NUMEL
    return is_large and tensor.is_floating_point() and bool(tensor.abs().max() < _FLOAT16_MAX_MAGNITUDE)


def read_weights(arrays: Arrays, aliases: dict[str, str]) -> dict[str, th.Tensor]:
    """Invert `add_weights`: return the state dict that is stored in `arrays`, with the keys in `aliases` restored."""
    names = [name for name in arrays if name.startswith(_ARRAY_PREFIX)]
    tensors = {name.removeprefix(_ARRAY_PREFIX): th.from_numpy(arrays[name]) for name in names}
    return tensors | {alias: tensors[source_key] for alias, source_key in aliases.items()}


def load_body(policy: nn.Module, state_dict: dict[str, object]) -> None:
    """Load only the encoder and hidden layers of `state_dict` into `policy`, which keeps its other layers.

    No key of the encoder comes from `policy`, so a load hook that migrates the encoder sees only the file's keys.
    """
    hidden_prefixes = _get_stock_hidden_prefixes(policy)

    def is_body_key(key: str) -> bool:
        return key.startswith(hidden_prefixes) or any(part in key for part in _BODY_KEY_PARTS)

    head = {key: item for key, item in policy.state_dict().items() if not is_body_key(key)}
    body = {key: item for key, item in state_dict.items() if is_body_key(key)}
    policy.load_state_dict(head | body)


def _get_stock_hidden_prefixes(policy: nn.Module) -> tuple[str, ...]:
    mlp_names = ("action_net",) if isinstance(policy, ARSPolicy) else _STOCK_MLP_NAMES
    prefixes: list[str] = []
    for name, module in policy.named_modules():
        if isinstance(module, nn.Sequential) and name.rpartition(".")[2] in mlp_names:
            linear_indices = [index for index, layer in enumerate(module) if isinstance(layer, nn.Linear)]
            output_index = max(linear_indices, default=0)
            prefixes += [f"{name}.{index}." for index in range(output_index)]
    return tuple(prefixes)
