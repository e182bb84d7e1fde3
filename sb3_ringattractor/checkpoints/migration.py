"""Converts a format 1 checkpoint to the current format, in memory."""

from pathlib import Path

from sb3_ringattractor.checkpoints import container
from sb3_ringattractor.checkpoints.container import Arrays, CheckpointError, Manifest
from sb3_ringattractor.checkpoints.plain_data import Fields

# The first of these fields that a space has identifies its base class.
_SPACE_KIND_BY_FIELD = {"low": "Box", "nvec": "MultiDiscrete", "start": "Discrete", "n": "MultiBinary"}


def read_checkpoint(path: Path) -> tuple[Manifest, Arrays]:
    """Return the manifest and arrays of the file at `path`, in the current format."""
    manifest, arrays = container.read_container(path)
    if manifest["format"] > 1:
        return manifest, arrays
    try:
        return _migrate_manifest(manifest), {remove_compile_prefix(name): array for name, array in arrays.items()}
    except (KeyError, TypeError, AttributeError) as error:
        raise CheckpointError(f"The manifest of {path} is corrupt ({error!r})") from error


def remove_compile_prefix(name: str) -> str:
    """Remove the component that `torch.compile` adds to a state-dict key."""
    return name.replace("_orig_mod.", "")


def _migrate_manifest(manifest: Manifest) -> Manifest:
    aliases = manifest["aliases"].items()
    return manifest | {
        "record": _remove_array_references(manifest["record"]),
        "observation_space": _migrate_space(manifest["observation_space"]),
        "action_space": _migrate_space(manifest["action_space"]),
        "aliases": {remove_compile_prefix(alias): remove_compile_prefix(source) for alias, source in aliases},
        "progress_remaining": 0.0 if manifest["counters"]["num_timesteps"] else 1.0,
        "algorithm_state": {},
        "extra_state": {},
    }


def _migrate_space(fields: Fields) -> Fields:
    """Format 1 stored a Dict space as an untagged mapping, and tagged a subclass with its own name."""
    if "$" not in fields:
        subspaces = [[key, _migrate_space(subspace)] for key, subspace in fields.items()]
        return {"$": "Dict", "spaces": subspaces, "attributes": {}}
    kinds = (kind for field, kind in _SPACE_KIND_BY_FIELD.items() if field in fields)
    return fields | {"$": next(kinds, "Dict")}


def _remove_array_references(data: object) -> object:
    """Replace each array in a record with None: format 1 stored the reference without the values."""
    match data:
        case {"$": "array"}:
            return None
        case dict():
            return {key: _remove_array_references(item) for key, item in data.items()}
        case list():
            return [_remove_array_references(item) for item in data]
    return data
