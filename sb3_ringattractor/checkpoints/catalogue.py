"""Lists the pretrained agents and reads checkpoint metadata, without importing torch or SB3."""

from pathlib import Path
from typing import Any, cast

from sb3_ringattractor.checkpoints.container import CheckpointError
from sb3_ringattractor.checkpoints.migration import read_checkpoint
from sb3_ringattractor.checkpoints.plain_data import decode_data
from sb3_ringattractor.checks import find_closest_name

PRETRAINED_DIRECTORY = Path(__file__).with_name("agents")


def list_pretrained() -> list[str]:
    """Return the sorted names that `load_pretrained` accepts, each of the form `<config>/<env id>`."""
    return sorted(f"{path.parent.name}/{path.stem}" for path in PRETRAINED_DIRECTORY.glob("*/*.safetensors"))


def get_pretrained_path(name: str) -> Path:
    """Return the checkpoint file of the pretrained agent `name`. An unknown name raises `CheckpointError`."""
    names = list_pretrained()
    if name not in names:
        closest_name = find_closest_name(name, names)
        raise CheckpointError(f"There is no pretrained agent {name!r}. Did you mean {closest_name!r}?")
    return PRETRAINED_DIRECTORY / f"{name}.safetensors"


def read_record(source: str | Path) -> dict[str, Any]:
    """Read the metadata of a checkpoint without building its model.

    :param source: A name from `list_pretrained`, or the path of a checkpoint file.
    :return: The `record` that was passed to `save_checkpoint`. That of a pretrained agent includes its training
        command, seed, commit and scores.
    """
    path = get_pretrained_path(str(source)) if source in list_pretrained() else Path(source)
    manifest, arrays = read_checkpoint(path)
    # A format 1 record may describe a class or a space, which is returned as its fields.
    record = decode_data(manifest["record"], arrays, make_object=lambda kind, fields: {"$": kind} | fields)
    return cast(dict, record)
